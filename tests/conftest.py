import gc
import os
import sys

import pytest

from acc_guard.testing import sandbox
from tests.support.service import Service


def pytest_configure():
    """Cache bytecode even where the environment turns that off, or each child process compiles its imports again."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Hide the imported frameworks from the garbage collector, or each full pass takes most of a second."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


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
