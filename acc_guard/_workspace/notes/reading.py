"""MEMORY.md as facts, and any other notes file as episodes."""

import re
from dataclasses import replace
from datetime import MAXYEAR, MINYEAR, UTC, datetime
from pathlib import PurePosixPath
from typing import Any, TypeVar

from acc_guard._failures.redact import REDACTED, printable, redact
from acc_guard._patterns.haul import Haul, Skip
from acc_guard._records.episode import Episode
from acc_guard._records.fact import Fact, fact_id
from acc_guard._transcripts.reading import dumps
from acc_guard._workspace.evidence.files import redacted
from acc_guard._workspace.labelled import plain
from acc_guard._workspace.notes import parts
from acc_guard._workspace.notes.cleaning import front_matter
from acc_guard._workspace.times import date_in_name, time_in

HEADING = "heading"
"""In the ``data`` of each record that is made here, and of no other."""

Note = TypeVar("Note", bound=Episode | Fact)

_MAX_TAGS, _MAX_TAG = 20, 60
_TITLE = re.compile(r"\s*# MEMORY\.md\b")


def is_long_term(text: str) -> bool:
    return _TITLE.match(text) is not None


def read_long_term(text: str, name: str, haul: Haul) -> None:
    _read(text, name, haul, long_term=True)


def read_daily(text: str, name: str, haul: Haul) -> None:
    _read(text, name, haul, long_term=False)


def _read(text: str, name: str, haul: Haul, *, long_term: bool) -> None:
    """``name`` is the file's within its workspace."""
    source, had_marks = printable(redact(name)), REDACTED in text
    fields, text = front_matter(redacted(plain(text)))
    tags = tuple(dict.fromkeys(tag[:_MAX_TAG] for tag in fields.get("tags", ())))[:_MAX_TAGS]
    day = _day(source, fields)
    if dumps.is_dump(text):
        found = parts.of_session(text, day, haul.skipped)
    else:
        found = parts.of_sections(text, day, haul.skipped, long_term=long_term)
    first: dict[str, int] = {}
    for part in found:
        if part.text in first:
            haul.skipped.append(Skip(f"line {part.line}", f"repeats line {first[part.text]}"))
            continue
        first[part.text] = part.line
        haul.redacted += REDACTED in part.text and not had_marks
        # With no day of its own, a date to come is a deadline.
        at = _in_utc(part.at) if part.at and (day or part.at < haul.now) else haul.now
        shared: dict[str, Any] = {"tags": tags, "source": source, "data": {HEADING: part.heading}}
        if long_term:
            fact = Fact(id="", agent=haul.agent, text="", at=min(at, haul.now), updated=haul.now, **shared)
            haul.facts.append(worded(fact, part.text, haul))
        else:
            haul.episodes.append(
                worded(Episode(id="", kind="note", at=at, agent=haul.agent, **shared), part.text, haul)
            )
    haul.skipped.sort(key=lambda skip: int(skip.place.removeprefix("line ") or 0))


def worded(record: Note, text: str, haul: Haul) -> Note:
    """Its id is made of its words, and of no path."""
    is_fact = isinstance(record, Fact)
    id_ = fact_id(haul.agent, "noted", text) if is_fact else haul.episode_id(record.at, haul.agent, text)
    return replace(record, id=id_, text=text)


def _in_utc(at: datetime) -> datetime:
    return at.astimezone(UTC) if MINYEAR < at.year < MAXYEAR else at.replace(tzinfo=UTC)


def _day(name: str, fields: dict[str, list[str]]) -> datetime | None:
    """The front matter knows best, then the file's name, then its folders, as in ``2026/04/06.md``."""
    stated = (time_in(value) for field in ("date", "created", "created_at") for value in fields.get(field, ()))
    return next(filter(None, stated), None) or date_in_name(PurePosixPath(name).name) or date_in_name(name)
