"""What both kinds of store do alike. test_durability.py has the crashes."""

import asyncio
import sqlite3
import threading
from contextlib import closing, suppress

import pytest

from acc_guard import self_heal
from tests.store.parts import at_rest, counts, database, guard_on, heal, works_and_learns

pytestmark = pytest.mark.usefixtures("either")


def test_it_counts_learns_and_remembers(store):
    works_and_learns(guard := guard_on(store))
    guard.memory.add("Invoices go out on the 5th.")
    later = at_rest(store)
    assert counts(later) == {"get_rate": 2, "slip": 2}
    assert heal(later) == 1
    assert later.memory.search("invoices")[0].text == "Invoices go out on the 5th."
    assert "slip" in later.briefing()


def test_records_are_written_read_in_order_and_deleted(store):
    records = guard_on(store)._repository.records
    for key in ("cue/b", "cue/a", "cue/c", "cuf/d"):
        records.update(key, lambda _, key=key: {"key": key, "text": "\u4e2d \x00 \ud800", "large": "x" * 100_000})
    records.update("cue/c", lambda _: None)
    later = at_rest(store)._repository.records
    assert list(later.scan("cue/")) == [(key, records.get(key)) for key in ("cue/a", "cue/b")]
    assert later.get("cue/c") is None


def test_a_full_disk_loses_nothing(store, run):
    log = run("""
        import resource
        from contextlib import suppress
        from acc_guard import StoreError
        from acc_guard.testing import sandbox
        with sandbox():
            guard = guard_on(store)
            guard.record("filler")
            before = resource.getrlimit(resource.RLIMIT_FSIZE)
            resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, before[1]))
            for _ in range(200):
                with suppress(StoreError):
                    guard.record("filler", context=os.urandom(8).hex())
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
    """)
    assert "The store cannot be used" in log
    assert counts(at_rest(store)) == {"filler": 201}


@pytest.mark.slow
def test_the_event_loop_and_its_threads_never_wait_for_a_locked_store(store):
    guard = guard_on(store, timeout_seconds=600)
    guard.record("first")

    @self_heal(guard=guard)
    async def get_orders():
        failed.append(1)
        raise PermissionError("401 Unauthorized")

    async def call():
        with suppress(PermissionError):
            await get_orders()

    async def main(holder):
        calls = asyncio.gather(*(call() for _ in range(1000)))
        while len(failed) < 1000:
            await asyncio.sleep(0.01)
        # All now wait for the store. Only this loop, through one of its own threads, can set them free.
        await asyncio.wait_for(asyncio.to_thread(holder.rollback), 60)
        await calls

    failed = []
    guard._repository.rule_cache.refresh()
    with closing(sqlite3.connect(database(guard._places.store), timeout=60, check_same_thread=False)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        worker = threading.Thread(target=asyncio.run, args=(main(holder),), daemon=True)
        worker.start()
        worker.join(120)
        assert not worker.is_alive()
    assert counts(at_rest(store)) == {"get_orders": 1000, "first": 1}
