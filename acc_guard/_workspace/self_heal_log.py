"""``memory/self-heal.md``: one entry for each healing cycle, beside any that the agent writes itself."""

import heapq
import re
from collections.abc import Container, Iterator
from dataclasses import replace
from pathlib import Path

from acc_guard._failures import inert
from acc_guard._failures.redact import redact
from acc_guard._patterns import keys
from acc_guard._patterns.repository import Repository
from acc_guard._records.codec import digest
from acc_guard._records.episode import Attempt, Episode
from acc_guard._workspace.backups import Backups
from acc_guard._workspace.cycle_mark import MARK, id_of, mark_of
from acc_guard._workspace.editing import Edit, Lines, edit_file
from acc_guard._workspace.writing import Written

NAME = "memory/self-heal.md"
KEPT = 1000
NOTED = keys.LOCAL + "self-heal/"
"""Under it, by agent, the ids of the cycles that have been written."""
_MAX_TEXT, _MAX_TITLE = 300, 100
_HEADING = "## Self-heal: "
_FIELD = re.compile(r"- (?:Signature|Class|Attempt\d+|Final|Artifact/Evidence|Reusable rule):")


def write(workspace: Path, repository: Repository, agent: str | None, backups: Backups) -> Written:
    """The cycles of one agent, or with None of all.

    The file's marks cover a crash before the store has noted them, and a new store. The store's note covers
    entries that a person has deleted. Only the newest ``KEPT`` count, so one that was dropped never returns.
    """
    key = NOTED + digest(agent)
    stored = (repository.records.get(key) or {}).get("ids")
    noted = {id_ for id_ in stored if isinstance(id_, str)} if isinstance(stored, list) else set()
    cycles = (e for e in repository.episodes if e.kind == "healing" and not e.source and agent in (None, e.agent))
    latest = {id_of(episode): episode for episode in heapq.nlargest(KEPT, cycles, key=id_of)}

    def change(data: bytes) -> Edit:
        lines = Lines.of(data)
        present = {mark[1] for line in lines.text if (mark := MARK.search(line))}
        kept = set(heapq.nlargest(KEPT, {*present, *latest}))
        new = [_entry(latest[id_]) for id_ in sorted(latest.keys() & kept - present - noted)]
        if not new:
            return Edit(data)
        dropped = set(_lines_to_drop(lines.text, kept))
        rest = [index for index in range(len(lines.raw)) if index not in dropped]
        gap = "\n" * ((not lines.has_end(rest[-1])) + bool(lines.text[rest[-1]].strip())) if rest else ""
        return Edit(b"".join([lines.bom, *(lines.raw[i] for i in rest), lines.spelling.encode(gap + "\n".join(new))]))

    written = edit_file(workspace / NAME, change, backups, appendable=True)
    if not latest.keys() <= noted:
        repository.records.update(key, lambda _: {"ids": sorted(latest)})
    if written.changed and len(latest) == KEPT and noted.isdisjoint(latest):
        return replace(written, notes=(*written.notes, f"It keeps the latest {KEPT:,} cycles; `export` has all."))
    return written


def is_all_ours(text: str) -> bool:
    lines = text.split("\n")
    ours = set(_lines_to_drop(lines, ()))
    return all(index in ours or not line.strip() for index, line in enumerate(lines))


def entries(text: list[str]) -> Iterator[tuple[str, list[int]]]:
    """Each of our entries by its episode's id, with the indexes of those of its lines that we wrote."""
    ours: list[int] = []
    for index, line in enumerate(text):
        if line.startswith(_HEADING):
            ours = [index]
        elif ours and _FIELD.match(line):
            ours.append(index)
        elif ours and (mark := MARK.fullmatch(line.strip())):
            has_gap = index + 1 < len(text) and not text[index + 1].strip()
            yield mark[1], [*ours, *range(index, index + 1 + has_gap)]
            ours = []


def _lines_to_drop(text: list[str], kept: Container[str]) -> Iterator[int]:
    """Of our older entries. One to which a person has added a line stays."""
    start = None
    for index, line in enumerate(text):
        if line.startswith(_HEADING):
            start = index
        elif start is not None and line.strip() and not _FIELD.match(line):
            if (mark := MARK.fullmatch(line.strip())) and mark[1] not in kept:
                has_gap = index + 1 < len(text) and not text[index + 1].strip()
                yield from range(start, index + 1 + has_gap)
            start = None


def _entry(episode: Episode) -> str:
    title = ": ".join(filter(None, (episode.objective, episode.tool)))
    lines = [
        f"{_HEADING}{episode.at:%Y-%m-%d %H:%M} {_text(title, _MAX_TITLE)}",
        f"- Signature: {_text(episode.signature)}",
        f"- Class: {episode.category.value}",
        *(f"- Attempt{number}: {_attempt(attempt)}" for number, attempt in enumerate(episode.attempts, 1)),
        f"- Final: {_text(episode.outcome)}",
        f"- Artifact/Evidence: {_text(episode.evidence)}",
        f"- Reusable rule: {_text(episode.rule)}",
        mark_of(episode),
    ]
    return "".join(f"{line.rstrip()}\n" for line in lines)


def _attempt(attempt: Attempt) -> str:
    # The last arrow parts the action from its result.
    result = "success" if attempt.ok else _text(attempt.error or "failed").replace("->", "-&gt;")
    return f"{_text(attempt.detail or attempt.action)} -> {result}"


def _text(text: str, limit: int = _MAX_TEXT) -> str:
    return inert.markdown(redact(text), limit)
