"""One kind of record in a store, and the filter that keeps one scope's records from another."""

from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Generic, Self, TypeVar

from acc_guard._errors import RecordError, StoreError
from acc_guard._patterns import keys
from acc_guard._records.codec import Json, dump, load, load_to_change
from acc_guard._records.scope import OWNER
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

    def scan_scopes(self, prefix: str) -> Iterator[R]:
        """Yield what lies under this plain prefix in every scope but the owner's."""
        for key, data in self.store.scan(keys.SCOPES):
            if keys.plain(key).startswith(prefix) and (record := self._read(key, data)) is not None:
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


class ScopedShelf(Generic[R]):
    """Records that have a ``scope``, as one scope may read and write them. All keys are plain ones.

    A view also reads those of the owner's records that are ``lent`` to it, and never changes them. The operator, whose
    scope is None, scans every scope. An id may occur in several, so a single key is the owner's to the operator:
    another scope's record is reached through ``within(record.scope)``.
    """

    def __init__(self, shelf: Shelf[R], scope: str | None, lent: Callable[[R], bool] | None = None) -> None:
        self.store = shelf.store
        self.scope = scope
        self._shelf = shelf
        self._lent = None if scope in (None, OWNER) else lent

    def within(self, scope: str) -> Self:
        """Return the shelf of that scope's own records."""
        view = copy(self)
        view.scope, view._lent = scope, None
        return view

    def key(self, key: str) -> str:
        return keys.within(self.scope, key)

    def get(self, key: str) -> R | None:
        own = self._shelf.get(self.key(key))
        if own is None and self._lent and (owners := self._shelf.get(key)) and self._lent(owners):
            return owners
        return own

    def scan(self, prefix: str) -> Iterator[R]:
        """Yield each scope's records in key order, one scope after another."""
        own = set()
        for record in self._shelf.scan(self.key(prefix)):
            if self._lent:
                own.add(_id(record))
            yield record
        yield from (record for record in self.of_others(prefix) if _id(record) not in own)

    def of_others(self, prefix: str) -> Iterator[R]:
        """Yield what it may read beside its own."""
        if self.scope is None:
            yield from self._shelf.scan_scopes(prefix)
        elif self._lent:
            yield from filter(self._lent, self._shelf.scan(prefix))

    def update(self, key: str, change: Callable[[R | None], R | None]) -> R | None:
        return self._shelf.update(self.key(key), lambda old: (new := change(old)) and self._owned(new))

    def put(self, records: Mapping[str, R]) -> None:
        self._shelf.put({self.key(key): self._owned(record) for key, record in records.items()})

    def delete(self, key: str) -> None:
        self._shelf.delete(self.key(key))

    def _owned(self, record: Any) -> Any:
        scope = self.scope or OWNER
        if record.scope not in (scope, OWNER):
            raise RecordError(f"{type(record).__name__.lower()} {record.id} belongs to another scope")
        return record if record.scope == scope else replace(record, scope=scope)


def _id(record: Any) -> str:
    return str(record.id)
