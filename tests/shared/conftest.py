import gc
import time

import pytest

from acc_guard import Guard
from tests.cli.conftest import cli  # noqa: F401
from tests.support.redis_server import RedisServer


@pytest.fixture
def server(tmp_path):
    with RedisServer(tmp_path / "server") as server:
        yield server
    gc.collect()  # A guard's thread ends with the guard.


@pytest.fixture
def machine(server, tmp_path):
    """Makes a guard with a workspace, and so a copy, of its own."""

    def guard_on(name, **options):
        (tmp_path / name).mkdir(exist_ok=True)
        config = {"storage": {"sync_seconds": 0.05, "timeout_seconds": 1}}
        return Guard(options.pop("url", server.url), workspace=tmp_path / name, config=config, **options)

    return guard_on


def sync(*guards):
    """Until each has all that the others have done."""
    for guard in guards * 2:
        guard._ledger.replica.sync()


def eventually(test):
    deadline = time.monotonic() + 60
    while not (found := test()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def counts(guard):
    return {pattern.signature: pattern.count for pattern in guard.patterns()}
