"""Telling a file's kind, by its content first and its name second, and reading it with that kind's reader."""

import codecs
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from acc_guard._errors import InputError
from acc_guard._patterns.haul import Haul, Skip
from acc_guard._textfile import decode, decode_prose, encoding_of
from acc_guard._workspace import event_log, learnings, mining_files, notebook_file, state_file, write_backs
from acc_guard._workspace.importing import finding

MAX_BYTES = 10_000_000
KINDS = (
    "a .learnings file, acc-state.json, an event log, a watermark, learned patterns, "
    "a self-heal write-back or an error notebook"
)


class _Kind(NamedTuple):
    name: str
    is_json: bool
    recognises: Callable[[str], bool]
    read: Callable[[str, str, Haul], None]
    file_names: tuple[str, ...]


_KINDS = (
    _Kind("state", True, state_file.recognises, state_file.read, ("acc-state.json",)),
    _Kind("events", True, event_log.recognises, event_log.read, ("brain-events.jsonl",)),
    _Kind("watermark", True, mining_files.is_watermark, mining_files.read_watermark, (mining_files.WATERMARK,)),
    _Kind("learned-patterns", True, mining_files.is_learned, mining_files.read_learned, (mining_files.LEARNED,)),
    _Kind("write-backs", False, write_backs.recognises, write_backs.read, ("self-heal.md",)),
    _Kind("notebook", False, notebook_file.recognises, notebook_file.read, ("error-notebook.md",)),
    _Kind("learnings", False, learnings.recognises, learnings.read, finding.STOCK_NAMES),
)
_LEARNINGS = _KINDS[-1]


class Source(NamedTuple):
    name: str
    kind: str
    haul: Haul
    text: str


@dataclass(kw_only=True)
class Batch:
    """All that one import has read. Nothing of it is stored yet."""

    agent: str
    now: datetime
    sources: list[Source] = field(default_factory=list)
    passed_over: list[tuple[str, Skip]] = field(default_factory=list)
    """Whole files, by name."""

    def add(self, data: bytes, name: str, path: Path | None, *, in_learnings: bool = False) -> bool:
        """False for a file of no known kind. ``path`` is None for a pipe."""
        if len(data) > MAX_BYTES:
            raise InputError(f"{name}: larger than {MAX_BYTES:,} bytes; split it and import the parts")
        # Files that were joined together have a byte-order mark at each seam.
        text, file_name = decode_prose(data).replace("\n\ufeff", "\n"), path.name.lower() if path else ""
        in_learnings = in_learnings or bool(path and finding.lies_in_learnings(path))
        if (kind := _kind_of(text, file_name, in_learnings)) is None:
            if reason := finding.not_yet(file_name):
                raise InputError(f"{name}: {reason}")
            return False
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
        haul = Haul(origin=str(path.resolve()) if path else name, agent=self.agent, now=self.now)
        kind.read(text, name, haul)
        self.sources.append(Source(name, kind.name, haul, text))
        return True

    def add_folder(self, folder: Path) -> None:
        seen: set[Path] = set()
        for path, in_learnings in finding.files_in(folder):
            if reason := _why_not(path, in_learnings):
                self.passed_over.append((str(path), Skip("", reason)))
            elif path.resolve() not in seen:
                seen.add(path.resolve())
                self.add(_bytes_of(path), str(path), path, in_learnings=in_learnings)
        if not finding.is_learnings(folder):
            self.passed_over += [(str(path), Skip("", reason)) for path, reason in finding.left_in(folder)]
            if not self.sources and not self.passed_over:
                raise InputError(f"{folder}: holds no .learnings folder, and no memory/ file of a known name")


def _kind_of(text: str, file_name: str, in_learnings: bool) -> _Kind | None:
    # A post-mortem among the learnings may well have attempts and an outcome.
    if in_learnings and learnings.recognises(text):
        return _LEARNINGS
    by_content = (kind for kind in _KINDS if kind.recognises(text))
    by_name = (kind for kind in _KINDS if file_name in kind.file_names)
    is_note = in_learnings and file_name.endswith(".md")
    return next(by_content, None) or next(by_name, None) or (_LEARNINGS if is_note else None)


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
