"""Reads ``memory/acc-state.json`` as patterns, whether acc-error-memory's scripts, a person or we have written it.

A value that cannot be used is reported as skipped, and unknown fields are carried along for ``state_writer``.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from acc_guard._failures import escape, signature
from acc_guard._failures.redact import printable, redact
from acc_guard._failures.untrusted import clean
from acc_guard._memory.imports import NO_TIME, ImportBatch, OwnRecord, Skip, Stamp
from acc_guard._records.codec import Json, digest
from acc_guard._records.errors import InputError
from acc_guard._records.failure import Category
from acc_guard._records.pattern import RECENT, Pattern, Severity, Totals, pattern_id, severity_rank, signature_of_name
from acc_guard._workspace import values
from acc_guard._workspace.values import MARKER, Fields, as_flag, as_integer, as_number, as_text, as_texts, object_in

# What reading and writing the file must agree on.

PATH = Path("memory", "acc-state.json")
_SOURCE = "acc-state"
VERSION = "2.0"
ACTIVE = "activePatterns"
RESOLVED = "resolved"
OURS = "accGuard"
"""The field that says what we wrote. The scripts keep a top-level field, but rebuild an entry when they move it."""
_IDENTITY = ("tool", "signature", "signatureVersion")
STATS = {"errors": "totalErrorsLogged", "resolved": "totalResolved", "regressions": "totalRegressions"}
THRESHOLDS = {
    "warning_at": "warningThreshold",
    "critical_at": "criticalThreshold",
    "resolve_days": "resolutionThresholdDays",
}
RESOLUTION_TYPES = ("one-off", "regression-fixed", "critical-resolved", "pattern-broken", "natural")


def stamp_of(document: Json) -> Stamp | None:
    return Stamp.parse(object_in(document, OURS).get("stamp"))


def checksum_of(document: Json) -> str:
    """Return a checksum of the document that is the same however it is indented, and whenever it was written."""
    said = {key: value for key, value in document.items() if key not in (OURS, "lastUpdated")}
    return digest(
        said, {key: value for key, value in object_in(document, OURS).items() if key not in ("seal", "stamp")}
    )


def is_unchanged(document: Json) -> bool:
    return object_in(document, OURS).get("seal") == checksum_of(document)


def text_checksum(text: str | None) -> str:
    return digest((text or "").strip(), length=8)


def sums(patterns: Iterable[Pattern]) -> dict[str, int]:
    """Return the patterns' totals by the names of ``STATS``. Each regression undid a resolution."""
    errors = resolved = regressions = 0
    for pattern in patterns:
        errors += pattern.count
        resolved += bool(pattern.resolved_at or pattern.closed_at)
        regressions += pattern.regressions
    return {"errors": errors, "resolved": resolved + regressions, "regressions": regressions}


def escaped(value: Any) -> Any:
    """Escape our markers and terminal codes in all texts, which the scripts print as they are."""
    if isinstance(value, str):
        return MARKER.sub(lambda match: escape.line(match[0]), clean(value))
    if isinstance(value, Mapping):
        return {escaped(key): escaped(item) for key, item in value.items()}
    return [escaped(item) for item in value] if isinstance(value, list | tuple) else value


# The values that only this file has.

_FILLERS = frozenset(
    {"", "be_more_careful", "be_careful", "learned_to_avoid", "learned_to_avoid_this"}
    | {"unknown", "none", "null", "n_a", "tbd", "todo"}
)
_SEVERITIES = {
    **dict.fromkeys(("normal", "low", "info"), Severity.NORMAL),
    **dict.fromkeys(("warning", "warn", "medium"), Severity.WARNING),
    **dict.fromkeys(("critical", "high"), Severity.CRITICAL),
}


def _as_advice(value: Any) -> str | None:
    """Return a text, or None for the stock words that the scripts put where nobody gave any advice."""
    said = as_text(value)
    return None if said is None or (len(said) < 40 and signature_of_name(said) in _FILLERS) else said


def _as_severity(value: Any) -> Severity:
    if (found := _SEVERITIES.get(signature_of_name(str(value)))) is None:
        raise ValueError("not normal, warning or critical")
    return found


def thresholds(config: Any, skipped: list[Skip] | None = None) -> Json:
    """Return the file's thresholds by the names of our settings."""
    fields = Fields(config if isinstance(config, dict) else {}, "config", [] if skipped is None else skipped)
    return {ours: limit for ours, theirs in THRESHOLDS.items() if (limit := fields.take(as_number, theirs))}


# From the file's entries to patterns.

_HASH = re.compile(r"[0-9a-f]{16}")
_CATEGORIES = {category.value: category for category in Category}
_DERIVED = ("activeDurationDays", "peakSeverity", "totalOccurrences")


class _Entry(NamedTuple):
    section: str
    name: str
    given: Any
    written: Json
    """What acc-guard noted of it when it wrote the file."""


def _pattern_of(entry: _Entry, limits: Json, batch: ImportBatch) -> Pattern | None:
    name = printable(redact(entry.name))
    place, is_resolved = f"{entry.section}.{escape.quoted(name, 60)}", entry.section == RESOLVED
    if not isinstance(given := entry.given, dict):
        batch.skipped.append(Skip(place, "not an object with the pattern's fields"))
        return None
    fields = Fields(
        {key: entry.written[key] for key in _IDENTITY if key in entry.written} | given, place, batch.skipped
    )
    tool, mark, version = _identity(fields, name)
    if not mark:
        batch.skipped.append(Skip(place, "the name has no letter or digit"))
        return None
    lesson, failed = fields.inner("lesson", "mitigation"), fields.inner("failedLesson", "mitigation")
    first_seen, last_seen, closed_at = _times(fields, is_resolved, batch.now)
    before = fields.time("previouslyResolvedOn") or lesson.time("previouslyResolvedOn")
    regressions = _regressions(fields, entry, bool(before) or lesson.rest.get("resolutionType") == "regression-fixed")
    example, contexts = _texts(fields, name, is_named=not version and tool is None)
    own_limits = fields.rest.pop("thresholds", None)
    count = fields.take(as_integer, "count") or lesson.take(as_integer, "totalOccurrences")
    stated = fields.take(_as_severity, "severity") or lesson.take(_as_severity, "peakSeverity")
    advice = [lesson.take(_as_advice, "mitigation"), fields.take(_as_advice, "lessonLearned", "mitigation")]
    return Pattern(
        id=pattern_id(tool, mark),
        tool=tool,
        signature=mark,
        signature_version=version,
        category=_CATEGORIES.get(fields.take(as_text, "category") or "", Category.UNKNOWN),
        example=example,
        count=count or 1,
        first_seen=first_seen,
        last_seen=last_seen,
        closed_at=closed_at,
        contexts=contexts,
        mitigation=next(filter(None, advice if is_resolved else advice[::-1]), None)
        or lesson.take(_as_advice, "summary"),
        last_ending=fields.take(as_text, "lastEnding") or "",
        regressions=regressions,
        resolved_before=before,
        failed_lesson=failed.take(_as_advice, "mitigation", "summary"),
        min_severity=stated or Severity.NORMAL,
        thresholds=thresholds(own_limits) if isinstance(own_limits, dict) else limits,
        source=_SOURCE,
        carried=fields.rest | _remarks("lesson", lesson) | _remarks("failedLesson", failed),
    )


def _joined(one: Pattern, other: Pattern, *, is_same_name: bool, now: datetime) -> Pattern:
    """Join two entries of one pattern.

    The scripts count each spelling of a name apart, so those counts add up. One name in both sections was copied with
    its count.
    """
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
        min_severity=max(one.min_severity, other.min_severity, key=severity_rank),
        carried={**earlier.carried, **later.carried},
    )
    if closed is None or later.closed_at or now in (closed, later.last_seen):
        return result
    if later.last_seen > closed:
        regressions = max(earlier.regressions + 1, later.regressions)
        return replace(result, regressions=regressions, resolved_before=closed, failed_lesson=earlier.mitigation)
    return replace(result, closed_at=closed) if is_same_name else result


def _identity(fields: Fields, name: str) -> tuple[str | None, str, int]:
    mark = fields.rest.get("signature")
    # Other programs may use the same words for notes of their own.
    if not isinstance(mark, str) or not mark or not fields.rest.keys() & {"tool", "signatureVersion"}:
        return None, signature_of_name(name), 0
    del fields.rest["signature"]
    tool, version = fields.rest.pop("tool", None), fields.take(as_integer, "signatureVersion")
    return (
        redact(tool) if isinstance(tool, str) else None,
        mark if _HASH.fullmatch(mark) else redact(mark),
        signature.VERSION if version is None else version,
    )


def _times(fields: Fields, is_resolved: bool, now: datetime) -> tuple[datetime, datetime, datetime | None]:
    # A date that is stated and cannot be read must not count as today's.
    unknown = NO_TIME if fields.rest.get("firstSeen") or fields.rest.get("lastSeen") else now
    first, last = fields.time("firstSeen"), fields.time("lastSeen")
    closed = None
    if is_resolved:
        closed, days = fields.time("resolvedOn", "resolvedAt"), fields.take(as_number, "daysClear")
        with suppress(OverflowError):
            if closed and not last:
                last = closed - timedelta(days=days or 0)
            elif last and days and not closed:
                closed = min(last + timedelta(days=days), now)
        if days and closed in (None, last):
            fields.rest["daysClear"] = days  # No two dates are there to give it again.
        closed = closed or now
    seen = [time for time in (first, last) if time] or [closed if closed and closed != now else unknown]
    return min(seen), max(seen), closed


def _regressions(fields: Fields, entry: _Entry, has_signs: bool) -> int:
    is_flagged = bool(fields.take(as_flag, "regression"))
    written = entry.written.get("regressions")
    # The scripts keep a flag and no number.
    known = (written if isinstance(written, int) else 0) + (is_flagged and entry.written.get("section") == RESOLVED)
    return max(fields.take(as_integer, "regressions") or 0, known, int(is_flagged or has_signs))


def _texts(fields: Fields, name: str, *, is_named: bool) -> tuple[str, tuple[str, ...]]:
    """Return the example and the contexts. An error that has no context is written as its own."""
    latest, earlier = fields.take(as_text, "context"), fields.take(as_texts, "contexts") or []
    example = fields.take(as_text, "example") or (name if is_named else latest or name)
    if latest and (is_named or printable(latest) != printable(example)):
        earlier = [*(text for text in earlier if text != latest), latest]
    return example, tuple(earlier[-RECENT:])


def _remarks(key: str, lesson: Fields) -> Json:
    """Return what a lesson says beyond its text, and beyond what is computed again on writing."""
    rest = {name: value for name, value in lesson.rest.items() if name not in _DERIVED}
    if key == "lesson" and rest.get("resolutionType") in RESOLUTION_TYPES:
        del rest["resolutionType"]
    return {key: rest} if rest else {}


# The whole file.

_SIGNS = r'"(?:activePatterns|totalErrorsLogged|warningThreshold)"\s*:|"resolved"\s*:\s*\{|"version": ?"2\.0"'
_KNOWN = ("version", "lastUpdated", ACTIVE, RESOLVED, "stats", "config", OURS)
_NEWER = re.compile(r"[3-9](?:\.\d+)*")


def recognises(text: str) -> bool:
    return values.is_object(text, _is_state, _SIGNS)


def read(text: str, name: str, batch: ImportBatch) -> None:
    read_document(parse(text, name), batch)


def parse(text: str, name: str) -> Json:
    document = values.parse_file(text, name)
    if not isinstance(document, dict) or not (_is_state(document) or document.keys() <= set(_KNOWN)):
        raise InputError(f'{name}: not a state file, which is an object with "{ACTIVE}" and "{RESOLVED}"')
    if _NEWER.fullmatch(str(document.get("version"))):
        raise InputError(f"{name}: version {document['version']} is newer than {VERSION}, which acc-guard reads")
    for section in (ACTIVE, RESOLVED):
        if not isinstance(document.get(section), dict | None) and document[section] != []:
            raise InputError(f"{name}: {section}: must be an object with an entry for each pattern")
    return document


def read_document(document: Json, batch: ImportBatch) -> None:
    stamp, ours = stamp_of(document), object_in(document, OURS)
    # Thresholds that acc-guard wrote from its settings stay settings.
    config = document.get("config") if document.get("config") != ours.get("config") else None
    if config is not None and not isinstance(config, dict):
        batch.skipped.append(Skip("config", "not an object; the value is passed over"))
    limits, index = thresholds(config, batch.skipped), object_in(ours, "entries")
    patterns: dict[str, Pattern] = {}
    groups = defaultdict[str, list[_Entry]](list)
    for section in (ACTIVE, RESOLVED):
        for name, given in object_in(document, section).items():
            if pattern := _pattern_of(entry := _Entry(section, name, given, object_in(index, name)), limits, batch):
                if other := patterns.get(pattern.id):
                    is_same_name = any(seen.name == name for seen in groups[pattern.id])
                    pattern = _joined(other, pattern, is_same_name=is_same_name, now=batch.now)
                patterns[pattern.id] = pattern
                groups[pattern.id].append(entry)
    batch.patterns.extend(patterns.values())
    totals = _totals(document, config, sums(patterns.values()), batch)
    if totals != Totals():
        batch.totals = totals
    if stamp:
        # By id, since a person may have renamed an entry.
        notes = {str(note["id"]): note for note in index.values() if isinstance(note, dict) and "id" in note}
        for id_, pattern in patterns.items():
            batch.copies[id_] = _copy(stamp, pattern, groups[id_], notes.pop(id_, {}))
        # An entry that was deleted by hand is still in the store, and its count must not be carried as well.
        counted = replace(totals, errors=0, resolved=0, regressions=0) if notes else totals
        batch.copies[totals.id] = OwnRecord(stamp, None if is_unchanged(document) else counted)


def _is_state(document: Json) -> bool:
    if document.keys() & {"record", "event"}:
        return False
    has_stats = STATS["errors"] in object_in(document, "stats")
    return ACTIVE in document or isinstance(document.get(RESOLVED), dict) or has_stats


def _totals(document: Json, config: object, listed: dict[str, int], batch: ImportBatch) -> Totals:
    if not isinstance(document.get("stats"), dict | None):
        batch.skipped.append(Skip("stats", "not an object; the value is passed over"))
    stats = Fields(object_in(document, "stats"), "stats", batch.skipped)
    beyond = {ours: max((stats.take(as_integer, theirs) or 0) - listed[ours], 0) for ours, theirs in STATS.items()}
    carried = {key: value for key, value in document.items() if key not in _KNOWN}
    if others := {key: value for key, value in stats.rest.items() if value not in (0, "0", None)}:
        carried["stats"] = others
    if config and isinstance(config, dict):
        carried["config"] = config
    return Totals(
        errors=beyond["errors"], resolved=beyond["resolved"], regressions=beyond["regressions"], carried=carried
    )


def _copy(stamp: Stamp, pattern: Pattern, entries: list[_Entry], note: Json) -> OwnRecord:
    if len(entries) == 1 and note.get("seal") == digest(entries[0].section, entries[0].given):
        return OwnRecord(stamp)
    # The lesson that was written may be stale by now, or have come from a rule or a fix.
    changed = replace(
        pattern,
        mitigation=None if text_checksum(pattern.mitigation) == note.get("lesson") else pattern.mitigation,
        contexts=tuple(text for text in pattern.contexts[-1:] if text_checksum(text) != note.get("context")),
    )
    count = note.get("count")
    return OwnRecord(stamp, changed, count if isinstance(count, int) else 0)
