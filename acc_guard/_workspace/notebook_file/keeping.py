"""Bringing an entry in the file up to date, while as much as possible of it stays as its author wrote it."""

import re
from dataclasses import replace

from acc_guard._records.problem import Problem
from acc_guard._workspace.notebook_file.document import Entry, parse
from acc_guard._workspace.notebook_file.fields import sections_in
from acc_guard._workspace.notebook_file.marker import FIELDS, OPENING, comment_for
from acc_guard._workspace.notebook_file.rendering import heading_of, render_entry, render_field, render_note

_SPACER = re.compile(r"\s*(?:[-*_]{3,}\s*)?")


def updated(entry: Entry, problem: Problem) -> str:
    """The entry's text, changed until it reads as ``problem``."""
    heading, *body = _without_comment(entry.text)
    level = heading.split()[0]
    fresh = level + render_entry(problem).removeprefix("###")
    if entry.fault or [heading, *body] == _as_we_write(entry, problem):
        return fresh
    if (stale := _stale(_joined(heading, body, problem), problem)) is None:
        return fresh
    if "title" in stale:
        is_same = entry.safe["title"] == problem.title
        heading = heading_of(replace(problem, title=entry.values["title"]) if is_same else problem, level)
    text = _joined(heading, _mended(body, stale, problem), problem)
    return text if _stale(text, problem) == {} else fresh


def loses_words(entry: Entry, new: str, problem: Problem | None) -> bool:
    """Whether a line that we did not write is missing from the ``new`` text."""
    lost = set(map(str.strip, _without_comment(entry.text))) - {"", *map(str.strip, new.split("\n"))}
    if entry.marker and not entry.changes and not entry.fault:
        marker = entry.marker
        blank = Problem(id=marker.id, title="", date=marker.date, updated=marker.updated)
        lost -= set(map(str.strip, _as_we_write(entry, problem or blank)))
    return bool(lost)


def _as_we_write(entry: Entry, problem: Problem) -> list[str]:
    return _without_comment(render_entry(replace(problem, number=entry.number, **entry.safe)))


def _without_comment(text: str) -> list[str]:
    return [line for line in text.split("\n") if not line.startswith(OPENING)]


def _joined(heading: str, body: list[str], problem: Problem) -> str:
    return "\n".join([heading, comment_for(problem), *body]).rstrip("\n")


def _stale(text: str, problem: Problem) -> dict[str, object] | None:
    """The fields that the text lacks or has otherwise, as it has them. None if it is not one entry."""
    document = parse(text)
    if len(document.entries) != 1 or document.loose:
        return None
    [entry] = document.entries
    names = {*entry.changes, *(name for name in FIELDS if name not in entry.values and getattr(problem, name))}
    names |= {"title"} if entry.number != problem.number else set()
    return None if entry.fault and not names else {name: entry.safe.get(name) for name in FIELDS if name in names}


def _mended(body: list[str], stale: dict[str, object], problem: Problem) -> list[str]:
    """A stale field's section is replaced where it stands, and a missing one is added."""
    due = {name: render_field(problem, name) for name in stale if name not in ("title", "notes")}
    lines: list[str] = []
    for name, section in sections_in("\n".join(body)):
        if name not in stale or name in ("title", "notes"):
            lines.append(section)
        elif name in due:
            lines.append(due.pop(name) + _tail(section))
    held = stale.get("notes", problem.notes)
    notes = [render_note(*note) for note in problem.notes.items() if isinstance(held, dict) and note[0] not in held]
    first = [due.pop(name) for name in ("date", "severity") if name in due]
    text = "\n".join(["", *first, *lines] if first else lines)
    tail = _tail(text)
    return ("\n\n".join([text.removesuffix(tail), *notes, *due.values()]) + tail).split("\n")


def _tail(text: str) -> str:
    """The blank lines and rules at its end."""
    lines = text.split("\n")
    end = len(lines)
    while end > 1 and _SPACER.fullmatch(lines[end - 1]):
        end -= 1
    return "".join(f"\n{line}" for line in lines[end:])
