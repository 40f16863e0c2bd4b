"""Gives a repository the files of this machine's copy, each tied to the replica that syncs it."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

from acc_guard._records.codec import Json
from acc_guard._records.errors import StoreError
from acc_guard._store.base import Update
from acc_guard._store.disk import DiskStore, Transaction, encode, parse
from acc_guard._store.shared import outbox
from acc_guard._store.shared.replica import Replica

T = TypeVar("T")

_COUNTED_BY_RECEIPTS = ("pattern", "turn")
"""Mining decides by these two whether a correction has been counted, so it must not read a cached one."""


class _CopyStore(DiskStore):
    def __init__(self, replica: Replica, name: str, timeout: float, on_damage: Callable[[StoreError], None]) -> None:
        super().__init__(replica.folder, name, timeout=timeout, on_damage=on_damage, set_up=outbox.set_up)
        self._replica, self._name = replica, name


class FollowedStore(_CopyStore):
    """Any use of this file starts the replica's thread, and a write wakes it."""

    def transact(self, work: Callable[[Transaction], T]) -> T:
        value = super().transact(work)
        self._replica.written()
        return value

    def close(self) -> None:
        self._replica.close()
        super().close()

    def _with_retries(self, work: Callable[[], T]) -> T:
        self._replica.follow()
        return super()._with_retries(work)


class DirectStore(_CopyStore):
    """Updates of this file are atomic on the server, so machines act like processes in one folder.

    It is for taking in files, since an outbox would add up what two machines have each counted from one file.
    """

    def get(self, key: str) -> Json | None:
        return self.update(key, lambda old: old) if _kind_in(key) in _COUNTED_BY_RECEIPTS else super().get(key)

    def update(self, key: str, change: Update) -> Json | None:
        if not _is_direct(key):
            return super().update(key, change)
        return parse(key, self._replica.write_through(self._name, {key: partial(_on_text, key, change)})[key])

    def update_all(self, changes: Mapping[str, Update]) -> None:
        if direct := {key: partial(_on_text, key, change) for key, change in changes.items() if _is_direct(key)}:
            self._replica.write_through(self._name, direct)
        if rest := {key: change for key, change in changes.items() if key not in direct}:
            super().update_all(rest)


def _kind_in(key: str) -> str:
    return key.split("/")[2 if key.startswith("scope/") else 0]


def _is_direct(key: str) -> bool:
    """Return whether a record is written through. History counts nothing and is large, so it goes in batches."""
    return outbox.is_shared(key) and _kind_in(key) not in ("episode", "delivery")


def _on_text(key: str, change: Update, text: str | None) -> str | None:
    return encode(key, change(parse(key, text)))
