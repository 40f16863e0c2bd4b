"""The lines of a user's own files that hold forgotten words. The files stay as they are, and the lines are not read."""

from collections.abc import Container, Iterable
from contextlib import closing
from pathlib import Path

from acc_guard._patterns import tombstones
from acc_guard._records.codec import Json, digest
from acc_guard._records.words import words_in
from acc_guard._store.base import FILES, Store
from acc_guard._store.disk import DiskStore


def bury(records: Store, name: str, lines: Iterable[str]) -> None:
    """``name`` is the file's within its workspace."""
    if texts := [_words(line) for line in lines]:
        records.update(_key(name), tombstones.burial(texts=texts, is_whole=False))


def of_file(records: Store, name: str) -> list[str]:
    """Return the digests of the file's forgotten lines."""
    return _digests(records.get(_key(name)))


class InStore:
    """The forgotten lines of all files, for a reader that has only the store's folder. Raises StoreError."""

    def __init__(self, store: Path, timeout: float) -> None:
        with closing(DiskStore(store, FILES[0], timeout=timeout, on_damage=lambda _: None)) as records:
            self._tombstones = dict(records.scan(tombstones.LINES))

    def of_file(self, name: str) -> list[str]:
        return _digests(self._tombstones.get(_key(name)) if self._tombstones else None)


def is_among(line: str, digests: Container[str]) -> bool:
    return digest(_words(line)) in digests


def blanked(text: str, digests: Container[str]) -> str:
    """Return the text with those lines empty, so that the others keep their numbers."""
    return "\n".join("" if is_among(line, digests) else line for line in text.split("\n")) if digests else text


def _key(name: str) -> str:
    return tombstones.LINES + digest(name, length=24)


def _digests(tombstone: Json | None) -> list[str]:
    return list((tombstone or {}).get("texts", ()))


def _words(line: str) -> str:
    return " ".join(words_in(line))
