"""The files to import from a folder. Only known places are looked at, since a workspace may hold whole projects."""

import os
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

from acc_guard._errors import InputError
from acc_guard._workspace.mining_files import LEARNED, WATERMARK

LEARNINGS = ".learnings"
STOCK_NAMES = ("errors.md", "learnings.md", "feature_requests.md")
_MEMORY = ("acc-state.json", "brain-events.jsonl", "self-heal.md", "error-notebook.md", WATERMARK, LEARNED)
_SKILLS = ("skills", ".agents/skills", ".claude/skills", ".codex/skills", ".openclaw/skills")
_NOT_YET = {
    "memory.md": "long-term memory",
    "exp_history.jsonl": "Anima's history",
    "episodic_*.md": "Anima's facts",
    "semantic_*.md": "Anima's facts",
    "[12][0-9][0-9][0-9]-[01][0-9]-[0-3][0-9]*.md": "daily notes",
}


def is_learnings(folder: Path) -> bool:
    """A copy often loses the name, so a folder of nothing but Markdown with one of the stock files is one too."""
    if folder.resolve().name.lower().lstrip("._") == "learnings":
        return True
    children = _children(folder)
    is_flat = all(child.suffix.lower() == ".md" or child.name.startswith(".") for child in children)
    names = {child.name.lower() for child in children}
    return is_flat and not names.isdisjoint(STOCK_NAMES) and names.isdisjoint({LEARNINGS, "memory.md", "agents.md"})


def lies_in_learnings(file: Path) -> bool:
    try:
        return file.suffix.lower() == ".md" and is_learnings(file.resolve().parent)
    except InputError:
        return False


def files_in(folder: Path) -> Iterator[tuple[Path, bool]]:
    """Each file, and whether it lies in a ``.learnings`` folder."""
    if is_learnings(folder):
        yield from ((path, True) for path in _everything(folder))
        return
    skills = [skill for place in _SKILLS for skill in _children(folder / place)]
    for home in (folder, *skills):
        yield from ((path, True) for path in _everything(home / LEARNINGS))
    for path in (*_children(folder), *_children(folder / "memory")):
        if path.name.lower() in _MEMORY:
            yield path, False


def left_in(folder: Path) -> Iterator[tuple[Path, str]]:
    """The first file of each kind that we know and do not import, with the reason."""
    seen: set[str] = set()
    for path in (*_children(folder), *_children(folder / "memory")):
        if (reason := not_yet(path.name)) and reason not in seen:
            seen.add(reason)
            yield path, reason


def not_yet(name: str) -> str | None:
    kinds = (kind for shape, kind in _NOT_YET.items() if fnmatch(name.lower(), shape))
    return next((f"this release does not import {kind}" for kind in kinds), None)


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
        raise InputError(f"{folder}: {error.strerror}; nothing was imported") from None
