"""What every store offers: string keys, JSON values, and one atomic update at a time."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, Protocol

from acc_guard._records.codec import Json

FILES = ("records", "episodes")

Update = Callable[[Json | None], Json | None]
"""From the stored value to the new one; None stands for no record. It must be pure: it may run again."""


class Changes(NamedTuple):
    cursor: str
    """Where to go on from."""
    keys: tuple[str, ...] | None
    """Those written or deleted, and perhaps others. None when that is not known, and all must be read again."""


class Store(Protocol):
    """Each method raises StoreError when the store cannot be used."""

    @property
    def unreadable(self) -> bool:
        """For a store that hides its faults: whether reads have just come back incomplete."""

    @property
    def unsaved(self) -> bool:
        """For such a store: whether some updates are only in this process's memory."""

    def get(self, key: str) -> Json | None: ...

    def update(self, key: str, change: Update) -> Json | None: ...

    def update_all(self, changes: Mapping[str, Update]) -> None:
        """Several in one transaction."""

    def scan(self, prefix: str) -> Iterator[tuple[str, Json]]:
        """The records whose key starts with ``prefix``, in key order."""

    def changes(self, cursor: str) -> Changes:
        """What any writer has changed since ``cursor``. One that is empty, too old or another store's gives None."""

    def close(self) -> None: ...
