"""What real calls store, and how it reads back."""

import asyncio
import json
import threading
from datetime import timedelta

import pytest

from acc_guard import Fix, Guard, self_heal
from acc_guard._records.codec import kind_of
from acc_guard._schemas import first_problem
from acc_guard._store.disk import DiskStore
from tests.cli.bank import Bank
from tests.store.parts import counts, fail, guard_on, heal, sql
from tests.support.agents import Setup, call


def stored(store, name="records"):
    return [json.loads(text) for (text,) in sql(store, "SELECT value FROM Cache ORDER BY key", name=name)]


def edit(store, change):
    for key, text in sql(store, "SELECT key, value FROM Cache"):
        sql(store, "UPDATE Cache SET value = ? WHERE key = ?", json.dumps(change(json.loads(text))), key)


def test_records_of_real_calls_follow_the_schemas(store):
    guard = guard_on(store)

    @self_heal(guard=guard, fixes=[Fix.set("limit", 10, when="too large")])
    def list_rows(table, limit):
        if limit > 10 or table != "users":
            raise ValueError("limit too large" if limit > 10 else f"no such table: {table} 表 \ud800")
        return []

    heal(guard)
    fail(guard)
    guard.record(TimeoutError("timed out"), context="nightly", mitigation="wait")
    guard.record("错误 name")
    with guard.task("List the users"):
        list_rows("users", 99)
        with pytest.raises(ValueError, match="no such table"):
            list_rows("user", 1)
        list_rows("users", 1)
    records = stored(store) + stored(store, "episodes")
    assert set(map(kind_of, records)) == {"pattern", "fix", "episode"}
    assert {change["op"] for record in records for change in record.get("changes", ())} == {
        "fallback",
        "set",
        "replace",
    }
    assert [problem for record in records if (problem := first_problem(kind_of(record), record))] == []


def test_unknown_fields_survive_a_rewrite(store):
    def extend(record):
        for change in record.get("changes", ()):
            change["later"] = 1
        return {**record, "later": {"deep": [1, None]}}

    heal(guard_on(store))
    edit(store, extend)
    heal(guard_on(store))
    fix, pattern = stored(store)
    assert (fix["wins"], pattern["count"]) == (2, 2)
    assert fix["later"] == pattern["later"] == {"deep": [1, None]}
    assert fix["changes"][0]["later"] == 1


def test_unknown_fields_of_a_write_survive_a_rewrite_and_go_with_its_words(store):
    bank = Bank(guard_on(store))
    id_ = bank.lose("A-17")
    sql(store, "UPDATE Ledger SET value = json_set(value, '$.later', 'word') WHERE key LIKE 'write/%'", name="writes")
    query = "SELECT json_extract(value, '$.later') FROM Ledger WHERE key LIKE 'write/%'"
    guard_on(store).settle(id_, happened=True)
    assert sql(store, query, name="writes") == [("word",)]
    guard_on(store).forget(scope="support")
    assert sql(store, query, name="writes") == [(None,)]


def test_newer_format_is_read_and_never_rewritten(store, warnings):
    for _ in range(3):
        heal(guard_on(store))
        guard_on(store).record("slip")
    edit(store, lambda record: {**record, "format": 2, "category": "not_invented_yet"})
    before, guard = stored(store), guard_on(store)
    assert heal(guard) == 1
    assert guard.record("slip").count == 3
    assert counts(guard) == {"get_rate": 3, "slip": 3}
    guard._repository.close()
    assert stored(store) == before
    [warning] = warnings()
    assert "upgrade" in warning


def test_retention_removes_old_episodes_and_lowers_no_count(store, box):
    for days in (20, 20, 0):
        heal(guard_on(store, episode_days=30))
        box.clock.advance(timedelta(days=days))
    assert len(stored(store, "episodes")) == 2
    guard = guard_on(store)
    [pattern] = guard.patterns()
    assert (pattern.count, pattern.healed, pattern.fixes[0].wins) == (3, 3, 3)
    assert len(guard._repository.episodes_of(pattern)) == 2


def test_severity_follows_the_count_and_is_not_stored(store):
    guard = guard_on(store)
    assert [guard.record("slip").severity for _ in range(4)] == ["normal", "warning", "critical", "critical"]
    lenient = Guard(store, workspace=store.parent, config={"patterns": {"critical_at": 5}})
    assert lenient.patterns()[0].severity == "warning"


def test_first_and_last_seen(store, box):
    first = guard_on(store).record("slip")
    box.clock.advance(timedelta(days=2))
    latest = guard_on(store).record("slip")
    assert latest.first_seen == first.first_seen
    assert (latest.last_seen - latest.first_seen).days == 2


@pytest.fixture
def threads(monkeypatch):
    """The thread of each use of the disk."""
    threads, patiently = [], DiskStore._with_retries

    def watched(*args, **kwargs):
        threads.append(threading.current_thread())
        return patiently(*args, **kwargs)

    monkeypatch.setattr(DiskStore, "_with_retries", watched)
    return threads


def test_async_calls_use_the_store_off_the_event_loop(store, threads):
    guard = guard_on(store)

    @self_heal(guard=guard, fallback=lambda: "1.08")
    async def get_rate():
        raise ConnectionRefusedError("Connection refused")

    async def twice():
        async with guard.task():
            return [await get_rate(), await get_rate()]

    assert asyncio.run(twice()) == ["1.08", "1.08"]
    assert threads
    assert threading.current_thread() not in threads
    assert counts(guard) == {"get_rate": 1}


@pytest.mark.parametrize("layers", ["decorator", "middleware", "decorator+callback+middleware"])
def test_async_agents_use_the_store_off_the_event_loop(store, threads, layers):
    def get_rate() -> str:
        """Get the rate."""
        raise ConnectionRefusedError("Connection refused")

    guard = guard_on(store)
    Setup(f"{layers}+async", guard).run([call("get_rate")] * 2, get_rate)
    assert threads
    assert threading.current_thread() not in threads
    assert counts(guard) == {"get_rate": 1}
