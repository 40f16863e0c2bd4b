"""Which of a workspace's files are notes."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

FOLDER, LONG_TERM = "memory", "memory.md"

_DATED = re.compile(r"[12]\d{3}-[01]\d-[0-3]\d")
_SUFFIXES = (".md", ".markdown")
# Hidden files and editors' leftovers; then what we, the scripts that we replace and OpenClaw's dreaming write.
_NO_NOTE = re.compile(
    r"(?i)[.#~].*|.*\.(?:tmp|bak|orig)(?:\.[\w-]+)*\.md|node_modules|readme\.md"
    r"|self-heal\.md|error-notebook\.md|acc[-_]state\.md|(?:team[-_])?rankings?(?:\.md)?|dreaming|dreams\.md"
)


def name_of(path: Path) -> str:
    """From ``memory/`` on, so that it stays the same when the workspace moves."""
    parts = Path(os.path.normpath(path.absolute())).parts
    start = max((index for index, part in enumerate(parts[:-1]) if part.lower() == FOLDER), default=-1)
    return "/".join(parts[start:])


def is_note(path: Path) -> bool:
    """By its name and place alone."""
    return is_markdown(path.name) and (is_named_as_note(path.name) or "/" in name_of(path))


def is_named_as_note(name: str) -> bool:
    return is_markdown(name) and (name.lower() == LONG_TERM or _DATED.match(name) is not None)


def is_markdown(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES) and not is_ignored(name)


def is_ignored(name: str) -> bool:
    return _NO_NOTE.fullmatch(name) is not None


def under(workspace: Path, refused: Callable[[OSError], None]) -> Iterator[Path]:
    """Those at its top, and all in ``memory/``. A folder that is a link is not entered, but for ``memory/`` itself."""
    names = next(os.walk(workspace, onerror=refused), ("", [], []))[2]
    yield from (workspace / name for name in sorted(names) if is_named_as_note(name))
    if os.path.isdir(workspace / FOLDER):  # noqa: PTH112  # Path's raises where we may not search.
        yield from within(workspace / FOLDER, refused)


def within(top: Path, refused: Callable[[OSError], None]) -> Iterator[Path]:
    for folder, folders, names in os.walk(top, onerror=refused):
        folders[:] = sorted(name for name in folders if not is_ignored(name))
        yield from (Path(folder, name) for name in sorted(names) if is_markdown(name))
