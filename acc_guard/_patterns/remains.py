"""Removing what this machine's files still hold of forgotten records: old pages, index entries and backups."""

import json
import os
import re
import shutil
import time
from collections.abc import Collection, Iterable, Mapping, Set
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from acc_guard._config.places import Places
from acc_guard._config.settings import Settings
from acc_guard._errors import StoreError
from acc_guard._faults import log
from acc_guard._index.wiping import wipe
from acc_guard._patterns import keys, tombstones
from acc_guard._records.codec import Json, to_json
from acc_guard._records.scope import OWNER
from acc_guard._store.base import FILES, Store
from acc_guard._store.database import Database, make_folders
from acc_guard._store.file import StoreFile

BACKUP = "store-"
"""How the name of a backup of the whole store begins."""
_UNFINISHED = "forgetting"
_ASKED, _FETCHED, _FILES = "asked", "fetched", "files"
_SERIAL = re.compile(r"\w+-([0-9a-f]{13})[0-9a-f]{4}")
"""The id of a note that was added, which ends in that moment's microseconds and a random number."""
_RECORD = re.compile(rf"{tombstones.PREFIX}({keys.SCOPES}\w+/|)(?:record/(\w+)/(.+)|{tombstones.WHOLE_SCOPE})")

_retry_at: dict[Path, float] = {}


class Unfinished(NamedTuple):
    """A note of what this machine's files are still to lose. Whoever finishes that deletes it."""

    path: Path
    names: list[str]
    requests: list[str]
    """The digests of the ids by which a person asked for it."""


def note(store: Path, names: Iterable[str], requests: Iterable[str] = (), *, kind: str = _ASKED) -> None:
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
    """Return the backups that had to go. Raises StoreError, and can then be run again.

    A name is a record's id behind its scope's prefix, or that prefix alone for the whole scope.
    """
    backups = _remove_backups(store, names)
    wipe(store, names)
    for name in FILES:
        with closing(StoreFile(Database(store, name), timeout=timeout, group=store)) as file:
            file.scrub()
    return backups


def follow(store: Path, records: Store, history: Store, changed: Set[str], timeout: float) -> None:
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
            _delete(history, [prefix + place + id_ for place in (keys.EPISODES, keys.KEPT_EPISODES)])
        elif kind == "pattern" and "at" in tombstone:
            has_patterns = True
            _unquote(records, keys.PATTERNS + id_)
        elif prefix and not kind:
            for file in (records, history):
                stored = ((key, _as_written(data)) for key, data in file.scan(prefix) if key not in changed)
                _delete(file, [key for key, data in stored if tombstones.is_of_forgotten_scope(tombstone, data)])
    if has_patterns:
        cycles = (each for place in (keys.EPISODES, keys.SCOPES) for each in history.scan(place))
        _delete(history, [key for key, data in cycles if data.get("attempts") and tombstones.bars(records, data)])
    try:
        if names:
            note(store, names, kind=_FETCHED)
        if notes := unfinished(store, kind=_FETCHED):
            clear(store, {name for each in notes for name in each.names}, timeout)
        for each in notes:
            each.path.unlink(missing_ok=True)
    except (StoreError, OSError) as error:
        log.warning("This machine's files still hold forgotten words (%s). Its next sync tries again.", error)


def follow_in_files(places: Places, settings: Settings, changed: Set[str]) -> None:
    """Have this machine's hook tasks, workspace files and their backups lose what another machine has forgotten."""
    from acc_guard._store.shared.outbox import FILE_TOMBSTONES
    from acc_guard._store.shared.replica import RETRY_SECONDS, run_job

    store = places.store
    try:
        if found := [key for key in changed if key.startswith(FILE_TOMBSTONES)]:
            note(store, found, kind=_FILES)
        if (found or time.monotonic() >= _retry_at.get(store, 0)) and (notes := unfinished(store, kind=_FILES)):
            names = {name for each in notes for name in each.names}
            run_job("acc_guard._forgetting.files:follow", places, settings, names)
            for each in notes:
                each.path.unlink(missing_ok=True)
    except (StoreError, OSError) as error:
        _retry_at[store] = time.monotonic() + RETRY_SECONDS
        log.warning("This machine's files still hold forgotten words (%s). A later sync tries again.", error)


def sift(buried: Mapping[str, Json], key: str, record: Json, stored: Json | None) -> Json | None:
    """Return what these tombstones leave of a record that a restore brings. ``stored`` is the version beside them."""
    if "record" not in record:
        return record
    dated, scope = _as_written(record), record.get("scope", OWNER)
    whole = buried.get(tombstones.PREFIX + "/".join([*key.split("/")[:2], tombstones.WHOLE_SCOPE]))
    # A note may have been added again since, so its id decides and not its text.
    is_barred = tombstones.bars(buried, dated | {"text": None} if record.get("kind") == "note" else dated)
    # A fact may have been distilled from a forgotten episode while that was back.
    rests_on_forgotten = any(tombstones.of_item(scope, id_) in buried for id_ in record.get("sources") or ())
    if is_barred or rests_on_forgotten or tombstones.is_of_forgotten_scope(whole, dated):
        return None
    return tombstones.without_forgotten(buried, record, stored)


def _as_written(record: Json) -> Json:
    """Date a note by when it was added: one that a user adds after being forgotten may tell of an earlier day."""
    found = _SERIAL.fullmatch(str(record.get("id"))) if record.get("kind") == "note" else None
    return record | {"at": to_json(datetime.fromtimestamp(int(found[1], 16) / 1e6, UTC))} if found else record


def _unquote(records: Store, key: str) -> None:
    """A failure that this machine had not sent starts its pattern anew, and must not do so with the old words."""
    if (stored := records.get(key)) and (left := tombstones.without_forgotten(records, stored, None)) != stored:
        records.update(key, lambda current: left if current == stored else current)


def _delete(store: Store, gone: list[str]) -> None:
    if changes := dict.fromkeys(filter(store.get, gone), lambda _: None):
        store.update_all(changes)


def _remove_backups(store: Path, names: Collection[str]) -> list[Path]:
    """A backup may be damaged, so it cannot be edited. It goes whole if it holds one of the records."""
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
