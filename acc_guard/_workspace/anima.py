"""Imports an agent's folder as Anima left it: its notes, facts, rooms, uses and EXP.

A broken file is reported as skipped, and stops no other.
"""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from acc_guard._config.places import as_path
from acc_guard._dates import stated as stated_date
from acc_guard._dates import time_in
from acc_guard._failures import escape
from acc_guard._failures.redact import printable, redact
from acc_guard._memory.earning import from_anima
from acc_guard._memory.imports import ImportBatch, Skip
from acc_guard._memory.notes import without_secrets
from acc_guard._memory.palace import INBOX, Rooms
from acc_guard._records.codec import Json
from acc_guard._records.episode import UNDATED, Episode, Fact, Trace, fact_id
from acc_guard._records.errors import InputError
from acc_guard._text import decode_prose
from acc_guard._workspace import values
from acc_guard._workspace.markdown import front_matter, listed

# A fact's file, in either of Anima's formats: with front matter, or with its write tool's Chinese headings.

_TOOL_TITLE = re.compile(r"# \w+ Fact[ \t]*\n")
_TOOL_FIELD = re.compile(r"^(?:- |\*\*)(日期|创建时间|质量等级)[:：](?:\*\*)?(.*)", re.MULTILINE)
_STAMP = re.compile(r"(?<!\d)(\d{4})(\d\d)(\d\d)_?(\d\d)(\d\d)(\d\d)")


class _StatedFact(NamedTuple):
    text: str
    """The text, without its secrets."""
    at: datetime | None
    grade: str
    """The grade, or "" for Anima's ``pending``."""
    tags: tuple[str, ...]
    sources: tuple[str, ...]
    """Anima's ids of the facts that it was made from."""


def _parse_fact(text: str, name: str) -> _StatedFact:
    """Read a fact's file. Raises ValueError with the reason why there is no fact in it."""
    if "\0" in text:
        raise ValueError("holds NUL bytes, so it is damaged")
    fields, text = front_matter(text.lstrip())
    if re.match(r"---[ \t]*\n\w+:", text):
        raise ValueError("its front matter does not end, so the file seems to be cut off")
    if _TOOL_TITLE.match(text) and "\n## 内容" in text:
        text, fields = _from_write_tool(text)
    if not (body := without_secrets(text)):
        raise ValueError("holds no text")
    grade = fields.get("quality", "").strip("\"' ").upper()
    return _StatedFact(
        text=body,
        at=_created(fields.get("created_at"), name),
        grade=grade if grade in ("S", "A", "B", "C") else "",
        tags=tuple(printable(redact(tag)) for tag in listed(fields.get("tags", ""))),
        sources=listed(fields.get("source_facts", "")),
    )


def _created(field: object, id_: str) -> datetime | None:
    """Return the time in a field or else in an id. Raises ValueError if there is only one that cannot be read."""
    stamp = _STAMP.search(id_)
    at = time_in(field) or (time_in("{}-{}-{}T{}:{}:{}".format(*stamp.groups())) if stamp else None)
    if field and not at:
        raise ValueError(stated_date(str(field)).doubt)
    return at


def _from_write_tool(text: str) -> tuple[str, dict[str, str]]:
    """Return a file's content and fields. The last headings are the tool's, since the content may have the same."""
    head, _, rest = text.partition("\n## 内容")
    rest, metadata = _before_last(rest, "元数据")
    body, tags = _before_last(rest, "标签")
    said = dict(_TOOL_FIELD.findall(f"{head}\n{metadata}"))
    at = said.get("创建时间") or said.get("日期", "")
    return body, {"created_at": at, "quality": said.get("质量等级", ""), "tags": "" if tags == "无" else tags}


def _before_last(text: str, heading: str) -> tuple[str, str]:
    before, found, after = text.rpartition(f"\n## {heading}")
    return (before.rstrip().removesuffix("\n---"), after.strip()) if found else (text, "")


# Finding and reading the agent's folder.

_BASE_VARIABLE = "ANIMA_FACTS_BASE"
MAX_BYTES = 100_000_000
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


class _Folder:
    """Represents an agent's folder. Its files are named by their path within it, with forward slashes."""

    def __init__(self, root: Path, skipped: list[Skip]) -> None:
        self._root, self._skipped = root, skipped
        self._unread = dict.fromkeys(self._walk(""))

    def skip(self, place: str, reason: str) -> None:
        self._skipped.append(Skip(place, reason))

    def names(self, folder: str = "", suffix: str = "") -> list[str]:
        """Return the names of the files that have not been read."""
        return [name for name in self._unread if name.startswith(folder) and name.lower().endswith(suffix)]

    def text(self, name: str) -> str | None:
        if self._unread.pop(name, True):
            return None
        try:
            if not (self._root / name).is_file():
                raise ValueError("not a regular file")
            with (self._root / name).open("rb") as file:
                if os.fstat(file.fileno()).st_size > MAX_BYTES:
                    raise ValueError(f"larger than {MAX_BYTES:,} bytes")
                return decode_prose(file.read())
        except (OSError, ValueError) as error:
            self.skip(name, getattr(error, "strerror", None) or str(error))
            return None

    def document(self, name: str) -> Json | None:
        return None if (text := self.text(name)) is None else self._object(text, name)

    def rows(self, name: str) -> Iterator[tuple[str, Json]]:
        """Yield the place and the object of each line of a JSON Lines file."""
        for number, line in enumerate((self.text(name) or "").split("\n"), 1):
            place = f"{name}: line {number}"
            if line.strip() and (row := self._object(line.lstrip("\ufeff"), place)) is not None:
                yield place, row

    def _object(self, text: str, place: str) -> Json | None:
        try:
            return values.parse_object(text)
        except ValueError as error:
            self.skip(place, values.cause_of(error))
            return None

    def _walk(self, within: str, above: frozenset[Path] = frozenset()) -> Iterator[str]:
        folder = self._root / within
        try:
            children, real = sorted(folder.iterdir()), folder.resolve()
        except OSError as error:
            if not within:
                raise InputError(f"{folder}: {error.strerror}; nothing was imported") from None
            self.skip(within, error.strerror or "cannot be read")
            return
        for child in children if real not in above else ():
            if child.name.startswith("."):
                continue
            # The folder may double as a workspace, with whole projects in it.
            is_ours = within or child.name in ("facts", "palace", "pyramid", "decay")
            if not os.path.isdir(child):  # noqa: PTH112
                yield within + child.name
            elif is_ours:
                yield from self._walk(f"{within}{child.name}/", above | {real})
            else:
                yield f"{child.name}/"


# Where Anima filed each fact, and how often it was used.

_INDEX, _CACHE = "palace/index.json", "decay/strength_cache.json"


def _traces(files: _Folder, records: Mapping[str, Episode | Fact], batch: ImportBatch) -> list[Trace]:
    """Return the traces of the records, which are given by Anima's ids.

    A trace has its item's time, so that whatever happens here later wins.
    """
    blanks = {record.id: Trace(id=record.id, agent=batch.agent, updated=record.at) for record in records.values()}
    found = dict(blanks)
    for place, their_id, room, entry in _entries(files):
        if not isinstance(their_id, str) or their_id not in records:
            files.skip(place, f"its fact {escape.quoted(redact(str(their_id)), 60)} is not there")
            continue
        trace = found[records[their_id].id]
        # What Anima left in the inbox is filed afresh.
        if room not in ("", INBOX):
            trace = replace(trace, room=room, filed_by="import")
        found[trace.id] = _with_accesses(trace, entry)
    for source in {source for fact in batch.facts for source in fact.sources} & {note.id for note in batch.episodes}:
        if source in found:
            found[source] = replace(found[source], distilled=True)
    _mention_own_rooms(files)
    return [trace for trace in found.values() if trace != blanks[trace.id]]


def _entries(files: _Folder) -> Iterator[tuple[str, object, str, Json]]:
    """Yield each entry of the rooms and the strength cache, after its place, its fact's id and its room."""
    for name in files.names("palace/rooms/", ".json"):
        room = printable(PurePosixPath(name).stem)
        for number, item in enumerate(_part(files, name, "items", list), 1):
            entry = item if isinstance(item, dict) else {}
            yield f"{name}: item {number}", entry.get("fact_id"), room, entry
    for their_id, entry in dict(_part(files, _CACHE, "entries", dict)).items():
        yield _CACHE, their_id, "", entry if isinstance(entry, dict) else {}


def _part(files: _Folder, name: str, key: str, kind: type) -> Any:
    if (document := files.document(name)) is None:
        return kind()
    if not isinstance(part := document.get(key), kind):
        files.skip(name, f'has no "{key}" that can be read')
        return kind()
    return part


def _with_accesses(trace: Trace, entry: Json) -> Trace:
    count = entry.get("access_count", entry.get("review_count"))
    # Filing sets "last_accessed" too, and that is no access.
    if not isinstance(count, int | float) or count < 1:
        return trace
    last = max(filter(None, (trace.accessed_at, time_in(entry.get("last_accessed")))), default=None)
    return replace(trace, accesses=max(trace.accesses, int(count)), accessed_at=last)


def _mention_own_rooms(files: _Folder) -> None:
    rooms: Any = files.document(_INDEX)
    for key in ("palace", "floors", "main", "rooms"):
        rooms = rooms.get(key) if isinstance(rooms, dict) else None
    for name in sorted(rooms.keys() - Rooms({}).names) if isinstance(rooms, dict) else ():
        room = escape.quoted(redact(name), 60)
        files.skip(_INDEX, f"the keywords of the room {room}; its items keep it, and [rooms] takes the keywords")


# Turning the folder into records.

_NOTE = "note"
_PYRAMID = {"instances": "fact", "rules": "draft_rule", "patterns": "theme", "ontology": "ontology"}
# Anima distils a topic again for each new instance, and only the number in this line differs.
_INSTANCE_COUNT = re.compile(r"\A\[\w+\] 从 \d+ 条 \w+ 中提炼：\s*")
_COMPUTED = ("daily_exp.json", "daily_quests/", "cognitive_profile.json")
_BOOKKEEPING = ("health/", "import_bookmark.json")


def read(folder: Path, batch: ImportBatch) -> None:
    """Read the agent's folder into the batch. Raises InputError for a facts base that has none for this agent."""
    files = _Folder(own_folder(folder, batch.agent), batch.skipped)
    found = _Records(files, batch)
    for kind, place in ((_NOTE, "facts/episodic/"), ("fact", "facts/semantic/")):
        for name in files.names(place, ".md"):
            _read_fact(files, name, kind, found)
    for stem, level in _PYRAMID.items():
        _read_level(files, f"pyramid/{stem}.jsonl", level, found)
    found.finish()
    batch.traces += _traces(files, found.by_anima_id(), batch)
    from_anima([row for _, row in files.rows("exp_history.jsonl")], batch)
    for name in files.names():
        known = "Anima's own bookkeeping" if name in _BOOKKEEPING else "not among the files of Anima that are imported"
        files.skip(name, "computed here from the facts and exp_history.jsonl" if name in _COMPUTED else known)


class _Records:
    """Holds the records found so far: one for each kind and text, however often Anima stored it."""

    def __init__(self, files: _Folder, batch: ImportBatch) -> None:
        self._files, self._batch = files, batch
        self._records: dict[tuple[str, str], Episode | Fact] = {}
        self._keys: dict[str, tuple[str, str]] = {}
        self._cited: dict[tuple[str, str], dict[str, str]] = {}
        """Anima's ids of a record's sources, each with the place that cites it."""

    def add(self, their_id: str, kind: str, stated: _StatedFact, name: str, place: str, topic: str = "") -> None:
        key = self._keys[their_id] = (kind, stated.text)
        self._cited.setdefault(key, {}).update(dict.fromkeys(stated.sources, place))
        if (old := self._records.get(key)) is None:
            self._records[key] = self._record(kind, stated, f"anima:{name}", topic)
            return
        old = replace(old, tags=tuple(dict.fromkeys(old.tags + stated.tags)), grade=old.grade or stated.grade)
        if isinstance(old, Episode):
            self._records[key] = replace(old, repeats=old.repeats + 1)
        else:
            at = max(old.at, stated.at) if stated.at and old.at != self._batch.now else stated.at or old.at
            self._records[key] = replace(
                old, at=at, updated=at, topic=old.topic or topic, data={} if stated.at else old.data
            )

    def by_anima_id(self) -> dict[str, Episode | Fact]:
        return {their_id: self._records[key] for their_id, key in self._keys.items()}

    def finish(self) -> None:
        ours = self.by_anima_id()
        for key, record in self._records.items():
            if isinstance(record, Episode):
                self._batch.episodes.append(record)
                continue
            sources = {ours[their_id].id: None for their_id in self._cited[key] if their_id in ours}
            self._batch.facts.append(replace(record, sources=tuple(id_ for id_ in sources if id_ != record.id)))
            for their_id, place in self._cited[key].items():
                if their_id not in ours:
                    self._files.skip(place, f"its source {escape.quoted(without_secrets(their_id), 60)} is not there")

    def _record(self, kind: str, stated: _StatedFact, source: str, topic: str) -> Episode | Fact:
        agent, at, (text, _, grade, tags, _) = self._batch.agent, stated.at or self._batch.now, stated
        shared: dict[str, Any] = {"at": at, "agent": agent, "text": text, "source": source, "tags": tags}
        shared |= {"grade": grade, "data": {} if stated.at else {UNDATED: True}}
        if kind == _NOTE:
            return Episode(id=self._batch.episode_id(at, "anima", agent, text), kind=kind, **shared)
        return Fact(id=fact_id(agent, "anima", kind, text), level=kind, topic=topic, updated=at, **shared)


def _read_fact(files: _Folder, name: str, kind: str, found: _Records) -> None:
    if (text := files.text(name)) is None:
        return
    stem = PurePosixPath(name).stem
    try:
        found.add(stem, kind, _parse_fact(text, stem), name, name)
    except ValueError as error:
        files.skip(name, str(error))


def _read_level(files: _Folder, name: str, level: str, found: _Records) -> None:
    for place, row in files.rows(name):
        content, topic, sources = row.get("content"), row.get("topic"), row.get("source_ids")
        if not isinstance(content, str) or not (text := without_secrets(_INSTANCE_COUNT.sub("", content))):
            files.skip(place, "has no content")
            continue
        their_id = str(row.get("id") or place)
        try:
            at = _created(row.get("created_at"), their_id)
        except ValueError as error:
            files.skip(place, str(error))
            continue
        stated = _StatedFact(text, at, "", (), tuple(map(str, sources)) if isinstance(sources, list) else ())
        found.add(their_id, level, stated, name, place, without_secrets(topic) if isinstance(topic, str) else "")
