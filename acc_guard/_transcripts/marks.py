"""How far each transcript has been mined. All of it may be lost, at no cost but reading again."""

import os
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from acc_guard._errors import RecordError
from acc_guard._patterns import keys
from acc_guard._records.codec import Json, digest
from acc_guard._store.base import Store
from acc_guard._transcripts.entries import Checkpoint

_MARKS = keys.LOCAL + "mining/mark/"
_STOPS = keys.LOCAL + "mining/stop/"


def since(store: Store) -> datetime | None:
    """Up to when the system that we replace had read."""
    with suppress(KeyError, TypeError, ValueError):
        at = datetime.fromisoformat(_read(store, keys.MINED_UNTIL)["at"])
        return at if at.tzinfo else at.replace(tzinfo=UTC)
    return None


def start_over(store: Store, files: Iterable[Path]) -> None:
    """Have these files read from their start, by this run or by those that go on from it."""
    sweep = {"sweep": os.urandom(6).hex()}
    for file in files:
        store.update(_stop_of(file), lambda _: sweep)


class Place:
    """Our place in one file: the reader's marks, and the exchanges that were handled beyond them."""

    def __init__(self, store: Store, file: Path) -> None:
        self._store, self._key = store, _stop_of(file)
        self._stop = _read(store, self._key)
        self.sweep: str | None = self._stop.get("sweep")
        """Set while a reading from the start is under way. Only the marks that it has made hold then."""
        self._handled = set(self._stop.get("handled", ()))
        self._since_mark: list[str] = []

    def mark(self, key: str) -> Json | None:
        stored = _read(self._store, _mark_of(key))
        return stored.get("mark") if self.sweep in (None, stored.get("sweep")) else None

    def reached(self, point: Checkpoint) -> None:
        with suppress(RecordError):
            self._store.update(_mark_of(point.key), lambda _: {"mark": point.mark, "sweep": self.sweep})
        if point.is_position:
            self._since_mark.clear()

    def was_handled(self, id_: str) -> bool:
        return id_ in self._handled

    def passed(self, id_: str) -> None:
        self._since_mark.append(id_)

    def stop(self) -> None:
        """The run ends within the file, maybe far from a mark: a JSON document has one only at its end."""
        self._store.update(self._key, lambda _: {"sweep": self.sweep, "handled": self._since_mark})

    def finish(self) -> None:
        if self._stop:
            self._store.update(self._key, lambda stored: None if stored == self._stop else stored)


def _mark_of(key: str) -> str:
    return _MARKS + digest(key, length=24)


def _stop_of(file: Path) -> str:
    return _STOPS + digest(os.path.realpath(file), length=24)


def _read(store: Store, key: str) -> Json:
    with suppress(RecordError):
        return store.get(key) or {}
    return {}
