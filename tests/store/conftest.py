import gc
import logging
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.store.parts import SHARED
from tests.support.redis_server import RedisServer

_PRELUDE = "import os, sys\nfrom tests.store.parts import *\nstore = Path(sys.argv[1])\n"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture(params=["disk", pytest.param("shared", marks=pytest.mark.slow)])
def either(request, tmp_path, monkeypatch):
    """Runs a test on both kinds of store."""
    if request.param == "disk":
        yield
        return
    with RedisServer(tmp_path / "server") as server:
        monkeypatch.setenv(SHARED, server.url)
        yield
    gc.collect()  # A guard's thread ends with the guard.


@pytest.fixture
def start(store):
    """Start a script in a new process, in which ``store`` and the names of ``parts`` are defined."""
    started = []

    def start(script, *arguments):
        command = [sys.executable, "-c", _PRELUDE + textwrap.dedent(script), store, *map(str, arguments)]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(subprocess.Popen(command, cwd=Path(__file__).parents[2], text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def run(start):
    """Run a script to its end, and return what it logged."""

    def run(script):
        process = start(script)
        _, log = process.communicate(timeout=120)
        assert process.returncode == 0, log
        return log

    return run


@pytest.fixture
def warnings(caplog):
    """The warnings about the store so far, without the escalations."""

    def warnings():
        messages = (record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING)
        return [message for message in messages if not message.startswith("[acc-guard]")]

    return warnings
