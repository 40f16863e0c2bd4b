"""Finding the agent's folder, and reading its files so that a broken one is reported and stops no other."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from acc_guard._config.places import as_path
from acc_guard._errors import InputError
from acc_guard._failures import inert
from acc_guard._patterns.haul import Skip
from acc_guard._records.codec import Json
from acc_guard._textfile import decode_prose
from acc_guard._workspace import json_text

BASE = "ANIMA_FACTS_BASE"
MAX_BYTES = 100_000_000
_OF_AN_AGENT = ("facts/episodic", "facts/semantic", "exp_history.jsonl", "palace/index.json", "pyramid/rules.jsonl")
_OF_A_WORKSPACE = ("MEMORY.md", "memory", ".learnings", "AGENTS.md")
_LISTED = 20


def is_anima(folder: Path) -> bool:
    """One agent's folder, or a facts base. A workspace that holds such a folder is still a workspace."""
    return _has(folder, _OF_AN_AGENT) or (not _has(folder, _OF_A_WORKSPACE) and bool(_agents_in(folder)))


def folders_in_base(agent: str) -> list[Path]:
    """The agent's folder under ANIMA_FACTS_BASE; none if that is unset. Raises InputError if it is set and has none."""
    given = os.environ.get(BASE, "").strip().strip("\"'")
    try:
        return [own_folder(as_path(BASE, given), agent)] if given else []
    except InputError as error:
        raise InputError(f"{BASE}: {error}") from None


def own_folder(folder: Path, agent: str) -> Path:
    if _has(folder, _OF_AN_AGENT):
        return folder
    if not (agents := _agents_in(folder)):
        raise InputError(f"{folder}: holds no folder of an Anima agent")
    alike = [path for path in agents if path.name.casefold() == agent.casefold()]
    if len(matches := [path for path in alike if path.name == agent] or alike) == 1:
        return matches[0]
    names = ", ".join(inert.line(path.name) for path in agents[:_LISTED]) + ", ..." * (len(agents) > _LISTED)
    raise InputError(
        f"{folder}: has no folder for the agent {inert.quoted(agent)}, only for {names}; "
        "choose one with --agent, or give its folder"
    )


def _has(folder: Path, names: tuple[str, ...]) -> bool:
    return any(os.path.exists(folder / name) for name in names)  # noqa: PTH110  # Path's raises where we may not search.


def _agents_in(base: Path) -> list[Path]:
    try:
        return [child for child in sorted(base.iterdir()) if _has(child, _OF_AN_AGENT)]
    except OSError:
        return []


class Folder:
    """Files are named by their path within it, with forward slashes."""

    def __init__(self, root: Path, skipped: list[Skip]) -> None:
        self._root, self._skipped = root, skipped
        self._unread = dict.fromkeys(self._walk(""))

    def skip(self, place: str, reason: str) -> None:
        self._skipped.append(Skip(place, reason))

    def names(self, folder: str = "", suffix: str = "") -> list[str]:
        """Of the files that have not been read."""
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
        """Each line's place and object."""
        for number, line in enumerate((self.text(name) or "").split("\n"), 1):
            place = f"{name}: line {number}"
            if line.strip() and (row := self._object(line.lstrip("\ufeff"), place)) is not None:
                yield place, row

    def _object(self, text: str, place: str) -> Json | None:
        try:
            value: Any = json_text.parse(text)
        except ValueError as error:
            self.skip(place, json_text.cause_of(error))
            return None
        if isinstance(value, dict):
            return value
        self.skip(place, "not a JSON object")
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
