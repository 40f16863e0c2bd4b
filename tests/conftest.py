import os

import pytest

from acc_guard.testing import sandbox
from tests.support.service import Service


@pytest.fixture(autouse=True)
def box(monkeypatch, tmp_path_factory):
    """Every test gets its own default store and a fake clock, and fails on a fault that the guard swallowed."""
    for name in [name for name in os.environ if name.startswith(("ACC_", "ANIMA_", "OPENCLAW_", "AGENT_ID"))]:
        monkeypatch.delenv(name)
    # By default `mine` and `upkeep` read the transcripts in the home folder.
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path_factory.getbasetemp() / "home"))
    with sandbox() as box:
        yield box


@pytest.fixture
def service():
    with Service() as service:
        yield service
