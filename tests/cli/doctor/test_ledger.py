"""Repairing the ledger of writes without letting a write run twice."""

import json
import os
from pathlib import Path

import pytest

from acc_guard import Guard, self_heal
from tests.cli.bank import Bank
from tests.cli.doctor.stores import STORE, at_rest, doctor, repaired, sql
from tests.support.redis_server import RedisServer

LEDGER = STORE / "writes" / "cache.db"
PAGE = 4096


@pytest.fixture
def held(cli):
    """The ids of two unknown writes, among enough others to fill many pages."""
    bank = Bank(Guard())
    first = bank.lose("A-17")
    for n in range(60):
        bank.send(f"I-{n}", tool=bank.pay, thread="billing")
    ids = [first, bank.lose("Z-99", thread="sales")]
    del bank
    at_rest()
    return ids


def still_holds():
    bank = Bank(Guard())
    repeats = [bank.runs("A-17"), bank.runs("Z-99", thread="sales")]
    repeats += [bank.runs(f"I-{n}", tool=bank.pay, thread="other") for n in range(60)]
    return not any(repeats) and bank.runs("new", thread="other")


def unknown(cli):
    return {write["id"]: write for write in cli.json("writes", "--state", "unknown")["writes"]}


def overwrite(at, data):
    with LEDGER.open("r+b") as file:
        file.seek(at)
        file.write(data)


def page_of(text):
    return LEDGER.read_bytes().index(text.encode()) // PAGE * PAGE


def test_a_ledger_in_use_has_no_finding(cli, held):
    (STORE / "sessions").mkdir(mode=0o700)
    assert {"writes", "owners"} <= {folder.name for folder in STORE.iterdir()}
    result = doctor(cli, "--fix")
    assert (result["findings"], result["writes"], result["hold_may_be_lost"]) == ([], 62, False)


def test_a_result_that_is_not_a_number_is_no_damage(cli):
    runs = []

    def pay(invoice):
        runs.append(invoice)
        return {"fee": float("inf")}

    self_heal(pay, guard=Guard(), effect="atomic", key="invoice")("I-1")
    at_rest()
    assert doctor(cli, "--fix")["repaired"] == {}
    overwrite(0, bytes(40))
    repaired(cli, "file_damaged")
    assert self_heal(pay, guard=Guard(), effect="atomic", key="invoice")("I-1") == {"fee": float("inf")}
    assert runs == ["I-1"]


@pytest.mark.parametrize("part", ["file", "page"])
def test_a_destroyed_header_loses_no_write(cli, held, part):
    before = cli.json("writes", "--limit", "99")["writes"]
    overwrite(0 if part == "file" else page_of(f'"id":"{held[0]}"'), bytes(40))
    damaged = LEDGER.read_bytes()
    result = repaired(cli, "file_damaged")
    assert (Path(result["backup"]) / "writes/cache.db").read_bytes() == damaged
    assert sorted(map(str, cli.json("writes", "--limit", "99")["writes"])) == sorted(map(str, before))
    assert still_holds()


def test_a_write_on_a_lost_page_is_named_and_stays_listed(cli, held):
    overwrite(page_of(f'"id":"{held[0]}"'), bytes(PAGE))
    result = repaired(cli, "file_damaged")
    assert (f"write/{held[0]}" in result["salvaged"][0]["lost"], result["hold_may_be_lost"]) == (True, True)
    assert unknown(cli).keys() >= set(held)
    assert not Bank(Guard()).runs("Z-99", thread="sales")


def test_an_emptied_ledger_is_said_to_have_lost_holds(cli, held):
    os.truncate(LEDGER, 0)
    run = cli("doctor", "--fix")
    assert (run.code, "hold may have been lost" in run.out) == (0, True)
    assert Bank(Guard()).runs("new")


@pytest.mark.parametrize(
    "value",
    ["'{'", "x'ff00'", "json_set(value, '$.state', 'dome')", "json_set(value, '$.until', 'x', '$.at', 13)"],
)
def test_a_damaged_write_still_holds_its_repeat_until_it_is_settled(cli, held, value):
    sql(f"UPDATE Ledger SET value = {value} WHERE key = ?", f"write/{held[0]}", name="writes")
    assert repaired(cli, "write_damaged")["hold_may_be_lost"]
    assert (unknown(cli).keys(), still_holds()) == (set(held), True)
    cli.json("writes", "settle", held[0], "--not-happened")
    assert Bank(Guard()).runs("A-17")


def test_damaged_lists_are_made_again_and_lose_nothing(cli, held):
    sql("UPDATE Ledger SET value = '[' WHERE key NOT LIKE 'write/%'", name="writes")
    assert not repaired(cli, "write_index_damaged")["hold_may_be_lost"]
    assert still_holds()


def test_a_newer_write_is_left_alone(cli, held):
    sql(
        "UPDATE Ledger SET value = json_set(value, '$.format', 99, '$.state', 'new') WHERE key LIKE 'w%'", name="writes"
    )
    assert doctor(cli)["findings"] == []


@pytest.mark.slow
def test_on_a_server_it_checks_the_flushing_and_mends_a_write(cli, tmp_path):
    with RedisServer(tmp_path / "server", "--appendfsync", "everysec") as server:
        bank, shared = Bank(Guard(server.url)), ("--store", server.url)
        id_ = bank.lose("A-17")
        assert doctor(cli, *shared)["counts"] == {"server_loses_claims": 1}
        server.client.config_set("appendfsync", "always")
        server.client.hset("{acc-guard}:writes", f"write/{id_}", json.dumps([]))
        result = doctor(cli, "--fix", *shared)
        assert (result["repaired"], result["findings"]) == ({"write_damaged": 1}, [])
        assert not bank.runs("A-17")
