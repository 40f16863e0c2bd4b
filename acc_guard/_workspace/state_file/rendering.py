"""From patterns to the file's content. The scripts slice and lower its texts, so none of them is ever null."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from acc_guard._config.settings import Patterns
from acc_guard._failures import inert
from acc_guard._failures.redact import printable
from acc_guard._patterns.repository import Repository
from acc_guard._records.codec import Json, digest, to_json
from acc_guard._records.failure import Category
from acc_guard._records.pattern import Pattern, signature_of_name
from acc_guard._records.severity import Severity
from acc_guard._records.totals import Totals
from acc_guard._workspace.state_file import layout, values
from acc_guard._workspace.state_file.layout import ACTIVE, OURS, RESOLVED, STATS, THRESHOLDS, harmless, object_in

_MAX_NAME = 80
_OF_RESOLVED = ("lesson", "daysClear")


def totals(repository: Repository, patterns: Sequence[Pattern]) -> Totals:
    """Over ``patterns``, which are all of the store's, and what imported files counted beyond theirs."""
    carried, listed = repository.carried_totals(), layout.sums(patterns)
    return replace(
        carried,
        errors=carried.errors + listed["errors"],
        resolved=carried.resolved + listed["resolved"],
        regressions=carried.regressions + listed["regressions"],
    )


def document_of(repository: Repository) -> Json:
    """Without its time and its stamp, and so the same for as long as the store is."""
    patterns = repository.patterns()
    full = totals(repository, patterns)
    carried = harmless(full.carried)
    theirs = object_in(carried, "config")
    ours = (
        {} if theirs or repository.settings.patterns == Patterns() else _config(repository.settings.patterns._asdict())
    )
    limits = values.thresholds(theirs)
    sections: Json = {ACTIVE: {}, RESOLVED: {}}
    index = {}
    for name, pattern in _named(patterns):
        section, identity = RESOLVED if pattern.resolved_at else ACTIVE, _identity(name, pattern)
        sections[section][name] = entry = harmless(_entry(name, pattern, limits)) | identity
        index[name] = _note(pattern, section, entry) | identity
    stats = {"totalScreened": 0, "totalAnalyzed": 0} | object_in(carried, "stats")
    document = {"version": layout.VERSION, "lastUpdated": None, **sections}
    document["stats"] = {name: getattr(full, field) for field, name in STATS.items()} | stats
    if theirs or ours:
        # The scripts compare a count with each threshold, so one that was typed as text must become a number.
        usable = {key: value for key, value in theirs.items() if key not in THRESHOLDS.values()}
        document["config"] = usable | _config(limits) | ours
    document |= {key: value for key, value in carried.items() if key not in (*document, "config")}
    document[OURS] = {"stamp": None, "seal": None, **({"config": ours} if ours else {}), "entries": index}
    document[OURS]["seal"] = layout.seal_of(document)
    return document


def _named(patterns: Sequence[Pattern]) -> Iterator[tuple[str, Pattern]]:
    """A pattern that is only a name keeps it. Of the others, the oldest has the first choice."""
    taken = set()
    for pattern in sorted(
        patterns, key=lambda each: (bool(each.tool or each.signature_version), each.first_seen, each.id)
    ):
        name = harmless(printable(pattern.example or pattern.signature))
        if pattern.tool or signature_of_name(name) != pattern.signature:
            name = inert.line(f"{pattern.tool}: {name}" if pattern.tool else name, _MAX_NAME) or pattern.id
        while name in taken:
            name = f"{name} ({pattern.id})"
        taken.add(name)
        yield name, pattern


def _identity(name: str, pattern: Pattern) -> Json:
    if pattern.tool is None and not pattern.signature_version and signature_of_name(name) == pattern.signature:
        return {}
    return {"tool": pattern.tool, "signature": pattern.signature, "signatureVersion": pattern.signature_version}


def _entry(name: str, pattern: Pattern, limits: Json) -> Json:
    is_error = bool(pattern.tool or pattern.signature_version)
    entry: Json = {
        "count": pattern.count,
        "severity": pattern.severity.value,
        "firstSeen": to_json(pattern.first_seen),
        "lastSeen": to_json(pattern.last_seen),
        "context": pattern.contexts[-1] if pattern.contexts else printable(pattern.example) * is_error,
    }
    if pattern.resolved_at:
        entry |= _resolution(pattern, pattern.resolved_at)
    else:
        entry["mitigation"] = pattern.lesson or ""
    if pattern.regressions:
        entry |= {"regression": not pattern.resolved_at, "regressions": pattern.regressions}
    if pattern.resolved_before:
        entry["previouslyResolvedOn"] = to_json(pattern.resolved_before)
    if pattern.regressions or pattern.failed_lesson:
        entry["failedLesson"] = object_in(pattern.carried, "failedLesson") | {"mitigation": pattern.failed_lesson or ""}
    extras = {
        "contexts": len(pattern.contexts) > 1 and pattern.contexts,
        "example": (is_error or pattern.example != name) and pattern.example,
        "category": pattern.category is not Category.UNKNOWN and pattern.category.value,
        "lastEnding": pattern.last_ending,
    }
    entry |= {key: value for key, value in extras.items() if value}
    if pattern.thresholds != limits:
        entry["thresholds"] = _config(dict(pattern.thresholds))
    return entry | {key: value for key, value in pattern.carried.items() if key not in (*entry, *_OF_RESOLVED)}


def _resolution(pattern: Pattern, resolved_at: datetime) -> Json:
    lesson = {
        "resolutionType": _resolution_type(pattern),
        "activeDurationDays": (pattern.last_seen - pattern.first_seen).days,
        "peakSeverity": pattern.severity.value,
        "totalOccurrences": pattern.count,
    }
    return {
        "resolvedOn": to_json(resolved_at),
        "daysClear": max((resolved_at - pattern.last_seen).days, 0) or pattern.carried.get("daysClear", 0),
        "lesson": {"mitigation": pattern.lesson or ""} | lesson | object_in(pattern.carried, "lesson"),
    }


def _resolution_type(pattern: Pattern) -> str:
    tests = (
        pattern.count == 1 and not (pattern.last_seen - pattern.first_seen).days,
        pattern.regressions > 0,
        pattern.severity is Severity.CRITICAL,
        pattern.count > 1,
        True,
    )
    return layout.RESOLUTION_TYPES[tests.index(True)]


def _note(pattern: Pattern, section: str, entry: Json) -> Json:
    """Enough to tell later what somebody else has changed."""
    return {
        "id": pattern.id,
        "section": section,
        "count": pattern.count,
        **({"regressions": pattern.regressions} if pattern.regressions else {}),
        "seal": digest(section, entry),
        "lesson": layout.text_seal(entry.get("lesson", entry)["mitigation"]),
        "context": layout.text_seal(entry["context"]),
    }


def _config(limits: Json) -> Json:
    return {theirs: limits[ours] for ours, theirs in THRESHOLDS.items() if ours in limits}
