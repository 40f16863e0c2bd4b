import gc
import time

import pytest

from acc_guard import Guard
from tests.cli.conftest import cli  # noqa: F401
from tests.support.redis_server import RedisServer


@pytest.fixture
def server(tmp_path):
    with RedisServer(tmp_path / "server", "--appendfsync", "always") as server:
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
        guard._repository.replica.sync()


def eventually(test):
    deadline = time.monotonic() + 60
    while not (found := test()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def counts(guard):
    return {pattern.signature: pattern.count for pattern in guard.patterns()}


@pytest.fixture
def fleet(cli, tmp_path):  # noqa: F811
    """A server that keeps only snapshots, and a way to run a command on a named machine."""
    with RedisServer(tmp_path / "server", "--appendonly", "no", "--save", "") as server:

        def on(name, *words):
            (tmp_path / name).mkdir(exist_ok=True)
            return cli.json(*words, "--store", server.url, "--workspace", tmp_path / name)

        yield server, on


def state(on, name):
    return (
        {pattern["signature"]: pattern["count"] for pattern in on(name, "patterns")["patterns"]},
        [rule["text"] for rule in on(name, "rules")["rules"]],
        [item["text"] for item in on(name, "memory", "list")["items"]],
    )
