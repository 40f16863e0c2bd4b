import os

import pytest

from acc_guard.testing import sandbox
from tests.support.service import Service


@pytest.fixture(autouse=True)
def box(monkeypatch):
    """Every test gets its own default store and a fake clock, and fails on a fault that the guard swallowed."""
    for name in [name for name in os.environ if name.startswith("ACC_GUARD_")]:
        monkeypatch.delenv(name)
    with sandbox() as box:
        yield box


@pytest.fixture
def service():
    with Service() as service:
        yield service
