import pytest

from acc_guard._llm import Jobs
from acc_guard._memory.bank import Bank
from tests.cli.conftest import cli  # noqa: F401  # A fixture.


@pytest.fixture
def bank(box):
    """The memory of the sandbox's guard."""
    return Bank(repository=box.guard._repository, agent="default", store=box.store, models=Jobs(timeout=5))
