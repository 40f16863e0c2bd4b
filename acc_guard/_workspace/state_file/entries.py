"""From the file's entries to patterns."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from acc_guard._failures import inert, signature
from acc_guard._failures.redact import printable, redact
from acc_guard._patterns.haul import Haul, Skip
from acc_guard._records.codec import Json
from acc_guard._records.failure import Category
from acc_guard._records.pattern import RECENT, Pattern, pattern_id, signature_of_name
from acc_guard._records.severity import Severity, level
from acc_guard._workspace.state_file import values
from acc_guard._workspace.state_file.layout import IDENTITY, RESOLUTION_TYPES, RESOLVED, SOURCE
from acc_guard._workspace.state_file.values import Fields

_HASH = re.compile(r"[0-9a-f]{16}")
_CATEGORIES = {category.value: category for category in Category}
_DERIVED = ("activeDurationDays", "peakSeverity", "totalOccurrences")


class Entry(NamedTuple):
    section: str
    name: str
    given: Any
    written: Json
    """What acc-guard noted of it when it wrote the file."""


def pattern_of(entry: Entry, limits: Json, haul: Haul) -> Pattern | None:
    name = printable(redact(entry.name))
    place, is_resolved = f"{entry.section}.{inert.quoted(name, 60)}", entry.section == RESOLVED
    if (given := _as_object(entry)) is None:
        haul.skipped.append(Skip(place, "not an object with the pattern's fields"))
        return None
    fields = Fields({key: entry.written[key] for key in IDENTITY if key in entry.written} | given, place, haul.skipped)
    tool, mark, version = _identity(fields, name)
    if not mark:
        haul.skipped.append(Skip(place, "the name has no letter or digit"))
        return None
    lesson, failed = fields.inner("lesson"), fields.inner("failedLesson")
    first_seen, last_seen, closed_at = _times(fields, is_resolved, haul.now)
    before = fields.take(values.moment, "previouslyResolvedOn") or lesson.take(values.moment, "previouslyResolvedOn")
    regressions = _regressions(fields, entry, bool(before) or lesson.rest.get("resolutionType") == "regression-fixed")
    example, contexts = _texts(fields, name, is_named=not version and tool is None)
    own_limits = fields.rest.pop("thresholds", None)
    count = fields.take(values.whole, "count") or lesson.take(values.whole, "totalOccurrences")
    stated = fields.take(values.severity, "severity") or lesson.take(values.severity, "peakSeverity")
    advice = [lesson.take(values.advice, "mitigation"), fields.take(values.advice, "lessonLearned", "mitigation")]
    return Pattern(
        id=pattern_id(tool, mark),
        tool=tool,
        signature=mark,
        signature_version=version,
        category=_CATEGORIES.get(fields.take(values.text, "category") or "", Category.UNKNOWN),
        example=example,
        count=count or 1,
        first_seen=first_seen,
        last_seen=last_seen,
        closed_at=closed_at,
        contexts=contexts,
        mitigation=next(filter(None, advice if is_resolved else advice[::-1]), None)
        or lesson.take(values.advice, "summary"),
        last_ending=fields.take(values.text, "lastEnding") or "",
        regressions=regressions,
        resolved_before=before,
        failed_lesson=failed.take(values.advice, "mitigation", "summary"),
        min_severity=stated or Severity.NORMAL,
        thresholds=values.thresholds(own_limits) if isinstance(own_limits, dict) else limits,
        source=SOURCE,
        carried=fields.rest | _remarks("lesson", lesson) | _remarks("failedLesson", failed),
    )


def joined(one: Pattern, other: Pattern, *, is_same_name: bool, now: datetime) -> Pattern:
    """The scripts count each spelling of a name apart. One name in both sections was copied, with its count."""
    # A time that the file does not state is no sign of being the later one.
    earlier, later = sorted((one, other), key=lambda each: (not each.closed_at, each.last_seen != now, each.last_seen))
    seen = [time for each in (one, other) for time in (each.first_seen, each.last_seen) if time != now] or [now]
    closed = earlier.closed_at
    is_afresh = closed is not None and not later.regressions and closed < later.first_seen != now
    result = replace(
        later,
        example=one.example,
        count=max(one.count, other.count) if is_same_name and not is_afresh else one.count + other.count,
        first_seen=min(seen),
        last_seen=max(seen),
        contexts=tuple(dict.fromkeys((*earlier.contexts, *later.contexts)))[-RECENT:],
        mitigation=later.mitigation or earlier.mitigation,
        regressions=max(one.regressions, other.regressions),
        resolved_before=later.resolved_before or earlier.resolved_before,
        failed_lesson=later.failed_lesson or earlier.failed_lesson,
        min_severity=max(one.min_severity, other.min_severity, key=level),
        carried={**earlier.carried, **later.carried},
    )
    if closed is None or later.closed_at or now in (closed, later.last_seen):
        return result
    if later.last_seen > closed:
        regressions = max(earlier.regressions + 1, later.regressions)
        return replace(result, regressions=regressions, resolved_before=closed, failed_lesson=earlier.mitigation)
    return replace(result, closed_at=closed) if is_same_name else result


def _as_object(entry: Entry) -> Json | None:
    """In place of the object, a person may give only the count or the lesson."""
    if isinstance(entry.given, dict):
        return entry.given
    with suppress(ValueError):
        return {"count": values.whole(entry.given)}
    key = "mitigation" if entry.section == RESOLVED else "context"
    return {key: entry.given} if isinstance(entry.given, str) else None


def _identity(fields: Fields, name: str) -> tuple[str | None, str, int]:
    mark = fields.rest.get("signature")
    # Other programs may use the same words for notes of their own.
    if not isinstance(mark, str) or not mark or not fields.rest.keys() & {"tool", "signatureVersion"}:
        return None, signature_of_name(name), 0
    del fields.rest["signature"]
    tool, version = fields.rest.pop("tool", None), fields.take(values.whole, "signatureVersion")
    return (
        redact(tool) if isinstance(tool, str) else None,
        mark if _HASH.fullmatch(mark) else redact(mark),
        signature.VERSION if version is None else version,
    )


def _times(fields: Fields, is_resolved: bool, now: datetime) -> tuple[datetime, datetime, datetime | None]:
    first, last = fields.take(values.moment, "firstSeen"), fields.take(values.moment, "lastSeen")
    closed = None
    if is_resolved:
        closed, days = fields.take(values.moment, "resolvedOn", "resolvedAt"), fields.take(values.number, "daysClear")
        with suppress(OverflowError):
            if closed and not last:
                last = closed - timedelta(days=days or 0)
            elif last and days and not closed:
                closed = min(last + timedelta(days=days), now)
        if days and closed in (None, last):
            fields.rest["daysClear"] = days  # No two dates are there to give it again.
        closed = closed or now
    seen = [time for time in (first, last) if time] or [closed or now]
    return min(seen), max(seen), closed


def _regressions(fields: Fields, entry: Entry, has_signs: bool) -> int:
    is_flagged = bool(fields.take(values.flag, "regression"))
    written = entry.written.get("regressions")
    # The scripts keep a flag and no number.
    known = (written if isinstance(written, int) else 0) + (is_flagged and entry.written.get("section") == RESOLVED)
    return max(fields.take(values.whole, "regressions") or 0, known, int(is_flagged or has_signs))


def _texts(fields: Fields, name: str, *, is_named: bool) -> tuple[str, tuple[str, ...]]:
    """The example and the contexts. An error that has no context is written as its own."""
    latest, earlier = fields.take(values.text, "context"), fields.take(values.texts, "contexts") or []
    example = fields.take(values.text, "example") or (name if is_named else latest or name)
    if latest and (is_named or printable(latest) != printable(example)):
        earlier = [*(text for text in earlier if text != latest), latest]
    return example, tuple(earlier[-RECENT:])


def _remarks(key: str, lesson: Fields) -> Json:
    """What a lesson says beyond its text, and beyond what is computed again on writing."""
    rest = {name: value for name, value in lesson.rest.items() if name not in _DERIVED}
    if key == "lesson" and rest.get("resolutionType") in RESOLUTION_TYPES:
        del rest["resolutionType"]
    return {key: rest} if rest else {}
