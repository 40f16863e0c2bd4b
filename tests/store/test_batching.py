"""Threads that record at once share a write, and each still gets its own answer."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from acc_guard import StoreError
from acc_guard._memory.repository import Batches
from tests.store.parts import at_rest, counts, guard_on


def test_each_thread_gets_its_own_count_and_event(store, either):
    guard, names = guard_on(store), ["late", "rude"] * 100
    with ThreadPoolExecutor(8) as pool:
        patterns = list(pool.map(guard.record, names))
    assert [pattern.signature for pattern in patterns] == names
    expected = sorted((name, count) for name in ("late", "rude") for count in range(1, 101))
    assert sorted((pattern.signature, pattern.count) for pattern in patterns) == expected
    later = at_rest(store)
    assert counts(later) == {"late": 100, "rude": 100}
    assert sorted((event.data["pattern"], event.data["count"]) for event in later._repository.episodes) == expected


def behind_a_slow_write(second_write):
    """What three threads get, whose items have waited for a first write."""
    batches, is_writing = Batches(), threading.Event()

    def write(items):
        if items != [0]:
            return second_write(items)
        is_writing.set()
        while len(batches._waiting) < 3:
            time.sleep(0.001)
        return items

    with ThreadPoolExecutor(4) as pool:
        pool.submit(batches.submit, 0, write)
        is_writing.wait()
        waiting = [pool.submit(batches.submit, item, write) for item in (1, 2, 3)]
        wait(waiting)
        assert pool.submit(batches.submit, 4, lambda items: items).result() == 4
    return [each.exception() or each.result() for each in waiting]


def test_what_has_waited_is_one_write():
    assert behind_a_slow_write(lambda items: [(item, len(items)) for item in items]) == [(1, 3), (2, 3), (3, 3)]


@pytest.mark.parametrize(
    ("raised", "seen"), [(OSError, [OSError] * 3), (KeyboardInterrupt, [KeyboardInterrupt, StoreError, StoreError])]
)
def test_a_write_that_fails_is_acknowledged_to_nobody(raised, seen):
    def write(_):
        raise raised

    assert sorted(map(type, behind_a_slow_write(write)), key=lambda kind: kind.__name__) == seen


def test_a_handler_may_record_in_the_middle_of_a_write():
    batches = Batches()

    def write(items):
        return [batches.submit("inner", write) + "most"] if items == ["outer"] else items

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(batches.submit, "outer", write).result() == "innermost"


def test_the_main_thread_waits_for_no_other_since_a_signal_may_find_it_holding_the_store():
    batches, is_writing, may_end = Batches(), threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(batches.submit, 0, lambda _: [is_writing.set() or may_end.wait(30)])
        is_writing.wait()
        assert batches.submit(1, lambda items: items) == 1
        may_end.set()
        assert slow.result()
