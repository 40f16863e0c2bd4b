"""Stores to examine, and ways to harm them."""

import gc
import json
from pathlib import Path

from acc_guard._memory.transfer import key_of
from acc_guard._store.raw_files import Snapshot, image_of
from acc_guard._store.salvage import find_records
from tests.store import parts

STORE = Path(".acc-guard")
EPISODES = parts.database(STORE, "episodes")


def sql(statement, *values, name="records"):
    return parts.sql(STORE, statement, *values, name=name)


def put(key, record, name="records"):
    text = record if isinstance(record, str) else json.dumps(record, separators=(",", ":"))
    sql("INSERT OR REPLACE INTO Cache (key, raw, mode, value) VALUES (?, 1, 1, ?)", key, text, name=name)


def stored(name="records"):
    return dict(sql("SELECT key, value FROM Cache WHERE key NOT LIKE 'local/%'", name=name))


def at_rest():
    """Close the connections of guards that were dropped."""
    gc.collect()
    gc.collect()


def doctor(cli, *words):
    run = cli("doctor", "--json", *words)
    result = json.loads(run.out)
    assert run.code == (0 if result["ok"] else 1)
    return result


def repaired(cli, *codes):
    """It finds just these, repairs them, and then finds nothing."""
    assert sorted(doctor(cli)["counts"]) == sorted(codes)
    result = doctor(cli, "--fix")
    assert (result["findings"], set(codes) - result["repaired"].keys()) == ([], set())
    again = doctor(cli, "--fix")
    assert (again["findings"], again["backup"]) == ([], None)
    return result


def found_in(data, log=b""):
    return find_records(image_of(Snapshot(bytes(data), log)), key_of)
