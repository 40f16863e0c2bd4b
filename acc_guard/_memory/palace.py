"""Filing. The palace is the agent; it has two floors, the same rooms on each, and locations that hold the items."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from acc_guard._config.settings import Settings
from acc_guard._errors import RecordError
from acc_guard._memory.bank import Bank
from acc_guard._memory.items import Item
from acc_guard._memory.rooms import INBOX, TECHNICAL, Rooms
from acc_guard._records.fact import Fact
from acc_guard._records.trace import Trace, is_archived

FLOORS = ("episodes", "knowledge")
# They say how an item came in, and nothing of its subject.
_STOCK_TAGS = """
    auto-sync openclaw-memory distilled imported import auto auto-imported memory daily daily-memory daily-log note
    notes episodic semantic learnings long-term long-term-memory anima openclaw general misc other redacted
"""
_STOCK = frozenset(_STOCK_TAGS.split())
_SHOWN_KEYWORDS = 12
_MAX_ASKED = 4000
_QUESTION = (
    "Which one of the rooms does the memory belong in? Each room is given with typical words. "
    f'Reply with one JSON object whose key "room_name" holds that room\'s name, or {INBOX} if none fits.'
)


class Place(NamedTuple):
    room: str
    location: str
    filed_by: str


def room_of(text: str, settings: Settings) -> str:
    return Rooms(settings.rooms).match(text)[0]


def floor_of(item: Item) -> str:
    return FLOORS[isinstance(item.record, Fact)]


def subjects(item: Item) -> list[str]:
    """Its tags, without the stock ones."""
    tags = (tag.strip().lstrip("#").casefold() for tag in item.tags)
    return list(dict.fromkeys(tag for tag in tags if tag and tag.replace("_", "-") not in _STOCK))


def place_of(item: Item, trace: Trace | None, rooms: Rooms) -> Place:
    """Where an item belongs under today's rooms, whether or not that has been stored yet."""
    tags = subjects(item)
    room, keyword = rooms.match("\n".join([item.text, *tags]))
    if _is_from_failures(item) and TECHNICAL in rooms.keywords:
        room, keyword = TECHNICAL, keyword if room == TECHNICAL else ""
    chosen, by = (trace.room, trace.filed_by) if trace and _stands(trace, room, rooms) else (room, "keywords")
    tool, topic = (None, item.record.topic) if isinstance(item.record, Fact) else (item.record.tool, None)
    return Place(chosen, tool or next(iter(tags), "") or (chosen == room and keyword) or topic or item.kind, by)


def survey(bank: Bank, only: Iterable[str] | None = None) -> Iterator[tuple[Item, Trace | None, Place]]:
    rooms = Rooms(bank.settings.rooms)
    items = bank.items() if only is None else filter(None, map(bank.item, dict.fromkeys(only)))
    trace_of = bank.traces().get if only is None else bank.trace
    for item in items:
        trace = trace_of(item.id)
        yield item, trace, place_of(item, trace, rooms)


def file(bank: Bank, only: Iterable[str] | None = None) -> int:
    """Store each item's place, and say how many have a new room. ``only`` is for ``add``, and so asks no model."""
    rooms, moved = Rooms(bank.settings.rooms), set()
    has_model = only is None and bool(rooms.keywords) and bool(bank.models.of("filing"))
    open_to_model: list[tuple[Item, str]] = []
    for item, trace, place in survey(bank, only):
        if trace is None or place != (trace.room, trace.location, trace.filed_by):
            stored = _store(bank, item, rooms)
            if stored and stored.room != (trace.room if trace else ""):
                moved.add(item.id)
        is_settled = place.filed_by != "keywords" or (place.room == TECHNICAL and _is_from_failures(item))
        if has_model and not is_settled and not is_archived(trace):
            open_to_model.append((item, place.room))
    open_to_model.sort(key=lambda each: (each[1] == INBOX, each[0].at), reverse=True)
    for item, room in open_to_model[: bank.grant("filing", len(open_to_model))]:
        if answer := _ask(bank, item, rooms):
            # A model that finds no room takes nothing away from the keywords.
            stored = _store(bank, item, rooms, room if answer == INBOX else answer, "model")
            if stored and stored.room != room:
                moved.add(item.id)
    return len(moved)


def move(bank: Bank, item: Item, room: str) -> Trace | None:
    """A person's choice, which no filing undoes."""
    rooms = Rooms(bank.settings.rooms)
    return bank.change_trace(item.id, lambda old: _placed(item, replace(old, room=room, filed_by="person"), rooms))


def _is_from_failures(item: Item) -> bool:
    return item.kind == "healing" or (isinstance(item.record, Fact) and item.record.pattern is not None)


def _stands(trace: Trace, by_keywords: str, rooms: Rooms) -> bool:
    if not trace.room or trace.filed_by in ("", "keywords"):
        return False
    return trace.filed_by != "model" or trace.room in rooms.keywords or trace.room == by_keywords


def _placed(item: Item, trace: Trace, rooms: Rooms) -> Trace:
    return replace(trace, **place_of(item, trace, rooms)._asdict())


def _store(bank: Bank, item: Item, rooms: Rooms, room: str = "", by: str = "keywords") -> Trace | None:
    def change(old: Trace) -> Trace:
        # Decided on the stored trace, since a person may have moved the item meanwhile.
        is_open = room and old.filed_by in ("", "keywords")
        return _placed(item, replace(old, room=room, filed_by=by) if is_open else old, rooms)

    with suppress(RecordError):  # A damaged trace was reported when it was read, and must not stop the rest.
        return bank.change_trace(item.id, change)
    return None


def _ask(bank: Bank, item: Item, rooms: Rooms) -> str | None:
    listed = json.dumps({name: words[:_SHOWN_KEYWORDS] for name, words in rooms.keywords.items()}, ensure_ascii=False)
    texts = {"Rooms": listed, "Memory": item.text[:_MAX_ASKED]}
    reply = bank.models.of("filing").ask(_QUESTION, "filing-reply", texts)
    return rooms.named(reply["room_name"]) if reply else None
