"""Writes ``memory/acc-state.json``, which the scripts of acc-error-memory read and update.

What others have put into the file is imported first. The scripts slice its texts, so none of them is ever null.

The file has acc-error-memory's format 2.0. A tool's pattern is named ``tool: error``, and has ``tool`` and
``signature`` beside the usual fields. Unknown fields are written back. The top-level ``accGuard`` field records what
was written, so that the next sync imports only what a script or a person has changed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from acc_guard import _clock
from acc_guard._config.settings import Patterns
from acc_guard._failures import escape
from acc_guard._failures.redact import printable
from acc_guard._memory.imports import ImportBatch, Receipt, import_batch, latest_stamp, next_stamp
from acc_guard._memory.repository import Repository
from acc_guard._records.codec import Json, digest, to_json
from acc_guard._records.errors import InputError
from acc_guard._records.failure import Category
from acc_guard._records.pattern import Pattern, Severity, Totals, signature_of_name
from acc_guard._store.locks import locked
from acc_guard._text import decode_prose
from acc_guard._workspace import state_reader, values
from acc_guard._workspace.state_reader import ACTIVE, OURS, RESOLVED, STATS, THRESHOLDS, escaped
from acc_guard._workspace.values import object_in
from acc_guard._workspace.writing import Backups, Edit, Written, edit_file

_MAX_NAME = 80
_OF_RESOLVED = ("lesson", "daysClear")


def totals(repository: Repository, patterns: Sequence[Pattern]) -> Totals:
    """Return the totals of all the store's ``patterns``, with what imported files counted beyond theirs."""
    carried, listed = repository.carried_totals(), state_reader.sums(patterns)
    return replace(
        carried,
        errors=carried.errors + listed["errors"],
        resolved=carried.resolved + listed["resolved"],
        regressions=carried.regressions + listed["regressions"],
    )


def document_of(repository: Repository) -> Json:
    """Return the file's content without its time and stamp, so that it changes only when the store does."""
    patterns = repository.patterns()
    full = totals(repository, patterns)
    carried = escaped(full.carried)
    theirs = object_in(carried, "config")
    ours = (
        {} if theirs or repository.settings.patterns == Patterns() else _config(repository.settings.patterns._asdict())
    )
    limits = state_reader.thresholds(theirs)
    sections: Json = {ACTIVE: {}, RESOLVED: {}}
    index = {}
    for name, pattern in _named(patterns):
        section, identity = RESOLVED if pattern.resolved_at else ACTIVE, _identity(name, pattern)
        sections[section][name] = entry = escaped(_entry(name, pattern, limits)) | identity
        index[name] = _note(pattern, section, entry) | identity
    stats = {"totalScreened": 0, "totalAnalyzed": 0} | object_in(carried, "stats")
    document = {"version": state_reader.VERSION, "lastUpdated": None, **sections}
    document["stats"] = {name: getattr(full, field) for field, name in STATS.items()} | stats
    if theirs or ours:
        # The scripts compare a count with each threshold, so one that was typed as text must become a number.
        usable = {key: value for key, value in theirs.items() if key not in THRESHOLDS.values()}
        document["config"] = usable | _config(limits) | ours
    document |= {key: value for key, value in carried.items() if key not in (*document, "config")}
    document[OURS] = {"stamp": None, "seal": None, **({"config": ours} if ours else {}), "entries": index}
    document[OURS]["seal"] = state_reader.checksum_of(document)
    return document


def _named(patterns: Sequence[Pattern]) -> Iterator[tuple[str, Pattern]]:
    """Yield each pattern with a unique name. One that is only a name keeps it; of the others, the oldest is first."""
    taken = set()
    for pattern in sorted(
        patterns, key=lambda each: (bool(each.tool or each.signature_version), each.first_seen, each.id)
    ):
        name = escaped(printable(pattern.example or pattern.signature))
        if pattern.tool or signature_of_name(name) != pattern.signature:
            name = escape.line(f"{pattern.tool}: {name}" if pattern.tool else name, _MAX_NAME) or pattern.id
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
    return state_reader.RESOLUTION_TYPES[tests.index(True)]


def _note(pattern: Pattern, section: str, entry: Json) -> Json:
    """Return what we record of an entry, to tell later what somebody else has changed."""
    return {
        "id": pattern.id,
        "section": section,
        "count": pattern.count,
        **({"regressions": pattern.regressions} if pattern.regressions else {}),
        "seal": digest(section, entry),
        "lesson": state_reader.text_checksum(entry.get("lesson", entry)["mitigation"]),
        "context": state_reader.text_checksum(entry["context"]),
    }


def _config(limits: Json) -> Json:
    return {theirs: limits[ours] for ours, theirs in THRESHOLDS.items() if ours in limits}


# Replacing the file.

MAX_BYTES = 100_000_000
"""This limit is higher than for other files, since the file holds every pattern."""
_MAX_NOTES = 10


def write(workspace: Path, repository: Repository, agent: str, backups: Backups) -> Written:
    """Bring the file up to date. Raises InputError for a file that cannot be read, and leaves it as it is."""
    path = workspace / state_reader.PATH
    path.parent.mkdir(parents=True, exist_ok=True)
    notes: list[str] = []

    def change(data: bytes) -> Edit:
        old = _document_in(data, path)
        is_ours = old is not None and _is_ours(old, repository)
        if old is not None and not is_ours:
            receipt = _import_document(path, old, repository, agent)
            notes.extend(_notes_on(receipt, path))
        new = document_of(repository)
        if old is not None and is_ours and old[OURS]["seal"] == new[OURS]["seal"]:
            return Edit(data, notes)
        new["lastUpdated"], new[OURS]["stamp"] = to_json(_clock.current.now()), str(next_stamp(repository.records))
        text = values.to_text(new, indent=2) + "\n"
        is_foreign = old is not None and state_reader.stamp_of(old) is None
        return Edit(text.encode(), notes, backs_up=old is not None and not is_ours, beside=is_foreign)

    with locked(backups.store, path):
        return edit_file(path, change, backups, limit=MAX_BYTES)


def _document_in(data: bytes, path: Path) -> Json | None:
    text = decode_prose(data)
    try:
        return state_reader.parse(text, str(path)) if text.strip() else None
    except InputError as error:
        raise InputError(f"{error}; it is left as it is, so mend it or move it away") from None


def _is_ours(document: Json, repository: Repository) -> bool:
    stamp = state_reader.stamp_of(document)
    return stamp is not None and stamp.is_from(latest_stamp(repository.records)) and state_reader.is_unchanged(document)


def _import_document(path: Path, document: Json, repository: Repository, agent: str) -> Receipt:
    batch = ImportBatch(origin=str(path.resolve()), agent=agent, now=_clock.current.now(), revives=False)
    state_reader.read_document(document, batch)
    receipt = import_batch(batch, repository)
    repository.refresh_views()
    return receipt


def _notes_on(receipt: Receipt, path: Path) -> list[str]:
    added, merged = receipt.outcomes["added", "pattern"], receipt.outcomes["merged", "pattern"]
    notes = [f"Imported {path.name} first (patterns: {added:,} added, {merged:,} merged)."]
    notes += (f"Skipped {skip.place}: {skip.reason}." for skip in receipt.skipped[:_MAX_NOTES])
    if (more := len(receipt.skipped) - _MAX_NOTES) > 0:
        notes.append(f"Skipped {more:,} more; `acc-guard import --dry-run` on the backup lists them.")
    return notes
