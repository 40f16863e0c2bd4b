"""Threads that record at once share a write, and each still gets its own answer."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from acc_guard import StoreError
from acc_guard._patterns.batching import Batches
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
    assert sorted((event.data["pattern"], event.data["count"]) for event in later._ledger.episodes) == expected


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
    assert batches.submit(4, lambda items: items) == 4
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

    assert batches.submit("outer", write) == "innermost"
