"""What every store offers: string keys, JSON values, and one atomic update at a time."""

from collections.abc import Callable, Iterator
from typing import Protocol

from acc_guard._records.codec import Json

Update = Callable[[Json | None], Json | None]
"""From the stored value to the new one; None stands for no record. It must be pure: it may run again."""


class Store(Protocol):
    """Each method raises StoreError when the store cannot be used."""

    @property
    def unreadable(self) -> bool:
        """For a store that hides its faults: whether reads have just come back incomplete."""

    def get(self, key: str) -> Json | None: ...

    def update(self, key: str, change: Update) -> Json | None: ...

    def scan(self, prefix: str) -> Iterator[tuple[str, Json]]:
        """The records whose key starts with ``prefix``, in key order."""

    def close(self) -> None: ...
