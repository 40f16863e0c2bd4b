"""Telling the files that this store wrote from all others, so that a stale one brings nothing back."""

import os
from typing import NamedTuple

from acc_guard._patterns import keys
from acc_guard._records.codec import Json
from acc_guard._store.base import Store

_KEY = keys.LOCAL + "author"


class Stamp(NamedTuple):
    store: str
    serial: int
    """Rises with each write: a store that was restored from a backup has not written the later files."""

    def __str__(self) -> str:
        return f"{self.store}.{self.serial}"

    @classmethod
    def parse(cls, text: object) -> "Stamp | None":
        store, _, serial = text.partition(".") if isinstance(text, str) else ("", "", "")
        return cls(store, int(serial)) if store and serial.isdecimal() and len(serial) < 16 else None

    def is_from(self, latest: "Stamp | None") -> bool:
        """Whether the store that is now at ``latest`` gave it out."""
        return latest is not None and self.store == latest.store and self.serial <= latest.serial


def latest_stamp(records: Store) -> Stamp | None:
    return _stamp_in(records.get(_KEY))


def next_stamp(records: Store) -> Stamp:
    first = Stamp(os.urandom(6).hex(), 0)

    def advance(stored: Json | None) -> Json:
        store, serial = _stamp_in(stored) or first
        return {"stamp": str(Stamp(store, serial + 1))}

    return _stamp_in(records.update(_KEY, advance)) or first


def _stamp_in(stored: Json | None) -> Stamp | None:
    return Stamp.parse((stored or {}).get("stamp"))
