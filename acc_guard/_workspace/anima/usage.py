"""Where Anima filed each fact and how often it was used, as traces."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from acc_guard._failures import inert
from acc_guard._failures.redact import printable, redact
from acc_guard._memory.rooms import INBOX, Rooms
from acc_guard._patterns.haul import Haul
from acc_guard._records.codec import Json
from acc_guard._records.episode import Episode
from acc_guard._records.fact import Fact
from acc_guard._records.trace import Trace
from acc_guard._workspace.anima.folders import Folder
from acc_guard._workspace.times import time_in

_INDEX, _CACHE = "palace/index.json", "decay/strength_cache.json"


def traces(files: Folder, records: Mapping[str, Episode | Fact], haul: Haul) -> list[Trace]:
    """``records`` are by Anima's ids. A trace has its item's time, so that whatever happens here later wins."""
    blanks = {record.id: Trace(id=record.id, agent=haul.agent, updated=record.at) for record in records.values()}
    found = dict(blanks)
    for place, their_id, room, entry in _entries(files):
        if not isinstance(their_id, str) or their_id not in records:
            files.skip(place, f"its fact {inert.quoted(redact(str(their_id)), 60)} is not there")
            continue
        trace = found[records[their_id].id]
        # What Anima left in the inbox is filed afresh.
        if room not in ("", INBOX):
            trace = replace(trace, room=room, filed_by="import")
        found[trace.id] = _used(trace, entry)
    for source in {source for fact in haul.facts for source in fact.sources} & {note.id for note in haul.episodes}:
        if source in found:
            found[source] = replace(found[source], distilled=True)
    _mention_own_rooms(files)
    return [trace for trace in found.values() if trace != blanks[trace.id]]


def _entries(files: Folder) -> Iterator[tuple[str, object, str, Json]]:
    """Each with its place, its fact's id and its room."""
    for name in files.names("palace/rooms/", ".json"):
        room = printable(PurePosixPath(name).stem)
        for number, item in enumerate(_part(files, name, "items", list), 1):
            entry = item if isinstance(item, dict) else {}
            yield f"{name}: item {number}", entry.get("fact_id"), room, entry
    for their_id, entry in dict(_part(files, _CACHE, "entries", dict)).items():
        yield _CACHE, their_id, "", entry if isinstance(entry, dict) else {}


def _part(files: Folder, name: str, key: str, kind: type) -> Any:
    if (document := files.document(name)) is None:
        return kind()
    if not isinstance(part := document.get(key), kind):
        files.skip(name, f'has no "{key}" that can be read')
        return kind()
    return part


def _used(trace: Trace, entry: Json) -> Trace:
    count = entry.get("access_count", entry.get("review_count"))
    # Filing sets "last_accessed" too, and that is no access.
    if not isinstance(count, int | float) or count < 1:
        return trace
    last = max(filter(None, (trace.accessed_at, time_in(entry.get("last_accessed")))), default=None)
    return replace(trace, accesses=max(trace.accesses, int(count)), accessed_at=last)


def _mention_own_rooms(files: Folder) -> None:
    rooms: Any = files.document(_INDEX)
    for key in ("palace", "floors", "main", "rooms"):
        rooms = rooms.get(key) if isinstance(rooms, dict) else None
    for name in sorted(rooms.keys() - Rooms({}).names) if isinstance(rooms, dict) else ():
        room = inert.quoted(redact(name), 60)
        files.skip(_INDEX, f"the keywords of the room {room}; its items keep it, and [rooms] takes the keywords")
