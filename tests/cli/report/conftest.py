import pytest

from tests.cli.conftest import cli, tools
from tests.cli.report.browser import Browser, Listener

__all__ = ["cli", "tools"]


@pytest.fixture
def browser(tmp_path):
    return Browser(tmp_path / "browser")


@pytest.fixture
def listener():
    with Listener() as listener:
        yield listener
