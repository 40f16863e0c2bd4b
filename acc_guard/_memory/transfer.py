"""Exports records, and checks, redacts and merges those that come from another store.

All of it works on the stored JSON, since loading and dumping a record would lose what only a newer release knows.
"""

import json
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import fields
from functools import lru_cache
from typing import Any, Literal

from acc_guard._failures.redact import REDACTED, redact
from acc_guard._failures.secret_names import is_secret_name
from acc_guard._memory import episodes, tables, tombstones
from acc_guard._memory.repository import Repository
from acc_guard._memory.rules import fault_of
from acc_guard._records.codec import OWNER, SCOPED, Json, has_newer_format, kind_of, load
from acc_guard._records.episode import Episode, Fact, Growth, Trace
from acc_guard._records.errors import RecordError, StoreError
from acc_guard._records.fix import VALUE_CHANGES, Fix
from acc_guard._records.instruction import Instruction
from acc_guard._records.pattern import Pattern, Problem, Rule, Totals, pattern_id, signature_of_name
from acc_guard._records.turn import Cue, Turn
from acc_guard._records.verdict import Delivery
from acc_guard._schemas import first_problem
from acc_guard._store.base import Store
from acc_guard._store.merging import merged

Arrival = Literal["added", "merged", "unchanged"]

KINDS: dict[str, type] = {
    kind.__name__.lower(): kind
    for kind in (Pattern, Fix, Rule, Problem, Totals, Episode, Delivery, Turn, Instruction, Cue, Fact, Trace, Growth)
}
_PLAIN_KEYS = {
    "pattern": tables.PATTERNS,
    "rule": tables.RULES,
    "problem": tables.PROBLEMS,
    "totals": tables.TOTALS,
    "delivery": tables.DELIVERIES,
    "turn": tables.TURNS,
    "instruction": tables.INSTRUCTIONS,
    "cue": tables.CUES,
}
_AGENTS_KEYS = {"fact": tables.FACTS, "trace": tables.TRACES, "growth": tables.GROWTH}
_SCOPED = ("pattern", "fix", "episode", "turn", "instruction", "fact", "trace")
_SHORT = 500
_ID = re.compile(r"[0-9A-Za-z-]{1,64}")
# Keys and look-ups are made of these, so a change would turn the record into another.
_IDENTIFYING = """
    id scope tool signature agent task episodes parameters pattern
    counted drawn_from confirmed_by sources conflicts superseded_by links merged
"""
_NAMES = frozenset(_IDENTIFYING.split())


def exported(repository: Repository, on_damage: Callable[[StoreError], None]) -> Iterator[tuple[str, str]]:
    """Yield each record's kind and text in key order. A damaged one is left out, or no import would take the rest."""
    for store in (repository.records, repository.history):
        for key, data in store.scan(repository.key("")):
            if key.startswith(tables.LOCAL) or (repository.scope == OWNER and key.startswith(tables.SCOPES)):
                continue
            plain = tables.plain(key)
            kind = "episode" if plain.startswith(tables.KEPT_EPISODES) else plain.partition("/")[0]
            try:
                if kind in KINDS:
                    _check_stored(key, data)
                yield kind, json.dumps(data, separators=(",", ":"), allow_nan=False)
            except (RecordError, ValueError) as error:
                on_damage(RecordError(f"{key}: {error}"))


def admit(data: Any) -> Json:
    """Return a line's record as it may be stored, without secrets. Raise RecordError with the reason if it may not."""
    if not isinstance(data, dict) or not isinstance(data.get("record"), str):
        raise RecordError('not an acc-guard export, in which each line is an object with a "record" field')
    if kind_of(data) not in KINDS:
        raise RecordError(f"record: must be one of {', '.join(KINDS)}; another kind needs a newer acc-guard")
    if not has_newer_format(data):
        if problem := first_problem(kind_of(data), data):
            raise RecordError(problem)
        # JSON Schema takes 3.0 for an integer, and data tools write it so.
        whole = {"format", *(field.name for field in fields(KINDS[kind_of(data)]) if field.type is int)}
        data = data | {name: int(data[name]) for name in whole & data.keys()}
    _check_stored(key_of(data), data)
    condition = load(Rule, data).condition if kind_of(data) == "rule" and not has_newer_format(data) else None
    if condition and (fault := fault_of(condition)):
        raise RecordError(f"condition: {fault}")
    return _without_secrets(data)


def receive(repository: Repository, record: Json, *, dry_run: bool, edited: bool = False) -> Arrival:
    """Store an admitted record. Raise RecordError if it cannot be merged with the one that is there."""
    repository = repository.within(record.get("scope", OWNER))
    store, key = store_of(repository, record), key_of(record)
    if tables.plain(key).startswith(tables.EPISODES) and store.get(repository.key(tables.KEPT_EPISODES + record["id"])):
        return "unchanged"  # It has become the source of a fact since the export was made.
    stored = store.get(key)
    if tombstones.was_forgotten(repository.records, record):
        return "unchanged"
    record = tombstones.without_forgotten(repository.records, record, stored)
    if _merged(key, stored, record, edited) == stored or (stored is None and was_merged_away(store, key)):
        return "unchanged"
    if not dry_run:
        if kind_of(record) == "problem" and stored is None and not has_newer_format(record):
            record = record | {"number": repository.notebook.number_for(record["id"], record.get("number", 0))}
        is_kept = tables.plain(key).startswith(tables.KEPT_EPISODES) and not has_newer_format(record)
        if is_kept and record.get("kind") == "note":
            repository.episodes.adopt(load(Episode, record))
        # Merged afresh, since an agent may have counted meanwhile.
        store.update(key, lambda current: _merged(key, current, record, edited))
        if is_kept and not record.get("source"):
            repository.episodes.keep(record["id"])  # This removes a copy that could be pruned.
    return "added" if stored is None else "merged"


def was_merged_away(store: Store, key: str) -> bool:
    """Return whether the key is that of a fact that was merged into one that still exists."""
    moved = store.get(tables.MERGED + key) if tables.plain(key).startswith(tables.FACTS) else None
    return bool(moved and store.get(str(moved.get("into"))))


def store_of(repository: Repository, record: Json) -> Store:
    return repository.history if kind_of(record) in ("episode", "delivery") else repository.records


def key_of(data: Json) -> str:
    scope, is_scoped = data.get("scope", OWNER), str(data.get("record")).startswith(SCOPED)
    if not isinstance(scope, str) or is_scoped != (scope != OWNER) or (is_scoped and kind_of(data) not in _SCOPED):
        raise RecordError(f'scope: a record has one exactly if its "record" field begins with {SCOPED}')
    return tables.within(scope, _plain_key_of(data))


def _plain_key_of(data: Json) -> str:
    id_ = data.get("id")
    if not isinstance(id_, str) or not _ID.fullmatch(id_):
        raise RecordError("id: must be letters, digits and hyphens")
    match kind_of(data), data.get("tool"):
        case str(kind), _ if kind in _PLAIN_KEYS:
            return _PLAIN_KEYS[kind] + id_
        case str(kind), _ if kind in _AGENTS_KEYS and isinstance(data.get("agent"), str):
            return tables.of_agent(_AGENTS_KEYS[kind], data["agent"]) + id_
        case "episode", _:
            return episodes.key_of(id_, data.get("kind"), data.get("source"), data.get("data"))
        case "fix", str(tool):
            return tables.fixes_of(tool) + id_
    raise RecordError("it does not say what it is a record of")


def _check_stored(key: str, data: Json) -> None:
    if key_of(data) != key:
        raise RecordError("its id or tool does not match its key")
    if has_newer_format(data):
        return
    record: object = load(KINDS[kind_of(data)], data)
    if isinstance(record, Pattern) and record.id != (expected := pattern_id(record.tool, record.signature)):
        raise RecordError(f"id: does not match the pattern's tool and signature, whose id is {expected}")


def _without_secrets(data: Json) -> Json:
    safe = {_text(name): value if name in _NAMES else _redacted(value, name) for name, value in data.items()}
    if kind_of(data) == "rule" and "condition" in data and not has_newer_format(data):
        # It was searched for secrets, and a schema for an argument named `token` is none.
        safe["condition"] = data["condition"]
    if kind_of(data) == "turn" and not has_newer_format(data) and "name" in safe:
        # It becomes a pattern's signature.
        safe["name"] = signature_of_name(safe["name"])
    if kind_of(data) != "fix" or has_newer_format(data):
        return safe
    for given, change in zip(data["changes"], safe["changes"], strict=True):
        if change["op"] in VALUE_CHANGES:
            change |= {side: _redacted(given[side], given.get("name", "")) for side in given.keys() & {"value", "old"}}
        if change != given:
            # Applying it would send the word REDACTED to the tool.
            change["exact"] = safe["approved"] = False
    return safe


def _redacted(value: Any, name: str) -> Any:
    if isinstance(value, dict):
        return {_text(key): _redacted(item, name if is_secret_name(name) else key) for key, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item, name) for item in value]
    if value is None or isinstance(value, bool) or str(value).upper() in ("", REDACTED):
        return value
    if is_secret_name(name):
        return REDACTED
    return _text(value) if isinstance(value, str) else value


def _text(text: str) -> str:
    return _short_text(text) if len(text) <= _SHORT else redact(text, limit=sys.maxsize)


@lru_cache(maxsize=4096)
def _short_text(text: str) -> str:
    """Redact with a cache, since that is most of an import's work and names and errors repeat from line to line."""
    return redact(text)


def _merged(key: str, stored: Json | None, new: Json, edited: bool) -> Json:
    if stored is None or stored == new:
        return stored or new
    if has_newer_format(stored) or has_newer_format(new):
        raise RecordError("one of the two has a newer format; upgrade acc-guard to merge them")
    _check_stored(key, stored)
    return merged(stored, new, edited=edited)
