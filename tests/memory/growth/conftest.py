from datetime import timedelta

import pytest

from acc_guard import Guard
from tests.cli.conftest import cli  # noqa: F401  # A fixture.


@pytest.fixture
def guard(cli):  # noqa: F811
    return Guard()


@pytest.fixture(autouse=True)
def _noon(box):
    """No test may straddle the start of a day."""
    now = box.clock.now().astimezone()
    box.clock.advance(now.replace(hour=12, minute=0) + timedelta(days=1) - now)
