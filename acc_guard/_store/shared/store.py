"""One file of a copy, as a repository uses it."""

from collections.abc import Iterator, Mapping

from acc_guard._records.codec import Json
from acc_guard._store.base import Changes, Store, Update
from acc_guard._store.shared.replica import Replica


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
