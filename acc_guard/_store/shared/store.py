"""One file of a copy, as a repository uses it."""

from collections.abc import Iterator, Mapping
from functools import partial

from acc_guard._records.codec import Json
from acc_guard._store import disk
from acc_guard._store.base import Changes, Store, Update
from acc_guard._store.shared import outbox
from acc_guard._store.shared.replica import Replica

_COUNTED_BY_RECEIPTS = ("pattern", "turn")
"""Mining decides by these two whether a correction has been counted, so it must not read a cached one."""


class FollowedStore:
    """Its use starts the replica's thread, and a write wakes it."""

    unreadable = unsaved = False

    def __init__(self, local: Store, replica: Replica) -> None:
        self._local, self._replica = local, replica

    def get(self, key: str) -> Json | None:
        self._replica.follow()
        return self._local.get(key)

    def update(self, key: str, change: Update) -> Json | None:
        self._replica.follow()
        value = self._local.update(key, change)
        self._replica.written()
        return value

    def update_all(self, changes: Mapping[str, Update]) -> None:
        self._replica.follow()
        self._local.update_all(changes)
        self._replica.written()

    def scan(self, prefix: str) -> Iterator[tuple[str, Json]]:
        self._replica.follow()
        return self._local.scan(prefix)

    def changes(self, cursor: str) -> Changes:
        self._replica.follow()
        return self._local.changes(cursor)

    def close(self) -> None:
        self._replica.close()
        self._local.close()


class DirectStore:
    """For taking in files. Each update is atomic on the server, so machines act like processes that share a folder.

    An outbox would add up what two machines have each counted from one file.
    """

    unreadable = unsaved = False

    def __init__(self, name: str, local: Store, replica: Replica) -> None:
        self._name, self._local, self._replica = name, local, replica
        self.scan, self.changes, self.close = local.scan, local.changes, local.close

    def get(self, key: str) -> Json | None:
        return self.update(key, lambda old: old) if _kind_in(key) in _COUNTED_BY_RECEIPTS else self._local.get(key)

    def update(self, key: str, change: Update) -> Json | None:
        if not _is_direct(key):
            return self._local.update(key, change)
        text = self._replica.write_through(self._name, {key: partial(_on_text, key, change)})[key]
        return None if text is None else disk.parse(key, text)

    def update_all(self, changes: Mapping[str, Update]) -> None:
        if direct := {key: partial(_on_text, key, change) for key, change in changes.items() if _is_direct(key)}:
            self._replica.write_through(self._name, direct)
        if rest := {key: change for key, change in changes.items() if key not in direct}:
            self._local.update_all(rest)


def _kind_in(key: str) -> str:
    return key.split("/")[2 if key.startswith("scope/") else 0]


def _is_direct(key: str) -> bool:
    """History counts nothing, and there is much of it, so it goes in batches."""
    return outbox.is_shared(key) and _kind_in(key) not in ("episode", "delivery")


def _on_text(key: str, change: Update, text: str | None) -> str | None:
    value = change(None if text is None else disk.parse(key, text))
    return None if value is None else disk.encode(key, value)
