"""Finds the workspace's files that are searched, and reads them without their secrets.

What a user has had forgotten is left out, and every other line keeps its number.
"""

import glob
import io
import os
import re
import stat
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from acc_guard._failures.redact import REDACTED, printable, redact
from acc_guard._failures.untrusted import clean
from acc_guard._memory import tombstones
from acc_guard._memory.imports import Skip
from acc_guard._records.call import MARK
from acc_guard._records.codec import Json, digest, words_in
from acc_guard._store.base import FILES, Store
from acc_guard._store.disk import DiskStore
from acc_guard._text import decode_prose, encoding_of

# An escalation that reached a log holds advice of ours, and perhaps an earlier quotation.
ESCALATION = re.compile(rf"(?m)^[^\n]*?{re.escape(MARK)}[^\n]*+(?:(?:\n[^\n]*+){{0,6}}?\n\W{{0,9}}Next action:[^\n]*)?")


# The lines of a user's own files that hold forgotten words. The files stay as they are, and the lines are not read.


def forget_lines(records: Store, name: str, lines: Iterable[str]) -> None:
    """Record that these lines are not to be read again. ``name`` is the file's name within its workspace."""
    if texts := [_words(line) for line in lines]:
        records.update(_key(name), tombstones.tombstone_change(texts=texts, is_whole=False))


def forgotten_lines_of(records: Store, name: str) -> list[str]:
    """Return the digests of the file's forgotten lines."""
    return _digests(records.get(_key(name)))


def forgotten_lines(store: Path, timeout: float) -> Callable[[str], list[str]]:
    """Return ``forgotten_lines_of`` for a reader that has only the store's folder. Raises StoreError."""
    with closing(DiskStore(store, FILES[0], timeout=timeout, on_damage=lambda _: None)) as records:
        found = dict(records.scan(tombstones.LINES))
    return lambda name: _digests(found.get(_key(name)))


def is_forgotten(line: str, digests: Container[str]) -> bool:
    return digest(_words(line)) in digests


def without_forgotten(text: str, digests: Container[str]) -> str:
    """Return the text with those lines empty, so that the others keep their numbers."""
    return "\n".join("" if is_forgotten(line, digests) else line for line in text.split("\n")) if digests else text


def _key(name: str) -> str:
    return tombstones.LINES + digest(name, length=24)


def _digests(tombstone: Json | None) -> list[str]:
    return list((tombstone or {}).get("texts", ()))


def _words(line: str) -> str:
    return " ".join(words_in(line))


# The files under the roots, and their text.

MAX_FILES = 50_000

_CHUNK = 1 << 20
_SAMPLE = 8192
_MAX_BYTES = 2_000_000_000
_NOT_EVIDENCE = re.compile(
    r"(?i)\..*|node_modules|__pycache__|.*(?:~|\.(?:bak|tmp|swp|lock|orig))"
    # Ours, and those of the scripts that we replace. They repeat the store, and would echo it.
    r"|acc[-_]state\b.*|brain-events\b.*|acc-watcher-watermark\.json|(?:pending-errors|learned-patterns)\.json"
    r"|dreaming|dreams\.md|(?:team[-_])?rankings?\.md"
)


class File(NamedTuple):
    path: Path
    name: str
    """The file's name, redacted, and relative to the workspace if it lies within it."""
    rank: int
    """The place of its root among the roots."""
    status: os.stat_result


class Roots:
    def __init__(self, workspace: Path, store: Path) -> None:
        self._workspace = Path(os.path.realpath(workspace))
        self._seen = {Path(os.path.realpath(store))}
        self.skipped: list[Skip] = []

    def files(self, roots: Sequence[str]) -> list[File]:
        """Return each file once, under the first root that holds it."""
        found: dict[str, File] = {}
        for rank, root in enumerate(roots):
            for start, boundary in self._starts(root):
                for path, status in self._walk(start, boundary):
                    if len(found) == MAX_FILES:
                        self._skip(path, f"only the first {MAX_FILES:,} files are searched")
                        return list(found.values())
                    name = self._name(path)
                    found.setdefault(name, File(path, name, rank, status))
        return list(found.values())

    def _starts(self, root: str) -> Iterator[tuple[Path, Path]]:
        """Yield each path that a root names, with the folder that its links must stay in."""
        if "\0" in root:
            return
        pattern = os.path.expanduser(root.strip().replace("\\", "/"))  # noqa: PTH111  # Path's raises for ~nobody.
        is_literal = os.path.lexists(self._workspace / pattern)
        for match in [pattern] if is_literal else sorted(glob.glob(pattern, root_dir=self._workspace, recursive=True)):  # noqa: PTH207
            path = Path(os.path.normpath(self._workspace / match))
            if is_literal or not _NOT_EVIDENCE.fullmatch(path.name):
                # A root outside the workspace was named on purpose. A link that leads there was not.
                is_inside = path.is_relative_to(self._workspace)
                yield path, self._workspace if is_inside else Path(os.path.realpath(path))

    def _walk(self, start: Path, boundary: Path) -> Iterator[tuple[Path, os.stat_result]]:
        waiting = [(start, Path(os.path.realpath(start)))]
        while waiting:
            path, real = waiting.pop()
            if real in self._seen:
                continue
            if not (real.is_relative_to(boundary) or real.is_relative_to(self._workspace)):
                self._skip(path, "a link that leaves the workspace")
                continue
            self._seen.add(real)
            try:
                status = path.stat()
                if stat.S_ISDIR(status.st_mode):
                    waiting += _children(path, real)
                elif stat.S_ISREG(status.st_mode):
                    yield path, status
            except FileNotFoundError:
                continue
            except OSError as error:
                self._skip(path, error.strerror or str(error))

    def _name(self, path: Path) -> str:
        inside = path.is_relative_to(self._workspace)
        return printable(redact((path.relative_to(self._workspace) if inside else path).as_posix()))

    def _skip(self, path: Path, reason: str) -> None:
        self.skipped.append(Skip(self._name(path), reason))


def _children(folder: Path, real: Path) -> list[tuple[Path, Path]]:
    with os.scandir(folder) as entries:
        wanted = sorted((entry for entry in entries if not _NOT_EVIDENCE.fullmatch(entry.name)), key=lambda e: e.name)
    return [
        (folder / entry.name, Path(os.path.realpath(entry)) if entry.is_symlink() else real / entry.name)
        for entry in reversed(wanted)
    ]


def read_tail(path: Path, limit: int) -> tuple[str, int]:
    """Return the redacted text of the last ``limit`` bytes and its first line's number, or raise ValueError."""
    with path.open("rb") as stream:
        size, head = os.fstat(stream.fileno()).st_size, stream.read(_SAMPLE)
        if size > _MAX_BYTES:
            raise ValueError(f"larger than {_MAX_BYTES:,} bytes")
        if _is_binary(decode_prose(head), head):
            raise ValueError("not text")
        stream.seek(0)
        if size <= limit:
            return redact_keeping_lines(decode_prose(stream.read(limit))), 1
        whole = io.TextIOWrapper(stream, encoding_of(head), "replace")
        count = 1 + sum(chunk.count("\n") for chunk in iter(lambda: whole.read(_CHUNK), ""))
        end = stream.tell()
        # A piece from the middle reads like the whole when it keeps the first bytes and the alignment.
        tail = head[:4] + stream.read(end - stream.seek(max(end - limit, 0) // 4 * 4))
    # The first line is cut, and half a secret is no longer recognised as one.
    lines = decode_prose(tail).split("\n")[1 + decode_prose(head[:4]).count("\n") :]
    return redact_keeping_lines("\n".join(lines)), count + 1 - len(lines)


def _is_binary(text: str, head: bytes) -> bool:
    """Return whether the file is no text. A few NULs are no sign: a log that was rotated under its writer has them."""
    odd = len(re.findall("[\x00-\x06\x0e-\x1a\x1c-\x1f\ue000-\uf8ff\ufffd]", text.strip("\0")))
    return odd > 2 + len(text) / 50 or head.startswith(b"%PDF-")


def redact_keeping_lines(text: str) -> str:
    """Redact the text as a whole, since a private key spans lines, and add blank lines to keep the lines' numbers."""
    before = clean(text).split("\n")
    after = redact(text, limit=10 * len(text) + 100).split("\n")
    lost = len(before) - len(after)
    lines: list[str] = []
    for line in after:
        if lost > 0 and line.strip() and REDACTED not in line:
            try:
                gap = before.index(line, len(lines), len(lines) + lost + 1) - len(lines)
            except ValueError:
                gap = 0
            lines += [""] * gap
            lost -= gap
        lines.append(line)
    return "\n".join(lines)
