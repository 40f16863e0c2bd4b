"""What the store's tests and their child processes share."""

import ctypes
import os
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from acc_guard import Guard, self_heal
from acc_guard._store.disk import DiskStore

SHARED = "TEST_SHARED_STORE"
UNUSABLE = "The store cannot be used"


def guard_on(store, **storage):
    """Under the fixture `either`, its second time round, this is a machine's guard on a shared store."""
    config = {"storage": storage} if storage else None
    return Guard(os.environ.get(SHARED, store), workspace=Path(store).parent, config=config)


def at_rest(store):
    """A guard that reads what has been stored for good: for a shared store, on a machine that has never used it."""
    guard = guard_on(store)
    if guard._repository.replica is None:
        return guard
    guard._repository.replica.sync()
    other = guard_on(Path(tempfile.mkdtemp(dir=store.parent)) / "store")
    other._repository.replica.sync()
    return other


def disk(store):
    def on_damage(error):
        raise error

    return DiskStore(store, "records", timeout=60, on_damage=on_damage)


def database(store, name="records"):
    return store / name / "cache.db"


def sql(store, statement, *values, name="records"):
    with closing(sqlite3.connect(database(store, name), isolation_level=None)) as connection:
        return connection.execute(statement, values).fetchall()


def counts(guard):
    return {pattern.tool or pattern.signature: pattern.count for pattern in guard.patterns()}


def fail(guard):
    """One escalated call of `get_invoices`."""

    @self_heal(guard=guard)
    def get_invoices():
        raise PermissionError("401 Unauthorized")

    with suppress(PermissionError):
        get_invoices()


def heal(guard):
    """One call of `get_rate` that its fallback heals. Returns how often the tool itself ran."""
    runs = []

    def from_mirror():
        return "1.08"

    @self_heal(guard=guard, fallback=from_mirror)
    def get_rate():
        runs.append(1)
        raise ConnectionRefusedError("Connection refused")

    assert get_rate() == "1.08"
    return len(runs)


def works_and_learns(guard):
    assert heal(guard) > 1
    assert heal(guard) == 1
    guard.record("slip")
    assert guard.record("slip").count == 2
    assert {"get_rate": 2, "slip": 2}.items() <= counts(guard).items()


def chmod_tree(root, files, folders):
    for path in (root, *root.rglob("*")):
        path.chmod(folders if path.is_dir() else files)


def obey_file_modes():
    """Root ignores them, so it gives up its capabilities. Another user might not be able to import Python."""
    if os.geteuid() == 0:
        version_3, nothing = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
        assert ctypes.CDLL(None).capset(version_3, nothing) == 0
