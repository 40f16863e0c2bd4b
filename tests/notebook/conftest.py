import pytest

from tests.cli.conftest import cli  # noqa: F401


@pytest.fixture
def ledger(box):
    return box.guard._ledger
