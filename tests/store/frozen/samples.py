"""Reads a frozen store, and says of what it has no sample."""

import dataclasses
import json
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import get_args

from acc_guard._memory.transfer import KINDS
from acc_guard._records.call import STATES, WriteRecord
from acc_guard._records.codec import Stored, kind_of, load
from acc_guard._records.episode import LEVELS, Act
from acc_guard._records.fix import LOSSLESS, TIERS, VALUE_CHANGES
from acc_guard._records.turn import JUDGES

_SCHEMAS = Path(__file__).parents[3] / "schemas"
_VALUES = {
    "Change.op": {*LOSSLESS, *VALUE_CHANGES, *TIERS, "command", "first"},
    "Condition.action": {"warn", "block"},
    "Episode.kind": {"healing", "correction", "event", "note", "request"},
    "Episode.outcome": {"success", "blocked", *get_args(Act)},
    "Fact.level": set(LEVELS),
    "Trace.filed_by": {"keywords", "person"},
    "Turn.judge": set(JUDGES),
    "WriteRecord.state": set(STATES),
}


def records_of(folder):
    return [json.loads(line) for line in (folder / "export.jsonl").read_text("utf-8").splitlines()]


def writes_of(folder):
    with closing(sqlite3.connect(f"{(folder / 'writes/cache.db').as_uri()}?immutable=1", uri=True)) as database:
        return [json.loads(text) for (text,) in database.execute("SELECT value FROM Ledger WHERE key LIKE 'write/%'")]


def parts_of(records):
    """Yield each record as the product reads it, and each record inside it."""
    for data in records:
        record = WriteRecord.from_json(data) if kind_of(data) == "write" else load(KINDS[kind_of(data)], data)
        yield record
        for field in dataclasses.fields(record):
            value = getattr(record, field.name)
            yield from (each for each in (value if type(value) is tuple else [value]) if isinstance(each, Stored))


def gaps_in(folder):
    """Return the kinds of record that are missing, the fields that are only at their defaults, and missing values."""
    records = [*records_of(folder), *writes_of(folder)]
    schemas = (json.loads(path.read_text("utf-8")).get("properties", {}) for path in _SCHEMAS.glob("*.json"))
    names = [each["record"] for each in schemas if "record" in each]
    wanted = {kind for each in names for kind in each.get("enum") or [each["const"]]}
    wanted |= {f"{name}={value}" for name, values in _VALUES.items() for value in values}
    found = {record["record"] for record in records}
    for part in parts_of(records):
        for field in dataclasses.fields(part):
            name, value = f"{type(part).__name__}.{field.name}", getattr(part, field.name)
            if field.name != "extra" and field.metadata.get("stored", True):
                wanted.add(name)
                found.add(f"{name}={value}")
                if value != (field.default_factory() if callable(field.default_factory) else field.default):
                    found.add(name)
    # A store has one record of totals, whose id is a constant.
    return sorted(wanted - found - {"Totals.id"})
