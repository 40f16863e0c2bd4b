"""What has been forgotten, so that no import, transcript or other machine brings it back.

A tombstone holds ids, times and digests, and never a word or a scope's name. All lie under one prefix, which the
machines of a shared store have in common.
"""

import unicodedata
from collections.abc import Iterable, Mapping
from datetime import datetime

from acc_guard import _clock
from acc_guard._patterns import keys
from acc_guard._records.codec import Json, digest, kind_of, to_json
from acc_guard._records.pattern import pattern_id
from acc_guard._records.scope import OWNER
from acc_guard._store.base import Store, Update

PREFIX = keys.LOCAL + "forgotten/"
WHOLE_SCOPE = "all"
SIGNATURES = PREFIX + "signature/"
LINES = PREFIX + "lines/"
"""Followed by the digest of a user's file's name: those of its lines that are no longer read."""

_TIMES = ("at", "updated", "created_at", "last_seen", "first_seen")
_QUOTING = ("example", "next_action", "mitigation", "proposal", "failed_lesson")


def place(scope: str) -> str:
    """Return where the tombstones of a scope lie."""
    return PREFIX + keys.within(scope, "")


def of_record(scope: str, kind: str, id_: str) -> str:
    return f"{place(scope)}record/{kind}/{id_}"


def of_item(scope: str, id_: str) -> str:
    """Return the key that keeps an episode or a fact from being made again, whatever its date."""
    return f"{place(scope)}id/{id_}"


def of_text(scope: str, agent: str, text: str) -> str:
    """Return the key for a note's or a fact's text, however it is spaced."""
    return f"{place(scope)}text/{digest(agent, unicodedata.normalize('NFC', text).split(), length=32)}"


def of_signature(signature: str) -> str:
    """Return the key for the lines that a workspace's logs have about a pattern, which may outlive their episodes."""
    return f"{SIGNATURES}{digest(signature, length=32)}"


def burial(*, texts: Iterable[str] = (), is_whole: bool = True) -> Update:
    """Return the change that buries a record as it has been until now, or only these texts of it."""
    now, digests = to_json(_clock.current.now()), {digest(text) for text in texts if text}

    def change(old: Json | None) -> Json:
        known = sorted(digests.union((old or {}).get("texts", ())))
        return (old or {}) | {"updated": now} | ({"at": now} if is_whole else {}) | ({"texts": known} if known else {})

    return change


def bury_scope(store: Store, scope: str, records: Iterable[Json]) -> None:
    """One tombstone stands for all that the scope has had until now. It lists only what is dated later."""
    now = to_json(_clock.current.now())
    later = {str(record.get("id")) for record in records if not _is_older(record, now)}

    def change(old: Json | None) -> Json:
        return {"at": now, "updated": now, "later": sorted(later.union((old or {}).get("later", ())))}

    store.update(place(scope) + WHOLE_SCOPE, change)


def is_of_forgotten_scope(tombstone: Json | None, record: Json) -> bool:
    return bool(tombstone and (record.get("id") in tombstone.get("later", ()) or _is_older(record, tombstone["at"])))


def bars(store: Store | Mapping[str, Json], record: Json) -> bool:
    """Return whether a record from elsewhere has been forgotten here. One that states no time counts as old."""
    scope, kind, id_ = record.get("scope", OWNER), kind_of(record), str(record.get("id"))
    if scope != OWNER and is_of_forgotten_scope(store.get(place(scope) + WHOLE_SCOPE), record):
        return True
    # A pattern that has been met since is news, though it began before.
    dated = {"at": record.get("last_seen" if kind == "pattern" else "updated", record.get("created_at"))}
    homes = {scope, OWNER} if kind in ("pattern", "fix") else {scope}
    if any(_covers(store.get(of_record(home, kind, id_)), dated) for home in homes):
        return True
    if kind == "trace":
        return any(_covers(store.get(of_record(scope, item, id_)), dated) for item in ("episode", "fact"))
    if kind in ("episode", "fact"):
        text = of_text(scope, str(record.get("agent")), str(record.get("text")))
        if store.get(of_item(scope, id_)) or ((kind == "fact" or record.get("kind") == "note") and store.get(text)):
            return True
    # The episodes of a pattern may have been pruned before it was forgotten.
    if kind in ("episode", "fix", "turn") and (signature := record.get("signature") or record.get("name")):
        return _covers(store.get(of_record(OWNER, "pattern", pattern_id(record.get("tool"), signature))), record)
    return False


def without_forgotten(store: Store | Mapping[str, Json], record: Json, stored: Json | None) -> Json:
    """Return a pattern from elsewhere without its forgotten texts, unless they have been said here again."""
    if kind_of(record) != "pattern":
        return record
    found = (store.get(of_record(home, "pattern", record["id"])) for home in {record.get("scope", OWNER), OWNER})
    since = {"at": record.get("first_seen")}
    gone = {text for each in found if each and _is_older(since, each["updated"]) for text in each.get("texts", ())}
    if stored:
        gone -= set(map(digest, (*stored.get("contexts", ()), *map(stored.get, _QUOTING))))
    if not gone:
        return record
    blanks = {"example": "", "next_action": ""}
    left = {name: blanks.get(name) for name in _QUOTING if digest(record.get(name)) in gone}
    return record | left | {"contexts": [text for text in record.get("contexts", ()) if digest(text) not in gone]}


def _covers(tombstone: Json | None, record: Json) -> bool:
    return bool(tombstone and "at" in tombstone and _is_older(record, tombstone["at"]))


def _is_older(record: Json, time: str) -> bool:
    try:
        times = [datetime.fromisoformat(record[name]) for name in _TIMES if record.get(name)]
        return not times or min(times) <= datetime.fromisoformat(time)
    except (TypeError, ValueError):
        return True
