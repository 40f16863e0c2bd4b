import pytest

from acc_guard._config.places import locate
from acc_guard._config.settings import Settings
from acc_guard._memory.opening import open_for_commands
from tests.cli.conftest import cli

__all__ = ["cli"]


@pytest.fixture(autouse=True)
def _home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("ACC_MODELS", "OPENCLAW_STATE_DIR", "AGENT_ID"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def repository(tmp_path):
    """That of the store which the commands use."""
    repository = open_for_commands(locate(tmp_path / ".acc-guard", None, None), Settings(), pytest.fail)
    yield repository
    repository.close()
