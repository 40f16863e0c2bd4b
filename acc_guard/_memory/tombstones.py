"""Remembers what has been forgotten, so that no import, transcript, backup or other machine brings it back.

A tombstone holds ids, times and digests, and never a word or a scope's name. All lie under one prefix, which the
machines of a shared store have in common.
"""

import json
import os
import re
import shutil
import time
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, MutableMapping, Set
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from acc_guard import _clock
from acc_guard._failures.untrusted import without_joiners
from acc_guard._faults import log
from acc_guard._memory import tables
from acc_guard._records.codec import OWNER, Json, digest, kind_of, to_json
from acc_guard._records.episode import added_at
from acc_guard._records.errors import StoreError
from acc_guard._records.pattern import pattern_id
from acc_guard._store.base import FILES, Store, Update
from acc_guard._store.database import Database, make_folders
from acc_guard._store.file import StoreFile
from acc_guard._store.index import erase_sources

_PREFIX = tables.LOCAL + "forgotten/"
WHOLE_SCOPE = "all"
SIGNATURES = _PREFIX + "signature/"
LINES = _PREFIX + "lines/"
"""This prefix is followed by the digest of a user's file's name, and lists the lines that are no longer read."""

_DROPPED = "dropped"
"""This field marks the tombstone of a fact that a restore has removed. Other facts with one may only be reworded."""
_TIMES = ("at", "updated", "created_at", "last_seen", "first_seen")
_QUOTING = ("example", "next_action", "mitigation", "proposal", "failed_lesson")


def prefix_of(scope: str) -> str:
    """Return where the tombstones of a scope lie."""
    return _PREFIX + tables.within(scope, "")


def record_key(scope: str, kind: str, id_: str) -> str:
    return f"{prefix_of(scope)}record/{kind}/{id_}"


def item_key(scope: str, id_: str) -> str:
    """Return the key that keeps an episode or a fact from being made again, whatever its date."""
    return f"{prefix_of(scope)}id/{id_}"


def text_key(scope: str, agent: str, text: str) -> str:
    """Return the key for a note's or a fact's text, however it is spaced."""
    words = unicodedata.normalize("NFC", without_joiners(text)).split()
    return f"{prefix_of(scope)}text/{digest(agent, words, length=32)}"


def signature_key(signature: str) -> str:
    """Return the key for the lines that a workspace's logs have about a pattern, which may outlive their episodes."""
    return f"{SIGNATURES}{digest(signature, length=32)}"


def tombstone_change(*, texts: Iterable[str] = (), is_whole: bool = True) -> Update:
    """Return the change that writes a tombstone for a record as it has been until now, or only for these texts."""
    now, digests = to_json(_clock.current.now()), {digest(text) for text in texts if text}

    def change(old: Json | None) -> Json:
        known = sorted(digests.union((old or {}).get("texts", ())))
        return (old or {}) | {"updated": now} | ({"at": now} if is_whole else {}) | ({"texts": known} if known else {})

    return change


def mark_scope_forgotten(store: Store, scope: str, records: Iterable[Json]) -> None:
    """Write one tombstone for all that a scope has had until now. It lists only the records that are dated later."""
    now = to_json(_clock.current.now())
    later = {str(record.get("id")) for record in records if not _is_older(record, now)}

    def change(old: Json | None) -> Json:
        return {"at": now, "updated": now, "later": sorted(later.union((old or {}).get("later", ())))}

    store.update(prefix_of(scope) + WHOLE_SCOPE, change)


def _is_of_forgotten_scope(tombstone: Json | None, record: Json) -> bool:
    return bool(tombstone and (record.get("id") in tombstone.get("later", ()) or _is_older(record, tombstone["at"])))


def was_forgotten(store: Store | Mapping[str, Json], record: Json) -> bool:
    """Return whether a record from elsewhere has been forgotten here. One that states no time counts as old."""
    scope, kind, id_ = record.get("scope", OWNER), kind_of(record), str(record.get("id"))
    if scope != OWNER and _is_of_forgotten_scope(store.get(prefix_of(scope) + WHOLE_SCOPE), record):
        return True
    # A pattern that has been met since is news, though it began before.
    dated = {"at": record.get("last_seen" if kind == "pattern" else "updated", record.get("created_at"))}
    homes = {scope, OWNER} if kind in ("pattern", "fix") else {scope}
    if any(_covers(store.get(record_key(home, kind, id_)), dated) for home in homes):
        return True
    if kind == "trace":
        return any(_covers(store.get(record_key(scope, item, id_)), dated) for item in ("episode", "fact"))
    if kind in ("episode", "fact"):
        text = text_key(scope, str(record.get("agent")), str(record.get("text")))
        if store.get(item_key(scope, id_)) or ((kind == "fact" or record.get("kind") == "note") and store.get(text)):
            return True
    # The episodes of a pattern may have been pruned before it was forgotten.
    if kind in ("episode", "fix", "turn") and (signature := record.get("signature") or record.get("name")):
        return _covers(store.get(record_key(OWNER, "pattern", pattern_id(record.get("tool"), signature))), record)
    return False


def without_forgotten(store: Store | Mapping[str, Json], record: Json, stored: Json | None) -> Json:
    """Return a pattern from elsewhere without its forgotten texts, unless they have been said here again."""
    if kind_of(record) != "pattern":
        return record
    found = (store.get(record_key(home, "pattern", record["id"])) for home in {record.get("scope", OWNER), OWNER})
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


def _is_older(record: Json, limit: str) -> bool:
    try:
        times = [datetime.fromisoformat(record[name]) for name in _TIMES if record.get(name)]
        return not times or min(times) <= datetime.fromisoformat(limit)
    except (TypeError, ValueError):
        return True


# Clearing what this machine's files still hold of forgotten records: old pages, index entries and backups.

BACKUP = "store-"
"""The name of a backup of the whole store begins with this."""
_UNFINISHED = "forgetting"
_ASKED, _FETCHED, _FILES = "asked", "fetched", "files"
_RECORD = re.compile(rf"{_PREFIX}({tables.SCOPES}\w+/|)(?:record/(\w+)/(.+)|{WHOLE_SCOPE})")

_retry_at: dict[Path, float] = {}


class Unfinished(NamedTuple):
    """Represents a note of what must still be cleared from this machine's files.

    Whoever finishes that deletes the note.
    """

    path: Path
    names: list[str]
    requests: list[str]
    """The digests of the ids by which a person asked for it."""


def note_unfinished(store: Path, names: Iterable[str], requests: Iterable[str] = (), *, kind: str = _ASKED) -> None:
    """Leave a note of what must be cleared, so that the work can be resumed if it is interrupted."""
    make_folders(store, folder := store / _UNFINISHED)
    text = json.dumps([sorted(set(names)), sorted(set(requests))])
    (folder / f"{os.urandom(8).hex()}.{kind}").write_text(text, encoding="ascii")


def unfinished(store: Path, *, kind: str = _ASKED) -> list[Unfinished]:
    found = []
    for path in (store / _UNFINISHED).glob(f"*.{kind}"):
        # A note that is cut short was written before anything went.
        with suppress(FileNotFoundError, ValueError, TypeError):
            found.append(Unfinished(path, *json.loads(path.read_bytes())))
    return found


def clear(store: Path, names: Collection[str], timeout: float) -> list[Path]:
    """Clear the named records from the files, and return the backups that had to go.

    A name is a record's id behind its scope's prefix, or that prefix alone for the whole scope. After a StoreError it
    can be run again.
    """
    backups = _remove_backups(store, names)
    erase_sources(store, names)
    for name in FILES:
        with closing(StoreFile(Database(store, name), timeout=timeout, group=store)) as file:
            file.scrub()
    return backups


def follow_in_store(store: Path, records: Store, history: Store, changed: Set[str], timeout: float) -> None:
    """Act on the tombstones among the keys that a shared store's server has just brought.

    This machine may have made records of a forgotten scope or pattern while it was away.
    """
    names, has_patterns = [], False
    for found in filter(None, map(_RECORD.fullmatch, changed)):
        prefix, kind, id_ = found.groups("")
        if (tombstone := records.get(found[0])) is None:
            continue
        names.append(prefix + id_)
        if kind == "episode":
            tables.delete_keys(history, [prefix + under + id_ for under in (tables.EPISODES, tables.KEPT_EPISODES)])
        elif kind == "pattern" and "at" in tombstone:
            has_patterns = True
            _remove_forgotten_texts(records, tables.PATTERNS + id_)
        elif prefix and not kind:
            for file in (records, history):
                stored = ((key, _as_written(data)) for key, data in file.scan(prefix) if key not in changed)
                tables.delete_keys(file, [key for key, data in stored if _is_of_forgotten_scope(tombstone, data)])
    if has_patterns:
        cycles = (each for under in (tables.EPISODES, tables.SCOPES) for each in history.scan(under))
        tables.delete_keys(
            history, [key for key, data in cycles if data.get("attempts") and was_forgotten(records, data)]
        )
    try:
        _work_off(store, _FETCHED, names, lambda noted: clear(store, noted, timeout))
    except (StoreError, OSError) as error:
        log.warning("This machine's files still hold forgotten words (%s). Its next sync tries again.", error)


def follow_in_files(store: Path, changed: Set[str], clear_files: Callable[[set[str]], None]) -> None:
    """Note what another machine has forgotten, and keep the note until ``clear_files`` has removed it here."""
    from acc_guard._store.shared.outbox import FILE_TOMBSTONES
    from acc_guard._store.shared.replica import RETRY_SECONDS

    found = [key for key in changed if key.startswith(FILE_TOMBSTONES)]
    try:
        if found or time.monotonic() >= _retry_at.get(store, 0):
            _work_off(store, _FILES, found, clear_files)
    except (StoreError, OSError) as error:
        _retry_at[store] = time.monotonic() + RETRY_SECONDS
        log.warning("This machine's files still hold forgotten words (%s). A later sync tries again.", error)


def _work_off(store: Path, kind: str, names: list[str], work: Callable[[set[str]], object]) -> None:
    """Note the names, do the work for all notes of their kind, and only then delete those."""
    if names:
        note_unfinished(store, names, kind=kind)
    if notes := unfinished(store, kind=kind):
        work({name for each in notes for name in each.names})
    for each in notes:
        each.path.unlink(missing_ok=True)


def after_forgetting(tombstones: MutableMapping[str, Json], key: str, record: Json, stored: Json | None) -> Json | None:
    """Return what these tombstones leave of a record that a restore brings. ``stored`` is the version beside them.

    A fact that goes gets a tombstone of its own, so that its trace, the facts above it and each index follow.
    """
    if "record" not in record:
        return record
    dated, scope = _as_written(record), record.get("scope", OWNER)
    whole = tombstones.get(_PREFIX + "/".join([*key.split("/")[:2], WHOLE_SCOPE]))
    # A note may have been added again since, so its id decides and not its text.
    is_gone = was_forgotten(tombstones, dated | {"text": None} if record.get("kind") == "note" else dated)

    def is_gone_item(id_: str) -> bool:
        fact, at = tombstones.get(record_key(scope, "fact", id_)), added_at(id_)
        if item_key(scope, id_) in tombstones or (fact and fact.get(_DROPPED) and _covers(fact, dated)):
            return True
        return at is not None and _is_of_forgotten_scope(whole, {"id": id_, "at": to_json(at)})

    # A fact or a trace may have been made of a forgotten episode while that was back.
    kind, id_ = kind_of(record), str(record.get("id"))
    rests_on_forgotten = any(map(is_gone_item, [id_] if kind == "trace" else record.get("sources") or ()))
    if not (is_gone or rests_on_forgotten or _is_of_forgotten_scope(whole, dated)):
        return without_forgotten(tombstones, record, stored)
    if kind == "fact" and not _covers(
        tombstones.get(own := record_key(scope, kind, id_)), {"at": record.get("updated")}
    ):
        # Where another version stays, the tombstone only has the files cleared.
        tombstones[own] = tombstone_change(is_whole=stored is None)(None if stored else {_DROPPED: True}) or {}
    return None


def _as_written(record: Json) -> Json:
    """Date a note by when it was added, since one that a user adds after being forgotten may tell of an earlier day."""
    at = added_at(str(record.get("id"))) if record.get("kind") == "note" else None
    return record | {"at": to_json(at)} if at else record


def _remove_forgotten_texts(records: Store, key: str) -> None:
    """Remove forgotten texts from a pattern, which a failure that this machine had not yet sent may start anew."""
    if (stored := records.get(key)) and (left := without_forgotten(records, stored, None)) != stored:
        records.update(key, lambda current: left if current == stored else current)


def _remove_backups(store: Path, names: Collection[str]) -> list[Path]:
    """Remove each backup that holds one of the records. A backup may be damaged, so it cannot be edited."""
    ends = {name.rstrip("/").rpartition("/")[2].encode() for name in names}
    removed = []
    try:
        for backup in sorted((store / "backups").glob(f"{BACKUP}*")):
            contents = (path.read_bytes() for path in backup.rglob("*") if path.is_file())
            if any(end in data for data in contents for end in ends):
                shutil.rmtree(backup)
                removed.append(backup)
    except OSError as error:
        raise StoreError(f"{error.filename}: {error.strerror}") from None
    return removed
