"""Defines the ledger's entries in a store, and the changes to them that make up one atomic step.

=====================  ====================================================================================
``write/ID``           A write's record. It expires, unless it is running or unknown and may be held.
``same/IDENTITY``      The id of the latest write with this identity, or made by this call in its conversation.
``open/CONVERSATION``  The ids of the conversation's writes that are running or have been held, with their ends.
``call/MARK``          The conversation of a call, for hosts that give it no name.
=====================  ====================================================================================
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from acc_guard import _clock
from acc_guard._healing.writes.subject import has_other_text, is_near_copy
from acc_guard._records.call import State, WriteRecord
from acc_guard._records.codec import digest
from acc_guard._records.errors import RecordError, StoreError
from acc_guard._store.writes import Transaction, WriteStore, parse_record

Change = Callable[[WriteRecord], object]

OPEN = "open/"
_LISTED_SECONDS = 86_400.0
"""How long a write stays listed after it was closed, at the least."""


class Entries:
    """Holds the ledger as one transaction sees it."""

    def __init__(self, file: Transaction) -> None:
        self._file = file
        self._now = _clock.current.now().timestamp()
        self.changed: list[WriteRecord] = []
        """The writes whose state this transaction has changed."""

    def get(self, id_: str) -> WriteRecord | None:
        return next(iter(self._records([id_])), None)

    def related(self, conversations: Sequence[str], identities: Sequence[str] = ()) -> list[WriteRecord]:
        """Return the latest writes with these identities, and those that the conversations list."""
        found = self._file.get_all([*(f"same/{key}" for key in identities), *(OPEN + key for key in conversations)])
        return self._records(id_ for ends in found for id_, until in (ends or {}).items() if until > self._now)

    def before(self, new: WriteRecord) -> list[WriteRecord]:
        """Return the earlier writes of which this one may be a repeat."""
        return [each for each in self.related(new.conversations, new.identities) if _concerns(each, new)]

    def conversation_of(self, marks: Sequence[str]) -> str | None:
        links = self._file.get_all([f"call/{mark}" for mark in reversed(marks)])
        return next((str(link["conversation"]) for link in links if link), None)

    def link(self, mark: str, conversation: str, until: float) -> None:
        self._file.put(f"call/{mark}", {"conversation": conversation}, until)

    def add(self, record: WriteRecord, mark: str = "") -> None:
        for identity in (*record.identities, *call_identities(record.conversations[:1], record.call)):
            self._file.put(f"same/{identity}", {record.id: record.until}, record.until)
        if mark:
            self.link(mark, record.conversation, record.until)
        self.save(record, was=None)

    def save(self, record: WriteRecord, *, was: State | None) -> None:
        expires = None if record.is_open and record.holds else max(record.until, self._now + _LISTED_SECONDS)
        self._file.put(f"write/{record.id}", record.to_json(), expires)
        for name in record.conversations:
            ends = {id_: until for id_, until in (self._file.get(OPEN + name) or {}).items() if until > self._now}
            ends.pop(record.id, None)
            if record.is_open or record.was_held:
                ends[record.id] = record.until
            self._file.put(OPEN + name, ends or None, max(ends.values(), default=None))
        if was != record.state:
            self.changed.append(record)

    def next_try(self, new: WriteRecord) -> WriteRecord:
        """Return the record to store. A write that is sent again keeps its id and its idempotency key."""
        tried = (
            each
            for each in self.before(new)
            if each.state in ("unknown", "rejected")
            and (are_same(each, new) or (each.state == "unknown" and not has_other_text(each, new)))
        )
        if (before := next(tried, None)) is None:
            return new
        if before.has_happened and before.released:
            # A person has asked for a second one, which its service would drop if it had the key of the first.
            self.close_as_done(before)
            return new
        # A service refuses a key that comes again with other arguments.
        token = before.token if before.arguments == new.arguments else new.token
        return replace(new, id=before.id, was_held=before.was_held, quoted_in=before.quoted_in, token=token)

    def close_as_done(self, first: WriteRecord) -> None:
        """Close a write that a look-up has shown, since a second one takes its place. It then holds nothing back."""
        first.state, first.was_held = "done", False
        self.save(first, was="unknown")

    def update(self, id_: str, change: Change) -> WriteRecord | None:
        if record := self.get(id_):
            was = record.state
            change(record)
            self.save(record, was=was)
        return record

    def end(self, ended: WriteRecord) -> None:
        """Store how a try has ended, unless a later try or somebody's finding has taken its place."""
        # To read both at once saves a trip to a server.
        self._file.get_all([f"write/{ended.id}", *(OPEN + name for name in ended.conversations)])
        if stored := self.get(ended.id):
            if stored.attempt == ended.attempt and (stored.is_open or ended.state == "done"):
                if stored.was_held:
                    # It has been taken for abandoned meanwhile, so a near copy may be waiting for it.
                    ended = replace(
                        ended, was_held=True, targets=stored.targets, amounts=stored.amounts, texts=stored.texts
                    )
                self.save(ended, was=stored.state)
        elif ended.state != "rejected":
            # The store has lost the claim, as a server does that comes back empty.
            for key in (f"same/{identity}" for identity in ended.identities):
                if not self._file.get(key):
                    self._file.put(key, {ended.id: ended.until}, ended.until)
            self.save(ended, was=None)

    def remove(self, ended: WriteRecord) -> None:
        """Remove a write, unless it has been tried again."""
        if (stored := self.get(ended.id)) and stored.attempt == ended.attempt:
            self._file.put(f"write/{ended.id}", None)

    def _records(self, ids: Iterable[str]) -> list[WriteRecord]:
        found = self._file.get_all([f"write/{id_}" for id_ in dict.fromkeys(ids)])
        return [WriteRecord.from_json(data) for data in found if data]


def every_write(store: WriteStore, on_damage: Callable[[StoreError], None]) -> Iterator[WriteRecord]:
    for key, text in store.scan("write/"):
        try:
            yield WriteRecord.from_json(parse_record(key, text) or {})
        except RecordError as error:
            on_damage(error)


def call_identities(conversations: Sequence[str], call: str) -> list[str]:
    return [digest("call", conversation, call, length=24) for conversation in conversations if call]


def are_same(one: WriteRecord, other: WriteRecord) -> bool:
    return not set(one.identities).isdisjoint(other.identities)


def _concerns(earlier: WriteRecord, new: WriteRecord) -> bool:
    """Return whether a new write may repeat an earlier one. Two keys name two writes, however alike the arguments."""
    if are_same(earlier, new):
        return True
    is_held = earlier.was_held or (earlier.state == "running" and earlier.holds)
    return is_held and not (earlier.keyed and new.keyed) and is_near_copy(earlier, new)
