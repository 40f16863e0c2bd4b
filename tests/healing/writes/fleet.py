"""A bank that many processes can pay into, workers that are forked from the test, and machines with their stores."""

import faulthandler
import gc
import logging
import os
import signal
import time
import traceback
import warnings
from collections import Counter

import pytest

from acc_guard import NOT_FOUND, Guard, self_heal
from acc_guard._store.shared import writes
from tests.support.redis_server import RedisServer

BOTH_STORES = pytest.mark.parametrize("fleet", ["disk", "server"], indirect=True)
ON_A_SERVER = pytest.mark.parametrize("fleet", ["server"], indirect=True)


class Bank:
    """Makes every payment that it is asked for, as one line of a file."""

    def __init__(self, file):
        self._file = file
        file.touch()

    def charge(self, order):
        with self._file.open("a") as file:
            file.write(f"{order}\n")
        return f"receipt for {order}"

    def find(self, order, **_):
        return f"receipt for {order}" if self.paid[order] else NOT_FOUND

    @property
    def paid(self):
        return Counter(self._file.read_text().split())


class Fleet:
    """With a server, each machine has a copy of its own. Without one, they all use one folder."""

    def __init__(self, folder, server=None):
        folder.mkdir(exist_ok=True)
        self.folder, self.server, self.bank = folder, server, Bank(folder / "bank")
        self.store = folder / "store"

    def guard(self, machine="a", on_event=None, **config):
        (workspace := self.folder / machine).mkdir(exist_ok=True)
        store = self.server.url if self.server else self.store
        return Guard(store, workspace=workspace, config=config, on_event=on_event)

    def tool(self, guard, before=None, after=None, **options):
        """Return a guarded payment, which calls ``before`` and ``after`` around its effect."""

        def pay(order: str):
            if before:
                before()
            receipt = self.bank.charge(order)
            if after:
                after()
            return receipt

        return self_heal(pay, guard=guard, **options)


@pytest.fixture
def fleet(request, tmp_path):
    if getattr(request, "param", "disk") == "disk":
        yield Fleet(tmp_path)
        return
    with RedisServer(tmp_path / "server") as server:
        yield Fleet(tmp_path, server)
    gc.collect()  # A guard's threads end with the guard.


def shorten_leases(monkeypatch, seconds):
    monkeypatch.setattr(writes, "LEASE_SECONDS", seconds)


def time_out():
    raise TimeoutError("Read timed out")


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def states(guard):
    return [write.state for write in guard.writes()]


def eventually(test):
    deadline = time.monotonic() + 25
    while not (found := test()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


class _Faults(logging.Handler):
    def emit(self, record):
        os.write(2, record.getMessage().encode())
        os._exit(1)


class Worker:
    """Runs a function in a fork, which is quick since everything is imported. A fault in it fails the test."""

    def __init__(self, work, *arguments):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # Forking beside threads is part of what is tested.
            self._pid = os.fork()
        if self._pid:
            return
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            faulthandler.register(signal.SIGALRM, 2, chain=True)
            signal.alarm(100)
            logging.getLogger("acc_guard").addHandler(_Faults(logging.ERROR))
            work(*arguments)
            os._exit(0)
        except BaseException:  # noqa: BLE001
            os.write(2, traceback.format_exc().encode())
        finally:
            os._exit(1)

    def wait(self):
        """Return whether it was killed."""
        code = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        assert code in (0, -signal.SIGKILL)
        return code != 0

    def kill(self):
        os.kill(self._pid, signal.SIGKILL)
        return self.wait()
