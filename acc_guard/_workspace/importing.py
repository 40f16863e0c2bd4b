"""Imports other systems' files: it finds them, tells their kind, reads them, and stores what they hold.

Every file is read before any is stored, so that a broken one stops an import before it has changed anything.

Markdown has no end mark, so a file that was cut between two sections or inside a sentence reads as a shorter entry. A
cut inside a character, a code fence, a comment or the last entry's heading is noticed, and refuses the import.
"""

import codecs
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from acc_guard import _clock, _dates
from acc_guard._config.places import Places
from acc_guard._failures.redact import redact
from acc_guard._memory import tombstones
from acc_guard._memory.imports import NO_TIME, ImportBatch, Receipt, Skip, import_batch
from acc_guard._memory.repository import Repository
from acc_guard._records.codec import OWNER
from acc_guard._records.episode import Episode, episode_id
from acc_guard._records.errors import InputError
from acc_guard._text import decode, decode_prose, encoding_of
from acc_guard._transcripts import openclaw_files
from acc_guard._workspace import (
    anima,
    learnings,
    logs,
    mining_files,
    notebook_sync,
    notes_reader,
    state_reader,
    write_backs,
)
from acc_guard._workspace.anima import own_folder
from acc_guard._workspace.mining_files import LEARNED, WATERMARK
from acc_guard._workspace.notes_intake import Intake

# Finding the files. Only known places are looked at, since a workspace may hold whole projects.

_LEARNINGS_FOLDER = ".learnings"
_STOCK_NAMES = ("errors.md", "learnings.md", "feature_requests.md")
_MEMORY = ("acc-state.json", "brain-events.jsonl", "self-heal.md", "error-notebook.md", WATERMARK, LEARNED)
_SKILLS = ("skills", ".agents/skills", ".claude/skills", ".codex/skills", ".openclaw/skills")


def _is_learnings(folder: Path) -> bool:
    """Return whether this is a ``.learnings`` folder, or a copy: only Markdown, with one of the stock files."""
    if folder.resolve().name.lower().lstrip("._") == "learnings":
        return True
    children = _children(folder)
    is_flat = all(child.suffix.lower() == ".md" or child.name.startswith(".") for child in children)
    names = {child.name.lower() for child in children}
    return (
        is_flat
        and not names.isdisjoint(_STOCK_NAMES)
        and names.isdisjoint({_LEARNINGS_FOLDER, "memory.md", "agents.md"})
    )


def _lies_in_learnings(file: Path) -> bool:
    try:
        return file.suffix.lower() == ".md" and _is_learnings(file.resolve().parent)
    except InputError:
        return False


def files_in(folder: Path) -> Iterator[tuple[Path, bool]]:
    """Yield each file to import but for notes, and whether it lies in a ``.learnings`` folder."""
    if _is_learnings(folder):
        yield from ((path, True) for path in _everything(folder))
        return
    skills = [skill for place in _SKILLS for skill in _children(folder / place)]
    for home in (folder, *skills):
        yield from ((path, True) for path in _everything(home / _LEARNINGS_FOLDER))
    for path in (*_children(folder), *_children(folder / "memory")):
        if path.name.lower() in _MEMORY:
            yield path, False


def _notes_in(folder: Path) -> Iterator[Path]:
    """Yield the notes files of a workspace, of a ``memory`` folder, or of a folder within that."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}")

    names = {child.name.lower() for child in _children(folder)}
    is_workspace = not names.isdisjoint(
        {notes_reader.FOLDER, _LEARNINGS_FOLDER, "agents.md", "acc-guard.toml", ".acc-guard", ".git"}
    )
    is_within = not is_workspace and notes_reader.is_note(folder / "note.md")
    return (notes_reader.notes_in_folder if is_within else notes_reader.notes_of_workspace)(folder, refuse)


def _everything(folder: Path) -> Iterator[Path]:
    for child in _children(folder):
        if child.name.startswith("."):
            continue
        if os.path.isdir(child) and not child.is_symlink():  # noqa: PTH112  # Path's raises where we may not search.
            yield from _everything(child)
        else:
            yield child


def _children(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from None


# Telling a file's kind, by its content first and its name second.

KINDS = (
    "a .learnings file, acc-state.json, an event log, a watermark, learned patterns, "
    "a self-heal write-back, an error notebook, a MEMORY.md or a daily note"
)


class _Kind(NamedTuple):
    name: str
    is_json: bool
    recognises: Callable[[str], bool]
    read: Callable[[str, str, ImportBatch], None]
    file_names: tuple[str, ...]


_KINDS = (
    _Kind("state", True, state_reader.recognises, state_reader.read, ("acc-state.json",)),
    _Kind("events", True, logs.recognises, logs.read, ("brain-events.jsonl",)),
    _Kind("watermark", True, mining_files.is_watermark, mining_files.read_watermark, (mining_files.WATERMARK,)),
    _Kind("learned-patterns", True, mining_files.is_learned, mining_files.read_learned, (mining_files.LEARNED,)),
    _Kind("write-backs", False, write_backs.recognises, write_backs.read, ("self-heal.md",)),
    _Kind("notebook", False, notebook_sync.recognises, notebook_sync.read, ("error-notebook.md",)),
    _Kind("learnings", False, learnings.recognises, learnings.read, _STOCK_NAMES),
)
_WRITE_BACKS, _NOTEBOOK, _LEARNINGS = _KINDS[-3:]
_LONG_TERM = _Kind(
    "long-term-memory",
    False,
    notes_reader.is_long_term,
    partial(notes_reader.read, long_term=True),
    (notes_reader.LONG_TERM,),
)
_DAILY = _Kind("notes", False, openclaw_files.is_dump, notes_reader.read, ())
_REPORT_TITLE = re.compile(r"(?i)\s*+# [^\n]{0,200}self.heal(?:\b|ing (?:report|log))")
_NOTE_KINDS = (_LONG_TERM.name, _DAILY.name)


def _kinds_of(text: str, path: Path | None, in_learnings: bool) -> tuple[_Kind | None, _Kind | None]:
    """Return a file's kind as a notes file, and as any other. Notes may hold a write-back or a notebook's entry."""
    name = path.name.lower() if path else ""
    # A post-mortem among the learnings may well have attempts and an outcome.
    if in_learnings and learnings.recognises(text):
        return None, _LEARNINGS
    is_report = _REPORT_TITLE.match(text) and _WRITE_BACKS.recognises(text)
    if not (in_learnings or is_report) and (notes := _kind_of_notes(text, name)):
        return notes, _WRITE_BACKS if _WRITE_BACKS.recognises(text) else None
    by_content = (kind for kind in _KINDS if kind.recognises(text))
    other = next(chain(by_content, (kind for kind in _KINDS if name in kind.file_names)), None)
    if in_learnings and name.endswith(".md"):
        return None, other or _LEARNINGS
    is_whole = other not in (None, _WRITE_BACKS, _NOTEBOOK) or is_report or notebook_sync.is_titled(text)
    return _DAILY if path and notes_reader.is_note(path) and not is_whole else None, other


def _kind_of_notes(text: str, name: str) -> _Kind | None:
    """Return the kind of a notes file, or None. Its name comes first, since notes may quote an error and its fix."""
    if notes_reader.is_named_as_note(name):
        return _LONG_TERM if name in _LONG_TERM.file_names else _DAILY
    return next((kind for kind in (_LONG_TERM, _DAILY) if kind.recognises(text)), None)


# Reading each file with the reader of its kind.

MAX_BYTES = 10_000_000


class Source(NamedTuple):
    name: str
    kind: str
    batch: ImportBatch
    text: str
    short_name: str = ""
    """The name of a notes file within its workspace."""


@dataclass(kw_only=True)
class ImportReader:
    """Reads the files of one import, and holds what they gave until it is stored."""

    agent: str
    name: str = ""
    """What the agent is called now, if that is not the name on its records."""
    now: datetime
    revives: bool = True
    sources: list[Source] = field(default_factory=list)
    passed_over: list[tuple[str, Skip]] = field(default_factory=list)
    """The files that were skipped whole, by name."""

    def add(self, data: bytes, name: str, path: Path | None, *, in_learnings: bool = False) -> bool:
        """Read one file, and return whether it is of a known kind. ``path`` is None for a pipe."""
        text = _text_of(data, name)
        notes, other = _kinds_of(text, path, in_learnings or bool(path and _lies_in_learnings(path)))
        if notes and other:
            with suppress(InputError):
                # What it passes over is read as notes.
                skipped = self._read(other, data, text, name, path).skipped
                skipped[:] = [skip for skip in skipped if _dates.is_doubt(skip.reason)]
        if kind := notes or other:
            self._read(kind, data, text, name, path)
        return kind is not None

    def add_notes(self, path: Path) -> Source | None:
        """Read a notes file and return it, or None if it is of another kind."""
        self.add(_bytes_of(path), str(path), path)
        return next((source for source in self.sources[-1:] if source.kind in _NOTE_KINDS), None)

    def add_folder(self, folder: Path) -> None:
        if is_anima := anima.is_anima(folder):
            own = own_folder(folder, self.name or self.agent)
            anima.read(own, batch := self._new_batch(str(own.resolve())))
            self.sources.append(Source(str(folder), "anima", batch, ""))
        notes = () if _is_learnings(folder) else ((path, False) for path in _notes_in(folder))
        self.add_files(chain(files_in(folder), notes))
        if not (is_anima or _is_learnings(folder) or self.sources or self.passed_over):
            raise InputError(f"{folder}: holds no .learnings folder, no MEMORY.md, and nothing to import in memory/")

    def add_files(self, found: Iterable[tuple[Path, bool]]) -> None:
        """Read the files, each of which comes with whether it lies in a ``.learnings`` folder."""
        seen: set[Path] = set()
        for path, in_learnings in found:
            if reason := _reason_to_skip(path, in_learnings):
                self.passed_over.append((str(path), Skip("", reason)))
            elif path.resolve() not in seen:
                seen.add(path.resolve())
                try:
                    self.add(_bytes_of(path), str(path), path, in_learnings=in_learnings)
                except InputError as error:
                    # Among years of notes, one that is damaged must not keep the others out.
                    if in_learnings or not notes_reader.is_note(path):
                        raise
                    self.passed_over.append((str(path), Skip("", str(error).removeprefix(f"{path}: "))))

    def _new_batch(self, origin: str) -> ImportBatch:
        return ImportBatch(origin=origin, agent=self.agent, now=self.now, revives=self.revives)

    def _read(self, kind: _Kind, data: bytes, text: str, name: str, path: Path | None) -> ImportBatch:
        if kind.name in ("state", "watermark", "learned-patterns"):
            try:
                text = decode(data)
            except ValueError as error:
                raise InputError(f"{name}: {error}") from None
        elif not kind.is_json and (at := text.find("\0")) >= 0:
            line = text.count("\n", 0, at) + 1
            raise InputError(f"{name}: line {line}: holds NUL bytes, so it is damaged or mixes UTF-8 and UTF-16")
        elif not kind.is_json and _stops_within_a_character(data):
            line = text.count("\n") + 1
            raise InputError(f"{name}: line {line}: stops within a character, so the file seems to be cut off")
        batch, is_notes = self._new_batch(str(path.resolve()) if path else name), kind.name in _NOTE_KINDS
        short_name = notes_reader.name_of(path) if path and is_notes else name
        kind.read(text, short_name, batch)
        self.sources.append(Source(name, kind.name, batch, text, short_name))
        return batch


def _text_of(data: bytes, name: str) -> str:
    if len(data) > MAX_BYTES:
        raise InputError(f"{name}: larger than {MAX_BYTES:,} bytes; split it and import the parts")
    # Files that were joined together have a byte-order mark at each seam.
    return decode_prose(data).replace("\n\ufeff", "\n")


def _stops_within_a_character(data: bytes) -> bool:
    decoder = codecs.getincrementaldecoder(encoding := encoding_of(data))()
    try:
        text = decoder.decode(data)
    except UnicodeError:
        return False
    # After nothing but ASCII, the last byte may as well be a letter from Windows.
    return bool(decoder.getstate()[0]) and (encoding != "utf-8-sig" or not text.isascii())


def _reason_to_skip(path: Path, in_learnings: bool) -> str | None:
    if not path.is_file():
        return "not a regular file"
    if in_learnings and path.suffix.lower() != ".md":
        return "not Markdown"
    return "describes the folder" if path.name.lower() == "readme.md" else None


def _bytes_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


# Storing what was read.


def store_source(source: Source, repository: Repository, *, dry_run: bool, intake: Intake | None = None) -> Receipt:
    """Store what one file gave. Notes files need the ``intake``. Afterwards, call ``repository.refresh_views()``."""
    batch = source.batch
    if intake and source.kind in _NOTE_KINDS:
        return intake.take(batch, source.short_name, source.text)
    if source.kind == "notebook":
        return notebook_sync.take_in(source.text, batch, repository, dry_run=dry_run)
    if batch.cues or batch.mined_until:
        return mining_files.take_in(batch, repository, dry_run=dry_run)
    batch = replace(batch, episodes=[_under_undated_id(episode, repository) for episode in batch.episodes])
    known = write_backs.known_here(batch.episodes, repository)
    episodes = [episode for episode in batch.episodes if episode.id not in known]
    patterns = write_backs.patterns_of(episodes) if known else batch.patterns
    patterns = [learnings.under_stored_id(pattern, repository.records) for pattern in patterns]
    receipt = import_batch(replace(batch, patterns=patterns, episodes=episodes), repository, dry_run=dry_run)
    receipt.outcomes["unchanged", "episode"] += len(known)
    for pattern in () if dry_run else patterns:
        learnings.withdraw_advice(pattern, repository.records)
    return receipt


def _under_undated_id(episode: Episode, repository: Repository) -> Episode:
    """Return the episode under the id that it was imported with before its date could be read."""
    if episode.source not in (learnings.SOURCE, write_backs.SOURCE):
        return episode
    undated = replace(episode, id=episode_id(NO_TIME, episode.id.partition("-")[2]))
    is_known = repository.episodes.get(undated.id) or repository.records.get(tombstones.item_key(OWNER, undated.id))
    return undated if is_known else episode


@dataclass
class LearningsReceipt(Receipt):
    sources: list[Source] = field(default_factory=list)
    """All files that were read, new or not. Their records are not redacted."""
    faults: list[str] = field(default_factory=list)
    """A line for each broken file."""


def take_learnings(places: Places, repository: Repository) -> LearningsReceipt | None:
    """Import the workspace's ``.learnings`` folder, or return None if it has none.

    This runs unasked, so what was forgotten stays forgotten, and a broken file stops no other.
    """
    reader, result = ImportReader(agent=places.agent, now=_clock.current.now(), revives=False), LearningsReceipt()
    if not (paths := list(_everything(places.workspace / _LEARNINGS_FOLDER))):
        return None
    for path in paths:
        try:
            reader.add_files([(path, True)])
        except InputError as error:
            result.faults.append(redact(str(error)))
    for source in reader.sources:
        result.outcomes += store_source(source, repository, dry_run=False).outcomes
    result.sources = reader.sources
    if any(outcome in ("added", "merged") for outcome, _ in result.outcomes):
        repository.refresh_views()
    return result
