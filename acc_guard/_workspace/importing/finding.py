"""The files to import from a folder. Only known places are looked at, since a workspace may hold whole projects."""

import os
from collections.abc import Iterator
from pathlib import Path

from acc_guard._errors import InputError
from acc_guard._workspace.mining_files import LEARNED, WATERMARK
from acc_guard._workspace.notes import files

LEARNINGS = ".learnings"
STOCK_NAMES = ("errors.md", "learnings.md", "feature_requests.md")
_MEMORY = ("acc-state.json", "brain-events.jsonl", "self-heal.md", "error-notebook.md", WATERMARK, LEARNED)
_SKILLS = ("skills", ".agents/skills", ".claude/skills", ".codex/skills", ".openclaw/skills")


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


def learnings_in(workspace: Path) -> Iterator[Path]:
    return _everything(workspace / LEARNINGS)


def notes_in(folder: Path) -> Iterator[Path]:
    """Of a workspace, or of a ``memory`` folder or one within it."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}")

    names = {child.name.lower() for child in _children(folder)}
    is_workspace = not names.isdisjoint({files.FOLDER, LEARNINGS, "agents.md", "acc-guard.toml", ".acc-guard", ".git"})
    is_within = not is_workspace and files.is_note(folder / "note.md")
    return (files.within if is_within else files.under)(folder, refuse)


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
