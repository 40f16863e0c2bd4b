"""One kind of record in a store."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Generic, TypeVar

from acc_guard._errors import RecordError, StoreError
from acc_guard._records.codec import Json, dump, load, load_to_change
from acc_guard._store.base import Store

R = TypeVar("R")


class Shelf(Generic[R]):
    """A damaged record is reported and passed over, so that it hides no other."""

    def __init__(self, kind: type[R], store: Store, on_damage: Callable[[StoreError], None]) -> None:
        self.store = store
        self._kind = kind
        self._on_damage = on_damage

    def get(self, key: str) -> R | None:
        try:
            return self._read(key, self.store.get(key))
        except RecordError as error:
            self._on_damage(error)
            return None

    def scan(self, prefix: str) -> Iterator[R]:
        for key, data in self.store.scan(prefix):
            if (record := self._read(key, data)) is not None:
                yield record

    def update(self, key: str, change: Callable[[R | None], R | None]) -> R | None:
        def on_json(data: Json | None) -> Json | None:
            record = change(None if data is None else load_to_change(self._kind, data))
            return None if record is None else dump(record)

        return self._read(key, self.store.update(key, on_json))

    def put(self, records: Mapping[str, R]) -> None:
        self.store.update_all({key: partial(self._instead, record) for key, record in records.items()})

    def delete(self, key: str) -> None:
        self.store.update(key, lambda _: None)

    def _instead(self, record: R, stored: Json | None) -> Json:
        if stored is not None:
            load_to_change(self._kind, stored)
        return dump(record)

    def _read(self, key: str, data: Json | None) -> R | None:
        try:
            return None if data is None else load(self._kind, data)
        except RecordError as error:
            self._on_damage(RecordError(f"{key}: {error}"))
            return None
