"""A store that is read-only, full, locked or no folder: calls go on, and postponed records arrive once."""

import gc
import sqlite3
import time
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest

from acc_guard import Guard, StoreError
from acc_guard._store import base, file
from tests.store.parts import UNUSABLE, chmod_tree, counts, database, disk, fail, guard_on, heal, works_and_learns


@pytest.fixture
def waited(monkeypatch):
    """The store's waits for a lock pass at once, and are added up."""
    pauses = []
    monkeypatch.setattr(file, "time", SimpleNamespace(sleep=pauses.append, monotonic=lambda: sum(pauses)))
    return lambda: sum(pauses)


@contextmanager
def locked(store, *, exclusive=False):
    with (
        closing(sqlite3.connect(database(store), isolation_level=None)) as records,
        closing(sqlite3.connect(database(store, "episodes"), isolation_level=None)) as episodes,
    ):
        for connection in (records, episodes):
            if exclusive:
                connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            connection.execute("BEGIN EXCLUSIVE")
        yield


def used(store):
    guard = guard_on(store)
    fail(guard)
    guard._repository.close()
    return guard


@pytest.mark.parametrize("folders", [0o500, 0o700], ids=["files and folders", "files alone"])
def test_read_only_store_still_applies_its_fixes(store, run, folders):
    teacher = guard_on(store)
    heal(teacher)
    teacher._repository.close()
    chmod_tree(store, 0o400, folders)
    log = run("""
        obey_file_modes()
        before = {path: path.read_bytes() for path in store.rglob("cache.db*")}
        guard = guard_on(store)
        assert heal(guard) == heal(guard) == 1
        assert counts(guard) == {"get_rate": 3}
        assert {path: path.read_bytes() for path in store.rglob("cache.db*")} == before
        chmod_tree(store, 0o600, 0o700)
    """)
    assert log.count(UNUSABLE) == 1
    assert counts(guard_on(store)) == {"get_rate": 3}


def test_read_only_store_of_a_killed_process_is_read_whole(store, run):
    run("guard = guard_on(store); guard.record('slip'); os._exit(0)")
    assert (store / "records" / "cache.db-wal").stat().st_size
    chmod_tree(store, 0o400, 0o500)
    run("obey_file_modes(); assert counts(guard_on(store)) == {'slip': 1}")


@pytest.mark.parametrize("mode", [0o500, 0o000], ids=["cannot be made", "cannot be entered"])
def test_store_in_a_closed_folder(store, run, mode):
    store.mkdir(mode)
    log = run("""
        from acc_guard.testing import sandbox
        obey_file_modes()
        with sandbox():
            works_and_learns(guard_on(store / "inner"))
    """)
    store.chmod(0o700)
    assert log.count(UNUSABLE) == 1
    assert list(store.iterdir()) == []


def test_working_directory_that_cannot_be_entered_is_no_fault(store, run):
    log = run("""
        guard = guard_on(store)
        os.mkdir(closed := store.parent / "closed", 0o700)
        os.chdir(closed)
        closed.chmod(0)
        obey_file_modes()
        guard.record("slip")
        closed.chmod(0o700)
    """)
    assert log == ""


@pytest.mark.parametrize("limit", [0, 10_000, 150_000])
def test_full_store(store, run, limit):
    log = run(f"""
        import resource
        from contextlib import suppress
        from acc_guard import StoreError
        from acc_guard.testing import sandbox
        with sandbox():
            guard = guard_on(store)
            before = resource.getrlimit(resource.RLIMIT_FSIZE)
            resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, before[1]))
            for _ in range(100):
                with suppress(StoreError):
                    guard.record("filler", context=os.urandom(8).hex())
            works_and_learns(guard)
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
    """)
    assert log.count(UNUSABLE) == 1
    guard = guard_on(store)
    assert counts(guard) == {"filler": 100, "get_rate": 2, "slip": 2}
    assert [episode.kind for episode in guard._repository.episodes].count("healing") == 2
    assert (store / ".gitignore").read_text() == "*\n"


@pytest.mark.parametrize("state", ["open", "not yet opened", "closed to readers", "being created"])
def test_locked_store_is_waited_for_once(store, box, waited, warnings, state):
    if state == "being created":
        for name in ("records", "episodes"):
            (store / name).mkdir(parents=True)
    else:
        used(store)
    guard = guard_on(store, timeout_seconds=5)
    if state == "open":
        fail(guard)
    with locked(store, exclusive=state == "closed to readers"):
        works_and_learns(guard)
        box.clock.advance(60)
        heal(guard)
    assert 5 <= waited() < 5.5
    assert len(warnings()) == 1
    box.clock.advance(60)
    heal(guard)
    assert {"get_rate": 4, "slip": 2}.items() <= counts(guard_on(store)).items()
    guard._repository.close()
    assert {"get_rate": 4, "slip": 2}.items() <= counts(guard_on(store)).items()
    assert [episode.tool for episode in guard_on(store)._repository.episodes].count("get_rate") == 4


def test_a_later_lock_gets_the_full_wait_again(store, box, waited):
    guard = used(store)
    for _ in range(2):
        with locked(store):
            guard.record("slip")
        box.clock.advance(60)
        guard.record("slip")
    assert 10 <= waited() < 10.5


def test_short_lock_is_waited_out(store, monkeypatch, warnings):
    guard = used(store)
    other = sqlite3.connect(database(store), isolation_level=None)
    other.execute("BEGIN IMMEDIATE")
    monkeypatch.setattr(file, "time", SimpleNamespace(sleep=lambda _: other.close(), monotonic=time.monotonic))
    guard.record("slip")
    assert counts(guard_on(store))["slip"] == 1
    assert warnings() == []


def test_postponed_counts_add_to_what_others_wrote_meanwhile(store, box, waited):
    guard = used(store)
    with locked(store):
        guard.record("slip")
    guard_on(store).record("slip")
    box.clock.advance(60)
    assert counts(guard)["slip"] == counts(guard_on(store))["slip"] == 2


@pytest.mark.parametrize("name", ["store", "store/below", "store/locked"])
def test_store_path_that_is_a_file(store, warnings, waited, name):
    store.write_text("my notes")
    guard = Guard(store.parent / name, workspace=store.parent)
    works_and_learns(guard)
    [warning] = warnings()
    assert str(store) in warning
    assert store.read_text() == "my notes"
    assert waited() == 0


def test_a_command_is_told_that_its_write_failed(store):
    store.touch()
    with pytest.raises(StoreError, match="Not a directory"):
        disk(store).update("key", lambda _: {})


@pytest.mark.slow
@pytest.mark.parametrize(
    "ending",
    [
        "work()",
        "work(); guards.clear(); gc.collect()",
        "work(); child = os.fork(); child and os.waitpid(child, 0)",
        "child = multiprocessing.get_context('fork').Process(target=work); child.start(); child.join()",
    ],
    ids=["exit", "guard dropped", "forked child exits too", "multiprocessing worker"],
)
def test_postponed_records_arrive_once_at_exit(store, run, ending):
    store.touch()
    run(f"""
        import gc, multiprocessing
        guards = []

        def work():
            guards.append(guard_on(store))
            for _ in range(3):
                fail(guards[0])
            store.unlink()

        {ending}
    """)
    guard = guard_on(store)
    assert counts(guard) == {"get_invoices": 3}
    assert len(list(guard._repository.episodes)) == 3


def test_memory_is_bounded_and_outlasts_the_queue(store, monkeypatch):
    monkeypatch.setattr(base, "MAX_POSTPONED", 3)
    store.touch()
    # So that no count is a warning, which would be one more record.
    guard = Guard(store, config={"patterns": {"warning_at": 99, "critical_at": 99}})
    for name in "aaaaabbcd":
        guard.record(name)
    assert counts(guard) == {"a": 5, "b": 2, "c": 1}
    store.unlink()
    guard._repository.close()
    assert counts(guard_on(store)) == {"a": 3}


def test_dropped_guards_do_not_pile_up(store, monkeypatch, caplog):
    caplog.set_level("ERROR", "acc_guard")  # A captured warning would keep its store alive.
    monkeypatch.setattr(base, "MAX_KEPT_STORES", 4)  # A guard has two.
    store.touch()
    for _ in range(5):
        guard_on(store).record("slip")
    gc.collect()
    store.unlink()
    base.close_all()
    assert counts(guard_on(store)) == {"slip": 2}
