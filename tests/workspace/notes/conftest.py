import pytest

from acc_guard._cli.context import Context
from tests.cli.conftest import cli

__all__ = ["cli"]


@pytest.fixture
def bank(cli):
    context = Context(None, None, None)
    yield context.agent_records
    context.close()


@pytest.fixture
def texts(bank):
    return lambda: sorted(item.text for item in bank.items())
