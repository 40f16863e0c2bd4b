"""Imports an agent's folder as Anima left it: its notes, facts, rooms, uses and EXP.

A broken file is reported as skipped, and stops no other.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import reduce
from pathlib import Path, PurePosixPath
from typing import Any

from acc_guard._config.places import as_path
from acc_guard._dates import stated as stated_date
from acc_guard._dates import time_in
from acc_guard._failures import escape
from acc_guard._failures.redact import printable, redact
from acc_guard._memory.earning import from_anima
from acc_guard._memory.imports import ImportBatch, Skip
from acc_guard._memory.notes import GRADES, without_secrets
from acc_guard._memory.palace import INBOX, Rooms
from acc_guard._records.codec import Json
from acc_guard._records.episode import UNDATED, Episode, Fact, Trace, fact_id
from acc_guard._records.errors import InputError
from acc_guard._text import decode_prose
from acc_guard._workspace import values
from acc_guard._workspace.markdown import front_matter, listed
from acc_guard._workspace.writing import read_bytes

# A fact's file, in either of Anima's formats: with front matter, or with its write tool's Chinese headings.

_TOOL_TITLE = re.compile(r"# \w+ Fact[ \t]*\n")
_TOOL_FIELD = re.compile(r"^(?:- |\*\*)(日期|创建时间|质量等级)[:：](?:\*\*)?(.*)", re.MULTILINE)
_STAMP = re.compile(r"(?<!\d)(\d{4})(\d\d)(\d\d)_?(\d\d)(\d\d)(\d\d)")


def _parse_fact(text: str) -> tuple[str, dict[str, str]]:
    """Return a fact's text and its fields. Raises ValueError for a file that is damaged."""
    if "\0" in text:
        raise ValueError("holds NUL bytes, so it is damaged")
    fields, text = front_matter(text.lstrip())
    if re.match(r"---[ \t]*\n\w+:", text):
        raise ValueError("its front matter does not end, so the file seems to be cut off")
    if not (_TOOL_TITLE.match(text) and "\n## 内容" in text):
        return text, fields
    # The last headings are the tool's, since the content may have the same.
    head, _, rest = text.partition("\n## 内容")
    rest, metadata = _before_last(rest, "元数据")
    body, tags = _before_last(rest, "标签")
    said = dict(_TOOL_FIELD.findall(f"{head}\n{metadata}"))
    at = said.get("创建时间") or said.get("日期", "")
    return body, {"created_at": at, "quality": said.get("质量等级", ""), "tags": "" if tags == "无" else tags}


def _created(field: object, id_: str) -> datetime | None:
    """Return the time in a field or else in an id. Raises ValueError if there is only one that cannot be read."""
    stamp = _STAMP.search(id_)
    at = time_in(field) or (time_in("{}-{}-{}T{}:{}:{}".format(*stamp.groups())) if stamp else None)
    if field and not at:
        raise ValueError(stated_date(str(field)).doubt)
    return at


def _before_last(text: str, heading: str) -> tuple[str, str]:
    before, found, after = text.rpartition(f"\n## {heading}")
    return (before.rstrip().removesuffix("\n---"), after.strip()) if found else (text, "")


# Finding the agent's folder.

_BASE_VARIABLE = "ANIMA_FACTS_BASE"
_OF_AN_AGENT = ("facts/episodic", "facts/semantic", "exp_history.jsonl", "palace/index.json", "pyramid/rules.jsonl")
_OF_A_WORKSPACE = ("MEMORY.md", "memory", ".learnings", "AGENTS.md")
_LISTED = 20


def is_anima(folder: Path) -> bool:
    """Return whether this is an agent's folder or a facts base. A workspace that holds one is still a workspace."""
    return _has(folder, _OF_AN_AGENT) or (not _has(folder, _OF_A_WORKSPACE) and bool(_agents_in(folder)))


def folders_in_base(agent: str) -> list[Path]:
    """Return the agent's folder under ANIMA_FACTS_BASE, if that is set. Raises InputError if it has none."""
    given = os.environ.get(_BASE_VARIABLE, "").strip().strip("\"'")
    try:
        return [own_folder(as_path(_BASE_VARIABLE, given), agent)] if given else []
    except InputError as error:
        raise InputError(f"{_BASE_VARIABLE}: {error}") from None


def own_folder(folder: Path, agent: str) -> Path:
    if _has(folder, _OF_AN_AGENT):
        return folder
    if not (agents := _agents_in(folder)):
        raise InputError(f"{folder}: holds no folder of an Anima agent")
    alike = [path for path in agents if path.name.casefold() == agent.casefold()]
    if len(matches := [path for path in alike if path.name == agent] or alike) == 1:
        return matches[0]
    names = ", ".join(escape.line(path.name) for path in agents[:_LISTED]) + ", ..." * (len(agents) > _LISTED)
    raise InputError(
        f"{folder}: has no folder for the agent {escape.quoted(agent)}, only for {names}; "
        "choose one with --agent, or give its folder"
    )


def _has(folder: Path, names: tuple[str, ...]) -> bool:
    return any(os.path.exists(folder / name) for name in names)  # noqa: PTH110  # Path's raises where we may not search.


def _agents_in(base: Path) -> list[Path]:
    try:
        return [child for child in sorted(base.iterdir()) if _has(child, _OF_AN_AGENT)]
    except OSError:
        return []


# Turning the folder into records.

MAX_BYTES = 100_000_000
_FOLDERS = ("facts", "facts/episodic", "facts/semantic", "palace", "palace/rooms", "pyramid", "decay")
"""Only these and the facts' subfolders are entered, since the folder may double as a workspace with whole projects."""
_INDEX, _CACHE = "palace/index.json", "decay/strength_cache.json"
_COMPUTED = ("daily_exp.json", "daily_quests", "cognitive_profile.json")
_PYRAMID = {"instances": "fact", "rules": "draft_rule", "patterns": "theme", "ontology": "ontology"}
# Anima distils a topic again for each new instance, and only the number in this line differs.
_INSTANCE_COUNT = re.compile(r"\A\[\w+\] 从 \d+ 条 \w+ 中提炼：\s*")


def read(folder: Path, batch: ImportBatch) -> None:
    """Read the agent's folder into the batch. Raises InputError for a facts base that has none for this agent."""
    reader = _Reader(own_folder(folder, batch.agent), batch)
    reader.read_facts("facts/episodic/", "note")
    reader.read_facts("facts/semantic/", "fact")
    for stem, level in _PYRAMID.items():
        reader.read_level(f"pyramid/{stem}.jsonl", level)
    reader.add_records()
    reader.add_traces()
    from_anima([row for _, row in reader.rows("exp_history.jsonl")], batch)
    for name in reader.unread:
        reader.skip(name, "computed here from the facts and the EXP" if name in _COMPUTED else "not imported")


class _Reader:
    """Reads an agent's folder. Files are named by their path within it, with forward slashes."""

    def __init__(self, root: Path, batch: ImportBatch) -> None:
        self._root, self._batch = root, batch
        self.unread = dict.fromkeys(self._walk())
        self._records: dict[tuple[str, str], Episode | Fact] = {}
        """One record for each kind and text, however often Anima stored it."""
        self._ids: dict[str, str] = {}
        """Our id for each of Anima's."""
        self._cited: dict[str, dict[str, str]] = {}
        """Anima's ids of a record's sources, each with the place that cites it."""

    def skip(self, place: str, reason: str) -> None:
        self._batch.skipped.append(Skip(place, reason))

    def read_facts(self, folder: str, kind: str) -> None:
        for name in self._names(folder, ".md"):
            with self._skipping(name):
                text, fields = _parse_fact(self._text(name))
                grade = fields.get("quality", "").strip("\"' ").upper()
                tags = tuple(printable(redact(tag)) for tag in listed(fields.get("tags", "")))
                given = {"grade": grade if grade in GRADES else "", "tags": tags, "source": f"anima:{name}"}
                id_ = self._add(PurePosixPath(name).stem, kind, text, fields.get("created_at"), given)
                self._cited[id_] |= dict.fromkeys(listed(fields.get("source_facts", "")), name)

    def read_level(self, name: str, level: str) -> None:
        for place, row in self.rows(name):
            content, topic = (row[key] if isinstance(row.get(key), str) else "" for key in ("content", "topic"))
            with self._skipping(place):
                text, given = (
                    _INSTANCE_COUNT.sub("", content),
                    {"topic": without_secrets(topic), "source": f"anima:{name}"},
                )
                id_ = self._add(str(row.get("id") or place), level, text, row.get("created_at"), given)
                if isinstance(sources := row.get("source_ids"), list):
                    self._cited[id_] |= dict.fromkeys(map(str, sources), place)

    def _add(self, their_id: str, kind: str, text: str, created: object, given: Json) -> str:
        """Add a record or join it to its twin, and return our id. Raises ValueError if there is none to add."""
        if not (text := without_secrets(text)):
            raise ValueError("holds no text")
        stated, agent = _created(created, their_id), self._batch.agent
        at = stated or self._batch.now
        given |= {"at": at, "agent": agent, "text": text, "data": {} if stated else {UNDATED: True}}
        new: Episode | Fact
        if kind == "note":
            new = Episode(id=self._batch.episode_id(at, "anima", agent, text), kind=kind, **given)
        else:
            new = Fact(id=fact_id(agent, "anima", kind, text), level=kind, updated=at, **given)
        old = self._records.get((kind, text))
        record = self._records[kind, text] = _joined(old, new) if old else new
        self._ids[their_id] = record.id
        self._cited.setdefault(record.id, {})
        return record.id

    def add_records(self) -> None:
        for record in self._records.values():
            if isinstance(record, Episode):
                self._batch.episodes.append(record)
            else:
                ids = dict.fromkeys(self._our_id(*cited) for cited in self._cited[record.id].items())
                sources = tuple(id_ for id_ in ids if id_ and id_ != record.id)
                self._batch.facts.append(replace(record, sources=sources))

    def add_traces(self) -> None:
        """Add where each item was filed, and its uses. A trace has its item's time, so that later changes here win."""
        batch = self._batch
        blanks = {each.id: Trace(id=each.id, agent=batch.agent, updated=each.at) for each in self._records.values()}
        found = dict(blanks)
        for place, room, entry in self._entries():
            if not (id_ := self._our_id(str(entry.get("fact_id")), place)):
                continue
            # What Anima left in the inbox is filed afresh.
            trace = found[id_] if room == INBOX else replace(found[id_], room=room, filed_by="import")
            found[id_] = _with_accesses(trace, entry)
        for id_ in {source for fact in batch.facts for source in fact.sources} & {note.id for note in batch.episodes}:
            found[id_] = replace(found[id_], distilled=True)
        batch.traces += (trace for trace in found.values() if trace != blanks[trace.id])
        rooms = self._part(_INDEX, dict, "palace", "floors", "main", "rooms")
        for name in sorted(rooms.keys() - Rooms({}).names):
            room = escape.quoted(redact(name), 60)
            self.skip(_INDEX, f"the keywords of the room {room}; its items keep it, and [rooms] takes the keywords")

    def _entries(self) -> Iterator[tuple[str, str, Json]]:
        """Yield each entry of the rooms and the strength cache, after its place and its room."""
        for name in self._names("palace/rooms/", ".json"):
            for number, item in enumerate(self._part(name, list, "items"), 1):
                yield (
                    f"{name}: item {number}",
                    printable(PurePosixPath(name).stem),
                    item if isinstance(item, dict) else {},
                )
        cache = self._part(_CACHE, dict, "entries")
        yield from ((_CACHE, INBOX, values.object_in(cache, id_) | {"fact_id": id_}) for id_ in cache)

    def _our_id(self, their_id: str, place: str) -> str | None:
        if their_id not in self._ids:
            self.skip(place, f"the fact {escape.quoted(without_secrets(their_id), 60)} is not there")
        return self._ids.get(their_id)

    def rows(self, name: str) -> Iterator[tuple[str, Json]]:
        """Yield the place and the object of each line of a JSON Lines file."""
        lines = []
        with self._skipping(name):
            lines = self._text(name).split("\n") if name in self.unread else []
        for number, line in enumerate(lines, 1):
            with self._skipping(place := f"{name}: line {number}"):
                yield from [(place, values.parse_object(line.lstrip("\ufeff")))] if line.strip() else []

    def _part(self, name: str, kind: type, *keys: str) -> Any:
        """Return what a JSON file has under these keys, or an empty one of that kind."""
        if name in self.unread:
            with self._skipping(name):
                parent = reduce(values.object_in, keys[:-1], values.parse_object(self._text(name)))
                if isinstance(part := parent.get(keys[-1]), kind):
                    return part
                raise ValueError(f'has no "{keys[-1]}" that can be read')
        return kind()

    def _names(self, folder: str, suffix: str) -> list[str]:
        return [name for name in self.unread if name.startswith(folder) and name.lower().endswith(suffix)]

    def _text(self, name: str) -> str:
        del self.unread[name]
        return decode_prose(read_bytes(self._root / name, MAX_BYTES))

    @contextmanager
    def _skipping(self, place: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, InputError) as error:
            cause = getattr(error, "strerror", None) or values.cause_of(error)
            self.skip(place, cause.removeprefix(f"{self._root / place}: "))

    def _walk(self) -> Iterator[str]:
        def refused(error: OSError) -> None:
            if Path(error.filename) == self._root:
                raise InputError(f"{self._root}: {error.strerror}")
            self.skip(Path(error.filename).relative_to(self._root).as_posix(), str(error.strerror))

        for folder, folders, files in os.walk(self._root, onerror=refused, followlinks=True):
            within = Path(folder).relative_to(self._root)
            names = sorted(name for name in folders + files if not name.startswith("."))
            folders[:] = [name for name in names if name in folders and self._is_entered(within / name)]
            yield from ((within / name).as_posix() for name in names if name not in folders)

    def _is_entered(self, folder: Path) -> bool:
        # A link among the facts may lead back up.
        is_of_facts = folder.parts[0] == "facts" and not (self._root / folder).is_symlink()
        return is_of_facts or folder.as_posix() in _FOLDERS


def _joined(old: Episode | Fact, new: Episode | Fact) -> Episode | Fact:
    old = replace(old, tags=tuple(dict.fromkeys(old.tags + new.tags)), grade=old.grade or new.grade)
    if isinstance(old, Episode):
        return replace(old, repeats=old.repeats + 1)
    latest = max(old, new, key=lambda fact: (UNDATED not in fact.data, fact.at))
    return replace(old, at=latest.at, updated=latest.at, topic=old.topic or getattr(new, "topic", ""), data=latest.data)


def _with_accesses(trace: Trace, entry: Json) -> Trace:
    count = entry.get("access_count", entry.get("review_count"))
    # Filing sets "last_accessed" too, and that is no access.
    if not isinstance(count, int | float) or count < 1:
        return trace
    last = max(filter(None, (trace.accessed_at, time_in(entry.get("last_accessed")))), default=None)
    return replace(trace, accesses=max(trace.accesses, int(count)), accessed_at=last)
