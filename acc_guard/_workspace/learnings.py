"""Turns the entries of a ``.learnings`` folder into patterns and episodes. ``learnings_entries`` parses the files.

Entries with one ``Pattern-Key`` are one pattern, and the latest entry gives the lesson and the status. Without a key,
an entry is known by its id and the time of day at which it was logged, because ids repeat. An entry that is no longer
marked as resolved reopens its pattern without a regression, unless a person or another file closed the pattern.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from acc_guard import _dates
from acc_guard._dates import time_in
from acc_guard._failures.classify import classify_failure
from acc_guard._failures.redact import redact
from acc_guard._memory import tables
from acc_guard._memory.imports import ImportBatch, Skip
from acc_guard._records.codec import Json, digest
from acc_guard._records.episode import Episode
from acc_guard._records.failure import Category
from acc_guard._records.pattern import RECENT, Pattern, Severity, pattern_id, signature_of_name
from acc_guard._store.base import Store
from acc_guard._workspace import learnings_entries
from acc_guard._workspace.learnings_entries import Entry
from acc_guard._workspace.markdown import by_label, plain, sections, unfenced

SOURCE = "learnings"
MAX_ENTRY = 100_000
_MAX_NAME = 80
_DAY = re.compile(r"\A\d{4}_\d\d_\d\d_")
_HEAD = 200_000
_RULE_OR_ROW = re.compile(r"^(?:---+[ \t]*$|\| ?(?:ERR|LRN|FEAT|FR)-)", re.MULTILINE)
_CLOCK = re.compile(r"\d[T ](?!00:00)(\d\d?):(\d\d)")
# Agents call most things high, so only their "critical" is ours.
_PRIORITIES = {
    Severity.CRITICAL: re.compile(r"\W*(?:critical\b|p0\b|紧急|严重|致命)", re.IGNORECASE),
    Severity.WARNING: re.compile(r"\W*(?:high\b|p1\b|高)", re.IGNORECASE),
}
_RESOLVED = re.compile(
    r"\W*(?:(?:resolved|fixed|solved|done|closed|completed?)(?![a-z])|已?(?:解决|修复|完成)(?!中))|✅\W*$",
    re.IGNORECASE,
)
_WITHDRAWN = re.compile(
    r"super[sc]eded|won\W?t[\W_]?fix|(?:will[\W_]|^\W*)not[\W_]fix\b|已被?(?:取代|替代)|废弃|作废|不予?修复"
    r"|^\W*(?:obsolete|outdated|deprecated|invalid|incorrect|wrong|rejected|retracted|withdrawn|duplicate|dismissed)",
    re.IGNORECASE,
)
_WITHDRAWN_TITLE = re.compile(r"SUPERSEDED|[(\[（]\s*(?i:superseded|obsolete|retracted|已?废弃)|^~~.*~~$")

_Named = tuple[str, Entry]


def recognises(text: str) -> bool:
    """Return whether the text has an entry's id, or a stock title with something more under it."""
    found = sections(plain(text[:_HEAD]))
    if any(learnings_entries.STOCK_ID.match(section.title) for section in found):
        return True
    title = next((section.title for section in found if section.level == 1), "")
    return bool(learnings_entries.kind_of_file(title) and (len(found) > 2 or _RULE_OR_ROW.search(text)))


def read(text: str, file: str, batch: ImportBatch) -> None:
    groups: dict[str, list[_Named]] = {}
    for name, entry in _named(learnings_entries.entries_of(plain(text), file, batch.skipped), batch.skipped):
        if entry.kind in ("request", "note"):
            batch.episodes.append(_episode(name, entry, batch))
        else:
            groups.setdefault(_key(entry) or name, []).append((name, entry))
    batch.patterns += (_pattern(signature, group, batch.now) for signature, group in groups.items())


def _named(entries: Sequence[Entry], skipped: list[Skip]) -> Iterator[_Named]:
    """Yield each entry with a name that outlasts an edit. Ids repeat, so an id alone is no name."""
    lines: dict[str, int] = {}
    taken: dict[str, int] = {}
    for entry in entries:
        if sum(len(field.text) for field in entry.fields) + len(entry.title) > MAX_ENTRY:
            skipped.append(Skip(f"line {entry.line}", f"the entry is longer than {MAX_ENTRY:,} characters"))
        elif not _is_datable(entry, skipped):
            continue
        elif (
            original := lines.setdefault(digest(entry.id, entry.title, str(entry.date), entry.fields), entry.line)
        ) != entry.line:
            skipped.append(Skip(f"line {entry.line}", f"a copy of the entry at line {original}"))
        else:
            names = [signature_of_name(redact(name))[:_MAX_NAME].strip("_") or "entry" for name in _names(entry)]
            name = next((name for name in names if name not in taken), names[-1])
            taken[name] = taken.get(name, 0) + 1
            yield (name if taken[name] == 1 else f"{name}_again_{taken[name]}"), entry


def _is_datable(entry: Entry, skipped: list[Skip]) -> bool:
    """Report a doubtful date, and return False if the entry has no other, since it must not count as today's."""
    logged = entry.first("logged")
    if (found := _dates.stated(logged) if logged else _dates.find(entry.title)) and found.doubt:
        skipped.append(Skip(f"line {entry.line}", found.doubt))
        return bool(_times(entry))
    return True


def _names(entry: Entry) -> list[str]:
    if entry.id:
        clock = _CLOCK.search(entry.first("logged"))
        stamped = f"{entry.id} {''.join(clock.groups()) if clock else ''}"
        return [stamped] * bool(clock) + [f"{stamped} {entry.title}"]
    opening = " ".join(_headline(entry).split("\n")[:3])
    if entry.kind == "note":
        return [digest(redact(opening))]
    title = entry.title if re.search(r"[^\W\d_]", entry.title) else opening
    return [f"{entry.date:%Y-%m-%d} {title}" if entry.date and not time_in(title) else title]


def _key(entry: Entry) -> str:
    """Return the entry's Pattern-Key. A sweep guesses its keys from words such as "failed", so those do not count."""
    key = "" if _is_sweep(entry) else redact(entry.first("key"))
    return signature_of_name(re.split(r"[,;(（]", key)[0])[:_MAX_NAME]


def _pattern(signature: str, group: list[_Named], now: datetime) -> Pattern:
    entries = sorted((entry for _, entry in group), key=lambda entry: max(_times(entry), default=now))
    standing = [entry for entry in entries if not _is_withdrawn(entry)]
    times = [time for entry in entries for time in _times(entry)] or [now]
    first, latest = (standing or entries)[0], (standing or entries)[-1]
    example = unfenced(first.first("error")) or _headline(first)
    mitigation = next(filter(None, map(_advice, reversed(standing))), None)
    contexts = [text for entry in standing or entries for text in _contexts(entry) if text not in (example, mitigation)]
    contexts = list(dict.fromkeys(contexts))[-RECENT:]
    priorities = [entry.first("priority") for entry in standing if not _is_sweep(entry)]
    severities = (severity for severity, shape in _PRIORITIES.items() if any(map(shape.match, priorities)))
    resolved = time_in(latest.first("resolved")) or time_in(latest.first("status"))
    shown = {example, mitigation, *contexts} if len(group) == 1 else set()
    return Pattern(
        id=pattern_id(None, signature),
        tool=None,
        signature=signature,
        signature_version=0,
        category=classify_failure(example).category if first.kind == "error" else Category.UNKNOWN,
        example=example,
        # Each entry's count includes the entries before it.
        count=max(len(entries), *map(_count, entries)),
        first_seen=min(times),
        last_seen=max(times),
        contexts=tuple(contexts),
        mitigation=mitigation,
        closed_at=max(filter(None, (resolved, *times))) if not standing or _is_resolved(latest) else None,
        min_severity=next(severities, Severity.NORMAL),
        source=SOURCE,
        carried={"entries": [_carried(name, entry, shown) for name, entry in group]},
    )


def _episode(name: str, entry: Entry, batch: ImportBatch) -> Episode:
    at, text = min(_times(entry), default=batch.now), _headline(entry)
    data = {} if entry.kind == "note" else _carried(name, entry, {text})
    id_ = batch.episode_id(at, entry.kind, name)
    return Episode(
        id=id_, kind=entry.kind, at=at, agent=batch.agent, objective=entry.title, text=text, data=data, source=SOURCE
    )


def _carried(name: str, entry: Entry, shown: set[str | None]) -> Json:
    rest = by_label(field for field in entry.fields if unfenced(field.text) not in shown and field.text not in shown)
    withheld = {"withheld": advice} if _is_withdrawn(entry) and (advice := _advice(entry)) else {}
    withdrawn = {"withdrawn": True} if _is_withdrawn(entry) else {}
    return {"name": name, "id": entry.id, "title": entry.title, "fields": rest, **withheld, **withdrawn}


def _headline(entry: Entry) -> str:
    said = entry.first("request", "summary") or next((f.text for f in entry.fields if not f.label), "")
    other = next(
        (field.text for field in entry.fields if field.text and field.role not in learnings_entries.HEADER), ""
    )
    # The title of a learning is often only its category, such as "best_practice".
    title = entry.title if " " in entry.title or not entry.title.isascii() else ""
    return said or title or entry.first("error", "context") or other or entry.title or entry.id


def _contexts(entry: Entry) -> list[str]:
    """Return the entry's contexts with the most telling last, where a pattern keeps its latest."""
    return [*entry.all("context"), *filter(None, [entry.title if not entry.id else "", entry.first("summary")])]


def _advice(entry: Entry) -> str | None:
    """Return the entry's best advice. A sweep's suggestion is the same stock sentence each time, and is none."""
    roles = (role for role in learnings_entries.ADVICE if role != "suggestion" or not _is_sweep(entry))
    return None if _is_sweep(entry) and not _is_resolved(entry) else unfenced(entry.first(*roles)) or None


def _times(entry: Entry) -> list[datetime]:
    logged = time_in(entry.first("logged")) or entry.date
    seen = filter(None, map(time_in, entry.all("seen")))
    # A bare date on the day of logging is that same moment, not the midnight before it.
    day = time_in(entry.first("logged")[:10])
    return [*filter(None, [logged]), *(time for time in seen if time != day)]


def _count(entry: Entry) -> int:
    return max(
        (int(found[1]) for text in entry.all("count") if (found := re.match(r"\W*(\d{1,9})(?![\d-])", text))), default=1
    )


def _is_sweep(entry: Entry) -> bool:
    return any("error-sweep" in source for source in entry.all("source"))


def _is_resolved(entry: Entry) -> bool:
    status = next((field.text for field in entry.fields if field.role == "status"), "")
    return bool(_RESOLVED.match(status) if status else time_in(entry.first("resolved")))


def _is_withdrawn(entry: Entry) -> bool:
    by_status = any(map(_WITHDRAWN.search, entry.all("status")))
    return by_status or bool(entry.first("replaced") or _WITHDRAWN_TITLE.search(entry.title))


# Entries that have been imported before.


def _entries(pattern: Pattern) -> list[Json]:
    return pattern.carried.get("entries", []) if pattern.source == SOURCE else []


def _withheld(pattern: Pattern) -> list[str]:
    return [entry["withheld"] for entry in _entries(pattern) if "withheld" in entry]


def under_stored_id(pattern: Pattern, records: Store) -> Pattern:
    """Return the pattern under the id that its entry was imported with before it had a Pattern-Key or a date."""
    names = [entry["name"] for entry in _entries(pattern)]
    for name in (pattern.signature, *names, *(_DAY.sub("", name) for name in names)) if names else ():
        stored = records.get(tables.PATTERNS + (id_ := pattern_id(None, name)))
        # A title alone may well be another entry's.
        if stored and (name in (pattern.signature, *names) or stored.get("example") == redact(pattern.example)):
            return replace(pattern, id=id_, signature=name)
    return pattern


def withdraw_advice(pattern: Pattern, records: Store) -> None:
    """Remove the stored fix of an entry that has been superseded since its last import. Merging erases nothing."""

    def change(stored: Json | None) -> Json | None:
        return stored | {"mitigation": None} if stored and stored.get("mitigation") in _withheld(pattern) else stored

    if _withheld(pattern) and not pattern.mitigation:
        records.update(tables.PATTERNS + pattern.id, change)


# The entries that become notes too: those of high priority, and those that were seen three times.

_OFTEN = 3


def is_important(pattern: Pattern) -> bool:
    return pattern.source == SOURCE and (pattern.min_severity is not Severity.NORMAL or pattern.count >= _OFTEN)


def is_withdrawn(pattern: Pattern) -> bool:
    return all(entry.get("withdrawn") for entry in pattern.carried.get("entries", ()))


def has_lost_advice(before: Episode, pattern: Pattern) -> bool:
    """Return whether a stored note repeats the advice of an entry that has been superseded since."""
    return any(advice != pattern.mitigation and advice in before.text for advice in _withheld(pattern))


def names_in(pattern: Pattern, batch: ImportBatch) -> list[str]:
    """Return names for the pattern's entries that outlast an edit, such as a new Pattern-Key, and differ by file."""
    return [digest(Path(batch.origin).name, entry["name"]) for entry in pattern.carried.get("entries", ())]


def entries_of(episode: Episode) -> list[str]:
    return list(episode.data.get("entries", ())) if episode.source == SOURCE and episode.data.get("promoted") else []


def episode_of(pattern: Pattern, batch: ImportBatch) -> Episode:
    """Return the pattern as a note, not yet redacted. The entries that share a Pattern-Key make one."""
    names = names_in(pattern, batch)
    lines = (pattern.example, *reversed(pattern.contexts[-2:]), pattern.mitigation)
    return Episode(
        id=batch.episode_id(pattern.first_seen, "lesson", batch.agent, names[0]),
        kind="note",
        at=pattern.first_seen,
        agent=batch.agent,
        text="\n".join(filter(None, lines)),
        source=SOURCE,
        data={"promoted": True, "entries": names},
    )
