"""Reads and appends to two logs: ``memory/self-heal.md`` and ``memory/brain-events.jsonl``.

Agents and other skills write to both as well. Each entry of ours names its episode, so that it is written once, and can
be taken out again when the episode is forgotten. ``write_backs`` reads the first log.
"""

import heapq
import json
import re
from collections import Counter
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import BinaryIO

from acc_guard._dates import time_in
from acc_guard._failures import escape
from acc_guard._failures.redact import printable, redact
from acc_guard._memory import tables, tombstones
from acc_guard._memory.imports import NO_TIME, ImportBatch, OwnRecord, Skip, Stamp, next_stamp
from acc_guard._memory.repository import Repository
from acc_guard._records.codec import OWNER, Json, digest, to_json
from acc_guard._records.episode import REFUSED_CALL, REPAIRED, WOULD_ACT, Attempt, Episode, episode_id
from acc_guard._records.errors import InputError
from acc_guard._text import encoding_of
from acc_guard._workspace import values
from acc_guard._workspace.markdown import EPISODE_MARK, id_of, mark_of
from acc_guard._workspace.writing import Backups, Edit, Lines, Written, append_lines, edit_file

# The self-heal log has one entry for each healing cycle.

SELF_HEAL_LOG = "memory/self-heal.md"
KEPT = 1000
NOTED = tables.LOCAL + "self-heal/"
"""The prefix of the keys that hold, for each agent, the ids of the cycles that have been written."""
_MAX_TEXT, _MAX_TITLE = 300, 100
_HEADING = "## Self-heal: "
_FIELD = re.compile(r"- (?:Signature|Class|Attempt\d+|Final|Artifact/Evidence|Reusable rule):")


def write_cycles(workspace: Path, repository: Repository, agent: str | None, backups: Backups) -> Written:
    """Add the new healing cycles of one agent, or with None of all, to the self-heal log.

    The file's marks cover a crash before the store has noted them, and a new store. The store's note covers entries
    that a person has deleted. Only the newest thousand count, so one that was dropped never returns.
    """
    key = NOTED + digest(agent)
    stored = (repository.records.get(key) or {}).get("ids")
    noted = {id_ for id_ in stored if isinstance(id_, str)} if isinstance(stored, list) else set()
    healing = repository.episodes.where(lambda data: data.get("kind", "healing") == "healing")
    cycles = (e for e in healing if not e.source and agent in (None, e.agent))
    latest = {id_of(episode): episode for episode in heapq.nlargest(KEPT, cycles, key=id_of)}

    def change(data: bytes) -> Edit:
        lines = Lines.of(data)
        present = {mark[1] for line in lines.text if (mark := EPISODE_MARK.search(line))}
        kept = set(heapq.nlargest(KEPT, {*present, *latest}))
        new = [_entry(latest[id_]) for id_ in sorted(latest.keys() & kept - present - noted)]
        return Edit(lines.without(_lines_to_drop(lines.text, kept)).appended("\n".join(new)) if new else data)

    written = edit_file(workspace / SELF_HEAL_LOG, change, backups, appendable=True)
    if not latest.keys() <= noted:
        repository.records.update(key, lambda _: {"ids": sorted(latest)})
    if written.changed and len(latest) == KEPT and noted.isdisjoint(latest):
        return replace(written, notes=(*written.notes, f"It keeps the latest {KEPT:,} cycles; `export` has all."))
    return written


def _our_entries(text: list[str]) -> Iterator[tuple[str, list[int]]]:
    """Yield the episode's id of each entry of ours, with the indexes of those of its lines that we wrote."""
    ours: list[int] = []
    for index, line in enumerate(text):
        if line.startswith(_HEADING):
            ours = [index]
        elif ours and _FIELD.match(line):
            ours.append(index)
        elif ours and (mark := EPISODE_MARK.fullmatch(line.strip())):
            has_gap = index + 1 < len(text) and not text[index + 1].strip()
            yield mark[1], [*ours, *range(index, index + 1 + has_gap)]
            ours = []


def _lines_to_drop(text: list[str], kept: Container[str]) -> set[int]:
    """Return the lines of our entries that are not kept. An entry to which a person has added a line stays."""
    dropped: set[int] = set()
    for id_, ours in _our_entries(text):
        whole = range(ours[0], ours[-1] + 1)
        if id_ not in kept and not any(text[index].strip() for index in set(whole).difference(ours)):
            dropped.update(whole)
    return dropped


def _entry(episode: Episode) -> str:
    title = ": ".join(filter(None, (episode.objective, episode.tool)))
    lines = [
        f"{_HEADING}{episode.at.astimezone():%Y-%m-%d %H:%M} {_text(title, _MAX_TITLE)}",
        f"- Signature: {_text(episode.signature)}",
        f"- Class: {episode.category.value}",
        *(f"- Attempt{number}: {_attempt(attempt)}" for number, attempt in enumerate(episode.attempts, 1)),
        f"- Final: {_text(episode.outcome)}",
        f"- Artifact/Evidence: {_text(episode.evidence)}",
        f"- Reusable rule: {_text(episode.rule)}",
        mark_of(episode),
    ]
    return "".join(f"{line.rstrip()}\n" for line in lines)


def _attempt(attempt: Attempt) -> str:
    # The last arrow parts the action from its result.
    result = "success" if attempt.ok else _text(attempt.error or "failed").replace("->", "-&gt;")
    return f"{_text(attempt.detail or attempt.action)} -> {result}"


def _text(text: str, limit: int = _MAX_TEXT) -> str:
    return escape.markdown(redact(text), limit)


# The event log has one line for each event.

EVENT_LOG = Path("memory", "brain-events.jsonl")
_EVENTS_SOURCE = "brain-events"
_TYPE = "acc"
_TAG = "acc_guard"
RESERVED = ("ts", "type", "event", _TAG)

_TAG_VALUE = r"([0-9a-f]+\.\d+)/([0-9A-Za-z-]{1,64})"
# The tag ends our lines, so one that a crash has cut short does not count as held.
_TAGGED = re.compile(rf'"{_TAG}": ?"{_TAG_VALUE}"\s*[,}}]')
_START = re.compile(r'\s*\{\s*"ts"\s*:')
_HEAD_LINES = 100


def recognises(text: str) -> bool:
    """Return whether one of the first lines is an event, which may be another skill's."""
    return any(map(_is_event, text.lstrip().split("\n", _HEAD_LINES)[:_HEAD_LINES]))


def read(text: str, name: str, batch: ImportBatch) -> None:
    lines, others = text.split("\n"), []
    seen = Counter[str]()
    events: dict[str, Episode] = {}
    for number, raw in enumerate(lines, 1):
        # Logs that were joined together have a byte-order mark at each seam.
        if not (line := raw.lstrip("\ufeff").strip()):
            continue
        try:
            fields = values.parse_object(line)
        except ValueError as error:
            if number == len(lines) and _is_cut(line, error):
                raise InputError(f"{name}: line {number}: the file is cut off; finish or remove this line") from None
            batch.skipped.append(Skip(f"line {number}", values.cause_of(error)))
            continue
        if str(fields.get("type")).strip().lower() != _TYPE:
            others.append(number)
        elif not isinstance(fields.get("event"), str) or not printable(fields["event"]):
            batch.skipped.append(Skip(f"line {number}", 'it has no "event" name'))
        else:
            event = _event(fields, seen, batch)
            if "ts" in event.data:
                batch.skipped.append(Skip(f"line {number}", "its ts is no time; it follows the one before"))
                event = replace(event, at=next((before.at for before in reversed(events.values())), NO_TIME))
            if events.setdefault(event.id, event) is not event:
                batch.skipped.append(Skip(f"line {number}", "a second copy of an event that acc-guard wrote"))
    batch.episodes.extend(events.values())
    if others:
        more = len(others) - 1
        place = f"line {others[0]}" + (f" and {more:,} more" if more else "")
        batch.skipped.append(Skip(place, "events of other skills" if more else "another skill's event"))


def append_events(workspace: Path, repository: Repository, agent: str | None = None) -> Written:
    """Append the events that the log lacks. The file itself says which it holds, so a crash can lose none."""
    path = workspace / EVENT_LOG
    logged = repository.episodes.where(
        lambda data: data.get("kind") == "event" and data.get("text") not in (WOULD_ACT, REPAIRED, REFUSED_CALL)
    )
    events = [e for e in logged if not e.source and agent in (None, e.agent)]

    def missing_lines(file: BinaryIO) -> str:
        held = _logged_ids(file)
        if not (new := [event for event in events if event.id not in held]):
            return ""
        stamp = next_stamp(repository.records)
        return "".join(f"{_line(event, stamp)}\n" for event in new)

    return Written(changed=bool(events) and append_lines(path, missing_lines))


def _logged_ids(file: BinaryIO) -> set[str]:
    """Return the ids of our events in the log. It is read line by line, since it only grows."""
    file.seek(0)
    encoding = encoding_of(file.read(4))
    file.seek(0)
    with open(file.fileno(), encoding=encoding, errors="replace", closefd=False) as lines:
        return {id_ for line in lines for _, id_ in _TAGGED.findall(line)}


def _is_event(line: str) -> bool:
    if not line.lstrip().startswith("{") or '"type"' not in line:
        return False
    try:
        fields = values.parse(line)
    except ValueError:
        return bool(_START.match(line))
    return fields.get("type") == _TYPE or all(key in fields for key in ("ts", "type", "event"))


def _line(event: Episode, stamp: Stamp) -> str:
    data = {key: value for key, value in event.data.items() if key not in RESERVED}
    head = {"ts": to_json(event.at), "type": _TYPE, "event": event.text}
    return values.to_text(head | data | {_TAG: f"{stamp}/{event.id}"})


def _is_cut(line: str, error: ValueError) -> bool:
    if not isinstance(error, json.JSONDecodeError) or not line.startswith("{"):
        return False
    return not line.endswith("}") or error.pos >= len(line) or error.msg.startswith("Unterminated")


def _event(fields: Json, seen: Counter[str], batch: ImportBatch) -> Episode:
    at = time_in(fields.get("ts"))
    data = {key: value for key, value in fields.items() if key not in RESERVED}
    if at is None and fields.get("ts") is not None:
        data["ts"] = fields["ts"]
    tag = re.fullmatch(_TAG_VALUE, str(fields.get(_TAG)))
    if tag and (stamp := Stamp.parse(tag[1])):
        id_ = tag[2]
        batch.copies[id_] = OwnRecord(stamp)
    else:
        content = digest(redact(json.dumps(fields, sort_keys=True, ensure_ascii=False)))
        seen[content] += 1
        id_ = batch.episode_id(at or batch.now, _EVENTS_SOURCE, content, seen[content])
    at, text = at or batch.now, printable(fields["event"])
    return Episode(id=id_, kind="event", at=at, agent=batch.agent, text=text, data=data, source=_EVENTS_SOURCE)


# Taking forgotten episodes out of both logs.

_MAX_BYTES = 1_000_000_000
"""This limit is high because the event log only grows."""
_SIGNATURE = re.compile(r"- Signature: (.*)")

_Found = Iterator[tuple[str, str, list[int]]]
"""Each entry of ours in a log: its episode's id, its pattern's signature, and the indexes of its lines."""


def removals(workspace: Path, repository: Repository, backups: Backups) -> Iterator[tuple[Path, Callable[[], Written]]]:
    """Yield each log that may hold forgotten episodes, with a function that removes them. Hold the workspace's lock."""
    records, episodes = repository.records, tombstones.record_key(OWNER, "episode", "")
    ids = {key.removeprefix(episodes) for key, _ in records.scan(episodes)}
    signatures = dict(records.scan(tombstones.SIGNATURES))

    def is_gone(id_: str, signature: str) -> bool:
        if id_ in ids:
            return True
        # Its episode was pruned before the pattern was forgotten. Ids begin with the time.
        pattern = signatures.get(tombstones.signature_key(signature))
        is_older = pattern is not None and id_ < episode_id(datetime.fromisoformat(pattern["at"]), "~")
        return is_older and repository.episodes.get(id_) is None

    def change(find: Callable[[list[str]], _Found], data: bytes) -> Edit:
        lines = Lines.of(data)
        gone = {index for id_, signature, places in find(lines.text) if is_gone(id_, signature) for index in places}
        return Edit(lines.without(gone).appended())

    for name, find in ((SELF_HEAL_LOG, _of_cycles), (EVENT_LOG, _of_events)):
        if (ids or signatures) and (path := workspace / name).is_file():
            yield path, partial(edit_file, path, partial(change, find), backups, appendable=True, limit=_MAX_BYTES)


def _of_cycles(text: list[str]) -> _Found:
    for id_, places in _our_entries(text):
        signature = next((found[1] for index in places if (found := _SIGNATURE.match(text[index]))), "")
        yield id_, signature.replace("\\", ""), places


def _of_events(text: list[str]) -> _Found:
    for index, line in enumerate(text):
        if tag := _TAGGED.search(line):
            signature = ""
            with suppress(ValueError):
                signature = str(values.parse_object(line).get("pattern"))
            yield tag[2], signature, [index]
