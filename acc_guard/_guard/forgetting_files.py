"""Finds forgotten words in files, and clears them from ours: the views, their backups and the hooks' tasks.

Each function raises one of ``FAULTS`` if it cannot finish, and may then be called again.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from acc_guard._config.places import Places
from acc_guard._config.settings import Settings
from acc_guard._memory import tombstones
from acc_guard._memory.agent_records import AgentRecords
from acc_guard._memory.opening import open_for_commands
from acc_guard._records.codec import digest, words_in
from acc_guard._records.errors import InputError, StoreError
from acc_guard._store.database import TASKS
from acc_guard._store.locks import locked, locked_file
from acc_guard._store.shared.outbox import FILE_TOMBSTONES
from acc_guard._workspace import (
    logs,
    notebook_sync,
    pages,
    passages,
    rule_files,
    searched_files,
    state_reader,
    state_writer,
    writing,
)
from acc_guard._workspace.searched_files import Roots, read_tail
from acc_guard._workspace.writing import Backups, Lines, read_bytes, replace_file

FAULTS = (StoreError, InputError, OSError)
_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*"')
_ALSO_SEARCHED = ("MEMORY.md", "memory", ".learnings", pages.STATE_PAGE)
_MAX_BYTES = 100_000_000
_WORDS = 10
"""A line is known by so many of its first words, since a view may show no more."""
_SHORTEST = 12
"""A phrase of fewer bytes is found only where it is a whole line."""
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt])|&(?:lt|gt|amp);")

_Phrase = tuple[str, ...]


class Phrases:
    """Finds texts in the lines of a file, however that has escaped them or cut them short."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._longest: dict[_Phrase, set[_Phrase]] = defaultdict(set)
        """This maps the longest line of each text to all its lines."""
        self._by_start: dict[_Phrase, set[_Phrase]] = defaultdict(set)
        for text in set(texts):
            if lines := {phrase for line in text.split("\n") if (phrase := tuple(words_in(line)[:_WORDS]))}:
                self._longest[max(sorted(lines), key=_size)] |= lines
                for phrase in lines:
                    self._by_start[phrase[:2]].add(phrase)

    def __bool__(self) -> bool:
        return bool(self._longest)

    def digests(self) -> list[list[str]]:
        """Return what ``DigestedPhrases`` needs: for each text a digest of each line, and the longest's first."""
        return sorted([digest(key), *sorted(map(digest, lines - {key}))] for key, lines in self._longest.items())

    def places(self, lines: Sequence[str]) -> list[int]:
        """Return the indexes of the lines that hold a text. Its lesser lines count only beside its longest."""
        found = {index: phrases for index, line in enumerate(lines) if (phrases := self._in(line))}
        held = {each for phrases in found.values() for phrase in phrases for each in self._longest.get(phrase, ())}
        return [index for index, phrases in found.items() if not held.isdisjoint(phrases)]

    def _in(self, line: str) -> set[_Phrase]:
        words = _words(line)
        return {
            phrase
            for at in range(len(words))
            for start in (words[at : at + 1], words[at : at + 2])
            for phrase in self._by_start.get(start, ())
            if words[at : at + len(phrase)] == phrase and (_size(phrase) >= _SHORTEST or phrase == words)
        }


class DigestedPhrases(Phrases):
    """Finds the same lines without knowing the words, as a machine must that has only a tombstone."""

    def __init__(self, digests: Iterable[Sequence[str]]) -> None:
        super().__init__(())
        for lines in digests:
            self._longest[lines[0],] |= {(line,) for line in lines}
        self._all = {phrase for lines in self._longest.values() for phrase in lines}

    def _in(self, line: str) -> set[_Phrase]:
        words = _words(line)
        runs = {words[at : at + length] for at in range(len(words)) for length in range(1, _WORDS + 1)}
        return self._all & {(digest(run),) for run in runs if _size(run) >= _SHORTEST or run == words}


def _words(line: str) -> _Phrase:
    return tuple(words_in(_ESCAPE.sub(lambda match: chr(int(match[1] or "20", 16)), line)))


def _size(phrase: _Phrase) -> int:
    """The length is counted in bytes, since Chinese says as much in a third of the characters."""
    return len(" ".join(phrase).encode(errors="replace"))


def run_all(steps: Iterable[Callable[[], object]]) -> None:
    """Run every step, and then raise the first fault. A file that cannot be written must not keep words in others."""
    faults = []
    for step in steps:
        try:
            step()
        except FAULTS as fault:
            faults.append(fault)
    if faults:
        raise faults[0]


def announce(memory: AgentRecords, phrases: Phrases, scopes: list[str]) -> None:
    """Leave a tombstone for the other machines of a shared store. ``scopes`` are the digests of those that go whole."""
    if memory.places.server and (phrases or scopes):
        going, tombstone = {"phrases": phrases.digests(), "scopes": scopes}, tombstones.tombstone_change()
        memory.repository.records.update(
            FILE_TOMBSTONES + digest(going, length=32), lambda old: going | (tombstone(old) or {})
        )


def follow(places: Places, settings: Settings, keys: Iterable[str]) -> None:
    """Act on the tombstones that ``announce`` has left. A machine that has fetched them runs this in a new process."""
    with closing(open_for_commands(places, settings, lambda _: None, follows=False)) as repository:
        memory, found = AgentRecords.at(repository, places), list(filter(None, map(repository.records.get, keys)))
        for scope in {scope for each in found for scope in each.get("scopes", ())}:
            clear_tasks(places.store, scope)
        if phrases := DigestedPhrases(lines for each in found for lines in each.get("phrases", ())):
            # The views go first, or the next sync could make a new backup of the words.
            run_all([partial(rewrite_views, memory), partial(clear_backups, memory, phrases)])
            refresh_evidence(memory)


def clear_tasks(store: Path, scope: str) -> None:
    """Remove the stored tasks of the scope with this digest, which hold its arguments and errors."""
    for path in (store / TASKS).glob("*.json"):
        # An event that is under way would store its task again.
        with suppress(FileNotFoundError), locked_file(path.with_suffix(".lock")):
            try:
                is_theirs = json.loads(path.read_bytes()).get("scope", "") == scope
            except (ValueError, AttributeError):
                is_theirs = True  # Nobody can use a damaged one, and it may be anybody's.
            if is_theirs:
                path.unlink()


def rewrite_views(memory: AgentRecords) -> None:
    """Bring the files that a sync has written in step with the store. It makes no new one."""
    if memory.places.workspace.is_dir():
        with locked(memory.store, memory.places.workspace):
            run_all(_writers(memory))


def _writers(memory: AgentRecords) -> Iterator[Callable[[], object]]:
    workspace, repository, backups = memory.places.workspace, memory.repository, Backups(memory.store)
    yield from (write for _, write in pages.daily_file_changes(workspace, memory, adding=False))
    yield from (write for _, write in logs.removals(workspace, repository, backups))
    # Until this store's first sync, files of these names are a person's or another store's.
    if writing.has_written(repository, pages.STATE_PAGE):
        for path, write in ((notebook_sync.PATH, notebook_sync.write), (state_reader.PATH, state_writer.write)):
            if (workspace / path).exists():
                yield partial(write, workspace, repository, memory.agent, backups)
        if (workspace / pages.STATE_PAGE).exists():
            yield partial(pages.write_state_page, workspace, repository, repository.patterns(), backups)
    for name in rule_files.NAMES:
        if writing.has_written(repository, name) and (workspace / name).exists():
            yield partial(rule_files.write, workspace, repository, name, backups)


def clear_backups(memory: AgentRecords, phrases: Phrases) -> None:
    """Take the words out of our copies of workspace files. The rest stays, since it may be a person's only copy."""
    beside = memory.places.workspace / f"{state_reader.PATH}.bak"
    for path in (*(memory.store / "backups").glob("*.bak"), beside) if phrases else ():
        lines = Lines.of(read_bytes(path, _MAX_BYTES))
        if places := phrases.places(lines.text):
            raw, is_json = list(lines.raw), ".json" in path.name
            for index in places:
                raw[index] = lines.encoding.encode(_blanked(lines.text[index], phrases) + "\n") if is_json else b""
            replace_file(path, b"".join([lines.bom, *raw]))


def _blanked(line: str, phrases: Phrases) -> str:
    """Return a line of JSON that is still valid, if its strings are what holds the words."""
    strings = _STRING.findall(line)
    held = {strings[index] for index in phrases.places(strings)}
    return _STRING.sub(lambda match: '""' if match[0] in held else match[0], line) if held else ""


def search_files(memory: AgentRecords, phrases: Phrases, spoken: Phrases, sources: Iterable[str]) -> list[str]:
    """Return each ``FILE:LINE`` that still holds the words. The lines with ``spoken`` ones are no longer read."""
    workspace, settings, found = memory.places.workspace, memory.settings.evidence, list[str]()
    roots = [*settings.roots, *_ALSO_SEARCHED, *sources] if phrases else []
    for file in Roots(workspace, memory.store).files(roots):
        try:
            text, first = read_tail(file.path, settings.max_file_bytes)
        except (OSError, ValueError):
            continue
        lines = text.split("\n")
        if places := phrases.places(lines):
            found.append(f"{file.name}:{first + places[0]}")
            searched_files.forget_lines(
                memory.repository.records, file.name, (lines[at] for at in spoken.places(lines))
            )
    return found


def refresh_evidence(memory: AgentRecords) -> None:
    """Where the workspace has been indexed, read its changed files again."""
    if passages.is_indexed(memory.places.workspace, memory.store):
        passages.refresh(memory.places.workspace, memory.store, memory.settings)
