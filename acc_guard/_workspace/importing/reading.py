"""Reading each file with the reader of its kind."""

import codecs
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from acc_guard._errors import InputError
from acc_guard._patterns.haul import Haul, Skip
from acc_guard._textfile import decode, decode_prose, encoding_of
from acc_guard._workspace import anima
from acc_guard._workspace.anima.folders import own_folder
from acc_guard._workspace.importing import finding
from acc_guard._workspace.importing.kinds import DAILY, NOTE_KINDS, WRITE_BACKS, Kind, kind_of, kind_of_notes
from acc_guard._workspace.notes import files as note_files

MAX_BYTES = 10_000_000


class Source(NamedTuple):
    name: str
    kind: str
    haul: Haul
    text: str
    short_name: str = ""
    """Of a notes file: its name within its workspace."""


@dataclass(kw_only=True)
class Batch:
    """All that one import has read. Nothing of it is stored yet."""

    agent: str
    name: str = ""
    """What the agent is called now, if that is not the name on its records."""
    now: datetime
    revives: bool = True
    sources: list[Source] = field(default_factory=list)
    passed_over: list[tuple[str, Skip]] = field(default_factory=list)
    """Whole files, by name."""

    def add(self, data: bytes, name: str, path: Path | None, *, in_learnings: bool = False) -> bool:
        """False for a file of no known kind. ``path`` is None for a pipe."""
        text, file_name = _text_of(data, name), path.name.lower() if path else ""
        in_learnings = in_learnings or bool(path and finding.lies_in_learnings(path))
        kind = None if in_learnings else kind_of_notes(text, path)
        # An agent may put its write-backs among the day's notes.
        if kind and WRITE_BACKS.recognises(text):
            with suppress(InputError):
                self._read(WRITE_BACKS, data, text, name, path)
        kind = kind or kind_of(text, file_name, in_learnings)
        if kind is None and not (path and note_files.is_note(path)):
            return False
        self._read(kind or DAILY, data, text, name, path)
        return True

    def add_notes(self, path: Path) -> Source | None:
        """None if the file is of another kind."""
        self.add(_bytes_of(path), str(path), path)
        return next((source for source in self.sources[-1:] if source.kind in NOTE_KINDS), None)

    def add_folder(self, folder: Path) -> None:
        if is_anima := anima.is_anima(folder):
            own = own_folder(folder, self.name or self.agent)
            anima.read(own, haul := self._haul(str(own.resolve())))
            self.sources.append(Source(str(folder), "anima", haul, ""))
        notes_ = () if finding.is_learnings(folder) else ((path, False) for path in finding.notes_in(folder))
        self.add_files(chain(finding.files_in(folder), notes_))
        if not (is_anima or finding.is_learnings(folder) or self.sources or self.passed_over):
            raise InputError(f"{folder}: holds no .learnings folder, no MEMORY.md, and nothing to import in memory/")

    def add_files(self, found: Iterable[tuple[Path, bool]]) -> None:
        """Each with whether it lies in a ``.learnings`` folder."""
        seen: set[Path] = set()
        for path, in_learnings in found:
            if reason := _why_not(path, in_learnings):
                self.passed_over.append((str(path), Skip("", reason)))
            elif path.resolve() not in seen:
                seen.add(path.resolve())
                try:
                    self.add(_bytes_of(path), str(path), path, in_learnings=in_learnings)
                except InputError as error:
                    # Among years of notes, one that is damaged must not keep the others out.
                    if in_learnings or not note_files.is_note(path):
                        raise
                    self.passed_over.append((str(path), Skip("", str(error).removeprefix(f"{path}: "))))

    def _haul(self, origin: str) -> Haul:
        return Haul(origin=origin, agent=self.agent, now=self.now, revives=self.revives)

    def _read(self, kind: Kind, data: bytes, text: str, name: str, path: Path | None) -> None:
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
        haul, is_notes = self._haul(str(path.resolve()) if path else name), kind.name in NOTE_KINDS
        short_name = note_files.name_of(path) if path and is_notes else name
        kind.read(text, short_name, haul)
        self.sources.append(Source(name, kind.name, haul, text, short_name))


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


def _why_not(path: Path, in_learnings: bool) -> str | None:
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
