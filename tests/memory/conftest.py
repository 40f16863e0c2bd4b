import pytest

from acc_guard._memory.agent_records import AgentRecords
from tests.cli.conftest import cli  # noqa: F401  # A fixture.


@pytest.fixture
def records(box):
    """The memory of the sandbox's guard."""
    return AgentRecords.at(box.guard._repository, box.guard._places)
