"""Defines an artifact as the checks see it: its bytes (``Artifact``) and its content in any format (``Document``).

An artifact is opened without waiting on it or reading it whole. One that cannot be read raises ``Unfit``.
"""

import errno
import hashlib
import io
import os
import re
import stat
import time
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple

from acc_guard._failures.redact import redact
from acc_guard._records.verdict import Finding, Text, error
from acc_guard._text import decode_prose, open_without_waiting

BOLD = 20
"""This is the level of a bold line that stands for a heading. It ranks below every real heading."""
LABEL = 21
"""This is the level of a label such as "Risks:", the weakest sign of a section."""
ASIDE = -1
"""This is the level of a heading that has a name but is no section, such as the date in JSON."""
CODE = "\ufffc"
"""This character takes the place of code or a picture, which is content but no prose."""
HEAD = 4096
"""A format is told by this many bytes."""
MEDIA_SUFFIXES = (".mp3", ".mp4", ".m4a", ".mov", ".wav", ".ogg", ".webm")
CODE_STYLE = re.compile(r"(?i)code|verbatim|preformatted|macro|courier|consolas|menlo|mono(?:space|(?![a-z]))")
"""A font or a style with such a name marks its text as code."""

_MAX_HEADING = 80
_LABEL = re.compile(r"[^:：]{1,40}[:：]|[一二三四五六七八九十]{1,3}、[^，。]{1,30}|\W{0,4}【[^】]{1,30}】")
_SENTENCE = re.compile(r"(?:[.!。！]$|[:：]\s?\S)")


class Block(NamedTuple):
    """A block is one heading, line, list item or table cell of a document."""

    role: Literal["heading", "line", "item", "cell"]
    text: str
    level: int = 0
    mark: Literal["", "header", "number", "italic", "sheet"] = ""
    """It may be a table's header, the first line of a numbered item, all in italics, or the name of a sheet."""
    runs_on: bool = False
    """It follows a line break, within a paragraph."""


class Run(NamedTuple):
    """A run is a stretch of text in one font."""

    text: str
    is_bold: bool = False
    is_code: bool = False


@dataclass
class Document:
    format: str
    width: int | None = None
    source: str = ""
    """This is all the text that a recipient could find, code and comments included."""
    blocks: list[Block] = field(default_factory=list)
    fields: list[tuple[str, str]] = field(default_factory=list)
    """These come from front matter, or from what stands for it in the format."""
    links: list[str] = field(default_factory=list)
    """These are the addresses of the images that the document shows."""
    value: Any = None
    """This is the parsed value of a JSON document."""
    lines: list[str] = field(default_factory=list)
    """These make up ``source``, in a format that is not plain text."""
    places: list[str] = field(default_factory=list)
    """These say where a person finds each of the ``lines``, such as "page 2"."""
    members: Iterable["Artifact"] = ()
    """These are the files inside it. They are unpacked one at a time, which may raise Unfit."""

    def note(self, place: str, text: str) -> None:
        """Keep a text that a recipient could find, for the search for secrets."""
        lines = text.split("\n") if text.strip() else []
        self.lines += lines
        self.places += [place] * len(lines)

    def add_aside(self, place: str, text: str) -> None:
        """Add a text from outside the body, such as a comment. It neither dates the document nor fills a section."""
        self.note(place, text)
        self.fields += (("aside", line) for line in text.split("\n") if line.strip())

    def add_runs(self, role: Literal["line", "item", "cell"], runs: Sequence[Run], level: int | None = None) -> None:
        """Add a line of runs, as a heading if it has a ``level``."""
        if level is None:
            bold = "".join(run.text for run in takewhile(lambda run: run.is_bold, runs))
            self.add_line(role, "".join(CODE if run.is_code else run.text for run in runs), bold)
        elif text := " ".join("".join(run.text for run in runs).split()):
            self.blocks.append(Block("heading", text, level))

    def add_line(self, role: Literal["line", "item", "cell"], text: str, bold: str = "") -> None:
        """Add a line that starts with the ``bold`` text, as a heading if a reader would take it for one."""
        text, bold = " ".join(text.split()), " ".join(bold.split())
        rest = text.partition(bold)[2] if bold else text
        if not text:
            return
        if role == "cell":
            self.blocks.append(Block(role, text))
        elif 0 < len(bold) <= _MAX_HEADING and not rest.strip(" :：") and not _SENTENCE.search(bold):
            self.blocks.append(Block("heading", text, BOLD if role == "line" else LABEL))
        elif role == "line" and _LABEL.fullmatch(text):
            self.blocks.append(Block("heading", text, LABEL))
        elif bold and (_LABEL.fullmatch(bold) or rest.startswith((":", "："))) and rest.strip(" :："):
            self.blocks += (Block("heading", f"{bold.rstrip(':：')}:", LABEL), Block("cell", rest.lstrip(" :：")))
        else:
            self.blocks.append(Block(role, text))


_MAX_NAME = 300
_MAX_UNPACKED = 200_000_000
_MAX_FILES = 10_000
_MAX_DEPTH = 3
_MAX_SECONDS = 30
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG)
_REMEDIES = {
    "file_missing": (
        "Write the content to a file and pass its path, or correct the path. "
        'A string is always taken for a path; only Python code can pass content itself, as Text("...") or bytes.'
    ),
    "not_a_file": "Name a regular file; for a folder, list its files or zip it.",
    "file_unreadable": "Give this process permission to read it.",
    "empty": "Write the content, and close the file before it is sent.",
    "not_checkable": (
        "Send it in a form that can be read. To send it unread, use a policy that has allow_secrets and "
        "allow_placeholders, and asks for no sections."
    ),
    "too_large": "Split it or make it smaller, or upload it and send a link.",
    "too_deep": "Write it again with less nesting.",
    "cut_short": "Write it again, and close the file before it is sent.",
    "malformed": "Write it again in the format that its name promises.",
    "unsafe_content": "Make it again from its source; this one is not safe to open.",
}


class Unfit(Exception):
    """The artifact cannot be read any further."""

    def __init__(self, code: str, problem: str) -> None:
        super().__init__(code, problem)
        self.code, self.problem = code, problem

    def finding(self, name: str) -> Finding:
        return error(self.code, f"{name}: {self.problem}.", _REMEDIES[self.code])


@contextmanager
def reading_as(kind: str) -> Iterator[None]:
    """Turn whatever a library raises for a broken file, which can be any exception, into Unfit."""
    try:
        yield
    except Unfit:
        raise
    except ImportError as fault:
        raise Unfit("not_checkable", f"reading {kind} needs {fault.name}; install acc-guard again") from None
    except Exception as fault:  # noqa: BLE001
        if isinstance(fault, RecursionError) or "Excessive depth" in str(fault):
            raise Unfit("too_deep", "it is nested too deeply") from None
        cause = shown_name(f"{type(fault).__name__}: {fault}")
        raise Unfit("malformed", f"it cannot be read as {kind} ({cause})") from None


class Budget:
    """Limits the work on one artifact, together with all the files inside it."""

    def __init__(self) -> None:
        self._unpacked = self._files = 0
        self._started = time.thread_time()

    def charge(self, unpacked: int = 0, *, files: int = 0) -> None:
        """Count work that is about to be done, and raise Unfit if it is too much."""
        self._unpacked, self._files = self._unpacked + unpacked, self._files + files
        if self._unpacked > _MAX_UNPACKED:
            raise Unfit("too_large", f"it unpacks to more than {_MAX_UNPACKED:,} bytes")
        if self._files > _MAX_FILES:
            raise Unfit("too_large", f"it holds more than {_MAX_FILES:,} files")
        # Sizes alone do not bound the work, since a file can refer to the same part again and again.
        if time.thread_time() - self._started > _MAX_SECONDS:
            raise Unfit("too_large", f"reading it takes more than {_MAX_SECONDS} seconds")


@dataclass(frozen=True)
class Artifact:
    stream: BinaryIO
    size: int
    path: Path | None = None
    modified: float | None = None
    is_text: bool = False
    depth: int = 0
    """This is the number of archives or documents around it."""
    budget: Budget = field(default_factory=Budget)

    def member(self, name: str, data: bytes) -> "Artifact":
        """Return a file that was packed inside this one."""
        if self.depth >= _MAX_DEPTH:
            raise Unfit("too_deep", f"it packs files more than {_MAX_DEPTH} levels deep")
        return Artifact(io.BytesIO(data), len(data), Path(name), depth=self.depth + 1, budget=self.budget)

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower() if self.path else ""

    def read(self, start: int, length: int) -> bytes:
        self.stream.seek(max(start, 0))
        return self.stream.read(length)

    def exactly(self, start: int, length: int) -> bytes:
        """Return exactly ``length`` bytes, and raise Unfit if the artifact ends before them."""
        if len(data := self.read(start, length)) < length:
            raise Unfit("cut_short", "it is cut short")
        return data

    def whole(self, limit: int) -> bytes:
        if self.size > limit:
            raise Unfit("too_large", f"it has {self.size:,} bytes, and at most {limit:,} can be read")
        return self.read(0, self.size)

    def decode(self, data: bytes) -> str:
        """Return the text of bytes that were read from this artifact. Those of a ``Text`` are always UTF-8."""
        return decode_prose(BOM_UTF8 + data.removeprefix(BOM_UTF8) if self.is_text else data)

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for start in range(0, self.size, 1 << 20):
            digest.update(self.read(start, 1 << 20))
        return digest.hexdigest()


def find_file(given: "str | os.PathLike[str]", workspace: Path) -> Path:
    """Return the path in the working directory, which the sending step will open, or else that in the workspace."""
    path = Path(os.fsdecode(given))
    return workspace / path if not os.path.lexists(path) and os.path.lexists(workspace / path) else path


def shown_name(name: str) -> str:
    """Return words that come from inside a file, such as a member's name, fit to stand in a finding."""
    return " ".join(redact(name[:1000]).split())[:120]


def name_of(source: Path | bytes | Text) -> str:
    if not isinstance(source, Path):
        return "The text" if isinstance(source, Text) else "The content"
    name = str(source)
    # Content that was passed as a str must not be echoed.
    return name if len(name) <= _MAX_NAME and "\n" not in name else f"A path of {len(name):,} characters"


@contextmanager
def opened(source: Path | bytes | Text) -> Iterator[Artifact]:
    """Open a path or content as an Artifact. Raises Unfit for a path that is not a readable, regular file."""
    if not isinstance(source, Path):
        data = source if isinstance(source, bytes) else source.content.encode(errors="replace")
        yield Artifact(io.BytesIO(data), len(data), is_text=isinstance(source, Text))
        return
    try:
        # The check runs before opening, which can set off a device, and after, since the path may have been swapped.
        _require_regular(_status(source))
        with open(source, "rb", opener=open_without_waiting) as stream:
            _require_regular(status := os.fstat(stream.fileno()))
            yield Artifact(stream, status.st_size, source, status.st_mtime)
    except OSError as fault:
        if fault.errno in _ABSENT:
            raise Unfit("file_missing", "there is no such file") from None
        raise Unfit("file_unreadable", f"it cannot be read ({fault.strerror})") from None


def _status(path: Path) -> os.stat_result:
    try:
        return path.stat()
    except ValueError:  # A character that no path can hold.
        raise Unfit("file_missing", "there is no such file") from None


def _require_regular(status: os.stat_result) -> None:
    if not stat.S_ISREG(status.st_mode):
        kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe, a socket or a device"
        raise Unfit("not_a_file", f"it is {kind}, not a file")
