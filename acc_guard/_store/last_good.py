"""Keeps the last good state of what protects a call, in small JSON files beside the store's databases.

The rules in force are those of the store, and their last good copy wherever the store is damaged. Each reading brings
the copy in step, so a rule that was removed leaves it too. Every hook event loads this module, so it imports little:
the rules stay JSON, and their class is loaded only when they have changed.
"""

import hashlib
import json
import os
import sqlite3
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from acc_guard._records.errors import RecordError
from acc_guard._store.database import Database, make_folders, move_over, write_durably

FOLDER = "last-good"


def read(root: Path, name: str) -> dict[str, Any]:
    """Return a file's object, or an empty one if the file is missing or cannot be read."""
    with suppress(OSError, ValueError, RecursionError):
        if isinstance(data := json.loads(_path(root, name).read_bytes()), dict):
            return data
    return {}


def names(root: Path, prefix: str) -> list[str]:
    with suppress(OSError):
        return [path.stem for path in (root / FOLDER).glob(f"{prefix}*.json")]
    return []


def write(root: Path, name: str, data: dict[str, Any]) -> bool:
    """Replace a file in one step, and return whether that worked. If not, the outdated one is removed."""
    draft = root / FOLDER / f".{os.urandom(6).hex()}.tmp"
    try:
        make_folders(root, draft.parent)
        write_durably(draft, json.dumps(data, default=str).encode())
        move_over(draft, _path(root, name))
    except OSError:
        with suppress(OSError):
            draft.unlink()
        remove(root, name)
        return False
    return True


def remove(root: Path, name: str) -> None:
    with suppress(OSError):
        _path(root, name).unlink()


def _path(root: Path, name: str) -> Path:
    return root / FOLDER / f"{name}.json"


# The rules that are in force.

Json = dict[str, Any]

UNREAD = "unread"
"""The id of the rule that stands in for those which cannot be read. It blocks every call but a read."""
_NAME = "rules"
_ROWS = "SELECT substr(key, 6), value FROM Cache WHERE raw = 1 AND key > 'rule/' AND key < 'rule0' ORDER BY key"
_LATEST = "SELECT number, token FROM Feed ORDER BY number DESC LIMIT 1"
# The feed of changes keeps only its latest rows, so one that is older than all of them counts as found.
_HAS_PLACE = """SELECT 1 FROM Feed WHERE number = ?1 AND token = ?2
UNION ALL SELECT 1 WHERE (SELECT min(number) FROM Feed) > ?1"""
_IS_FETCHED = """SELECT 1 FROM Sharing WHERE name = 'cursor' AND value != ''
AND NOT EXISTS (SELECT 1 FROM Sharing WHERE name = 'stale' AND value != '')"""
_BLOCKS = b'"action":"block"'
_DOCTOR = "See `acc-guard doctor`."
_TRIES = 5
_LOCK_SECONDS = 0.25

_opened: dict[tuple[Path, int], int] = {}
_reading = threading.Lock()


class InForce(NamedTuple):
    rules: dict[str, Json]
    """The rules that have a condition, by id."""
    fault: str = ""
    """A sentence that tells a person what is broken."""
    is_whole: bool = True
    """False if a rule may be missing, of which no good copy is known."""
    is_read: bool = True
    """False if the store could not be read at all."""
    lost: tuple[str, ...] = ()
    """The ids of rules that the store has lost without their being removed."""


def in_force(database: Database, root: Path, *, is_shared: bool, removed: str = "") -> InForce:
    """Return the rules that apply, given the file of records. ``removed`` is the id of a rule just deleted."""
    copy, select = _copy_in(root), partial(_select, database)
    try:
        # Another process may change the rules and their copy meanwhile, so whoever writes the copy reads again.
        for _ in range(_TRIES):
            # A shared store's server is the truth, so a file that has been fetched again has lost nothing.
            is_fetched = is_shared and bool(select(_IS_FETCHED))
            if is_fetched and copy["lost"]:
                copy |= {"lost": [], "digest": ""}
            rows = select(_ROWS)
            is_same_file = not copy["place"] or bool(select(_HAS_PLACE, *copy["place"]))
            if is_same_file and copy["digest"] == _digest(rows) and removed not in copy["rules"]:
                break
            place = next(map(list, select(_LATEST)), [])
            copy = _next_copy(copy, rows, place, removed, is_same_file=is_same_file or is_fetched)
            if not write(root, _NAME, {**copy, "checksum": _digest(copy)}):
                break
    except (sqlite3.Error, OSError) as error:
        if type(error) is sqlite3.DatabaseError:
            database.report_damage()
        return _without_store(root, copy, str(getattr(error, "strerror", None) or error))
    unknown = [id_ for id_ in copy["damaged"] if id_ not in copy["rules"] and id_ not in copy["plain"]]
    fault = ""
    if damaged := ", ".join(unknown or copy["damaged"]):
        effect = "No good copy is known, so only reads run." if unknown else "Its last good copy applies."
        fault = f"The rule {damaged} in the store {root} is damaged. {effect} {_DOCTOR}"
    return InForce(copy["rules"], fault, is_whole=not unknown, lost=tuple(copy["lost"]))


def _select(database: Database, query: str, *values: object) -> list[Any]:
    """Run a query, waiting for a lock only as long as a checkpoint takes, since the copy can answer."""
    deadline = time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            return database.select(query, *values)
        except sqlite3.OperationalError as error:
            if "lock" not in str(error) or time.monotonic() > deadline:
                raise
        time.sleep(0.005)


def _copy_in(root: Path) -> Json:
    blank = {"digest": _digest([]), "place": [], "rules": {}, "plain": [], "damaged": [], "lost": []}
    copy = read(root, _NAME)
    is_sound = copy.pop("checksum", None) == _digest(copy)
    return copy if is_sound else blank


def _next_copy(old: Json, rows: list[Any], place: list[int], removed: str, *, is_same_file: bool) -> Json:
    rules, plain, damaged = {}, [], []
    for id_, text in rows:
        if (rule := _sound_rule(text)) is None:
            damaged.append(id_)
        elif rule.get("condition"):
            rules[id_] = rule
        else:
            plain.append(id_)
    # A damaged row that has gone was most likely put aside by the doctor, and nobody has removed its rule.
    stored, doubtful = {id_ for id_, _ in rows}, {*old["damaged"], *old["lost"]}
    gone = [id_ for id_ in old["rules"] if id_ not in stored and id_ != removed]
    lost = [id_ for id_ in gone if id_ in doubtful or not is_same_file]
    rules |= {id_: old["rules"][id_] for id_ in (*damaged, *lost) if id_ in old["rules"]}
    plain += [id_ for id_ in damaged if id_ in old["plain"]]
    return {"digest": _digest(rows), "place": place, "rules": rules, "plain": plain, "damaged": damaged, "lost": lost}


def _sound_rule(text: str) -> Json | None:
    from acc_guard._records.codec import load
    from acc_guard._records.pattern import Rule

    with suppress(RecordError, ValueError, TypeError, RecursionError):
        load(Rule, data := dict(json.loads(text)))
        return data
    return None


def _without_store(root: Path, copy: Json, cause: str) -> InForce:
    is_known = copy["digest"] != _digest([]) or bool(copy["place"] or copy["rules"])
    if is_known:
        is_whole = {*copy["damaged"]} <= {*copy["rules"], *copy["plain"]}
    else:
        # A copy that cannot be read still shows that the store has had rules.
        is_whole = not (names(root, _NAME) or _may_hold_a_block(root))
    effect = "The last good rules apply" if is_known else "It is not known to have had a blocking rule"
    effect = effect if is_whole else "No good copy of its rules is known, so only reads run"
    fault = f"The store {root} cannot be read: {cause}. {effect}, and nothing is learned. {_DOCTOR}"
    return InForce(copy["rules"], fault, is_whole=is_whole, is_read=False)


def _may_hold_a_block(root: Path) -> bool:
    """Search a store with no copy for a blocking rule: release 0.1.0 made no copy, and one may be out of reach."""
    file = Database(root, "records").file
    for path in (file, Path(f"{file}-wal")):
        try:
            if _holds_a_block(path, path.stat().st_ino):
                return True
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            continue
        except OSError:
            return os.path.isdir(root)  # noqa: PTH112  # Path.is_dir raises for a folder that we may not search.
    return False


def _holds_a_block(path: Path, inode: int) -> bool:
    """Search one file. It stays open, since closing it would drop SQLite's locks on it in this process."""
    with _reading:
        if (path, inode) not in _opened:
            _opened[path, inode] = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        with open(_opened[path, inode], "rb", closefd=False) as file:
            file.seek(0)
            found = _BLOCKS in file.read()
        if os.name == "nt":  # Its locks do not work that way, and an open file could not be replaced.
            os.close(_opened.pop((path, inode)))
        return found


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]
