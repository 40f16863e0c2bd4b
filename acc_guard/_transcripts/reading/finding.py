"""From what the user names to the files to read."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from acc_guard._transcripts.reading import database, files
from acc_guard._transcripts.reading.listener import Listener
from acc_guard._transcripts.reading.source import STDIN, Source, Unreadable

_FOREIGN_FOLDERS = frozenset({".git", ".acc-guard", "node_modules", "__pycache__"})
# What hosts keep beside their transcripts: not worth a word on every run.
_COMPANIONS = ("sessions.json", "sessions-index.json", ".meta.json", ".lock", "-wal", "-shm", "-journal", ".DS_Store")
_ROTATED = re.compile(r"\.([0-9]{1,3})(?:\.gz|\.zst)?$")


def find(paths: Sequence[str], listener: Listener, missing: Callable[[Unreadable], None] | None = None) -> list[Path]:
    """Each file once, oldest first. In a folder or among a pattern's matches, what is no transcript is passed over.

    For a path that does not exist, InputError is raised, or given to ``missing``.
    """
    found: dict[str, Path] = {}
    for text in paths:
        try:
            for path in _named(text, listener):
                found.setdefault(text if text == "-" else os.path.realpath(path), path)
        except Unreadable as error:
            if missing is None:
                raise
            missing(error)
    oldest_first = sorted(found.values(), key=lambda path: (_changed(path), -_rotations(path), str(path)))
    listener.expect(oldest_first)
    return oldest_first


def _named(text: str, listener: Listener) -> Iterator[Path]:
    path = Path(os.path.expanduser(text))  # noqa: PTH111  # pathlib's raises for an unknown user.
    if text == "-":
        yield STDIN
    elif text and os.path.isdir(path):  # noqa: PTH112  # pathlib's raises where it may not look.
        yield from _transcripts(path, listener)
    elif text and os.path.exists(path):  # noqa: PTH110
        yield path.absolute() if path == STDIN else path
    elif glob.escape(text) != text:
        matches = sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207  # pathlib's takes no absolute pattern.
        if not matches:
            listener.passed_over(path, "", "nothing matches")
        for match in matches:
            yield from _transcripts(Path(match), listener)
    else:
        raise Unreadable(path, "no such file or folder")


def _transcripts(top: Path, listener: Listener) -> Iterator[Path]:
    for path in _walk(top, listener):
        try:
            if path.name.endswith(_COMPANIONS) or not path.is_file():
                continue
            if database.is_database(path):
                database.check(path)
            else:
                with Source(path, Listener()) as source:
                    files.check(source)
        except Unreadable as error:
            listener.passed_over(path, "", error.reason)
        except OSError as error:
            listener.passed_over(path, "", error.strerror or "cannot be read")
        else:
            yield path


def _walk(top: Path, listener: Listener) -> Iterator[Path]:
    def refused(error: OSError) -> None:
        listener.passed_over(Path(error.filename), "", error.strerror or "cannot be read")

    if not os.path.isdir(top):  # noqa: PTH112
        yield top
        return
    for folder, folders, names in os.walk(top, onerror=refused):
        folders[:] = sorted(set(folders) - _FOREIGN_FOLDERS)
        yield from (Path(folder, name) for name in sorted(names))


def _rotations(path: Path) -> int:
    """``log.2`` came before ``log.1``, and that before ``log``, though their times may be equal."""
    return int(found[1]) if (found := _ROTATED.search(path.name)) else 0


def _changed(path: Path) -> float:
    try:
        return float("inf") if path == STDIN else path.stat().st_mtime
    except OSError:
        return 0
