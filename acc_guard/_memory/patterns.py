"""Counts failures into patterns, stores the patterns, and keeps the shortlist from which a briefing is made.

A pattern's counts cross scopes, and its words do not. The shared record holds the counts, what an operator wrote, and
the owner's words. Any other scope keeps its words in a record of its own, of which nothing else is read. A view joins
the two when it reads, and separates them when it writes.
"""

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from acc_guard._config.settings import Patterns, Settings
from acc_guard._failures import signature
from acc_guard._failures.redact import printable, redact
from acc_guard._memory import tables
from acc_guard._memory.tables import RecordTable, ScopedTable
from acc_guard._records.codec import OWNER, Json, digest
from acc_guard._records.episode import Sighting
from acc_guard._records.errors import RecordError
from acc_guard._records.failure import Failure
from acc_guard._records.fix import Fix, withheld
from acc_guard._records.pattern import (
    NO_TOOL,
    NO_TOOL_SIGNATURE,
    RECENT,
    WITHHELD,
    Pattern,
    Rule,
    Severity,
    named_failure,
    pattern_id,
    severity_rank,
    signature_of_name,
    vouched_mitigation,
)
from acc_guard._store.base import Store

# How a pattern is counted, becomes critical, is resolved and comes back. This part does no I/O and reads no clock.

_BARE_EXIT = re.compile(
    r"(?i)\W*(?:(?:command|process) )?(?:exit|exited with|failed with exit) (?:code|status):? -?\d+\W*"
)


def new_pattern(sighting: Sighting, now: datetime) -> Pattern:
    failure = sighting.failure
    return Pattern(
        id=pattern_id(failure.tool, failure.signature),
        tool=failure.tool,
        signature=failure.signature,
        signature_version=0 if failure.cause in ("named", "check_failed") else signature.VERSION,
        category=failure.category,
        example=failure.message,
        first_seen=now,
        last_seen=now,
    )


def _seen_again(pattern: Pattern, sighting: Sighting, now: datetime, episode: str | None) -> Pattern:
    """Count one more failure. The pattern must have its computed fields, since a regression keeps its lesson."""
    failure, ending = sighting.failure, sighting.outcome
    if ending == "refused":  # Nothing ran, so nothing came back.
        return replace(pattern, count=max(pattern.count, 1), refused=pattern.refused + 1)
    if pattern.resolved_at is not None and pattern.resolved_at <= now:
        pattern = replace(
            pattern,
            regressions=pattern.regressions + 1,
            resolved_before=pattern.resolved_at,
            failed_lesson=pattern.lesson,
            closed_at=None,
        )
    return replace(
        pattern,
        # Until now, only another scope may have had words for it.
        signature=failure.signature,
        example=pattern.example or failure.message,
        # A name says nothing of the class, which an import may have known.
        category=pattern.category if failure.cause == "named" else failure.category,
        transient=failure.transient,
        next_action=failure.next_action or pattern.next_action,
        count=max(pattern.count + sighting.counts, 1),
        healed=pattern.healed + (ending == "healed"),
        escalated=pattern.escalated + (ending == "escalated"),
        last_ending=ending or "",
        first_seen=min(pattern.first_seen, now),
        last_seen=max(pattern.last_seen, now),
        episodes=_with_latest(pattern.episodes, episode),
    )


def seen_last(pattern: Pattern, sighting: Sighting, at: datetime, episode: str | None, context: str | None) -> Pattern:
    """Count a failure as the pattern's latest."""
    return replace(_seen_again(pattern, sighting, at, episode), contexts=_with_latest(pattern.contexts, context))


def seen_at(pattern: Pattern, sighting: Sighting, at: datetime, episode: str | None, context: str | None) -> Pattern:
    """Count a failure that is read after the event. If it is not the latest, it displaces nothing newer."""
    if at >= pattern.last_seen:
        return seen_last(pattern, sighting, at, episode, context)
    older = (context,) if context and context not in pattern.contexts else ()
    return replace(
        _seen_again(pattern, sighting, at, None),
        category=pattern.category,
        transient=pattern.transient,
        next_action=pattern.next_action or sighting.failure.next_action,
        last_ending=pattern.last_ending,
        contexts=(*older, *pattern.contexts)[-RECENT:],
        episodes=tuple(sorted({*pattern.episodes, *filter(None, [episode])})[-RECENT:]),
    )


def with_computed_fields(
    pattern: Pattern, settings: Patterns, now: datetime, fixes: Sequence[Fix] = (), rule: Rule | None = None
) -> Pattern:
    """Return the pattern with the fields that are not stored: severity, resolution, fixes and rule."""
    due = resolves_at(pattern, settings)
    return replace(
        pattern,
        severity=_severity(pattern, settings),
        resolved_at=pattern.closed_at or (due if due <= now else None),
        fixes=tuple(sorted(fixes, key=lambda fix: fix.losses - fix.wins)),
        rules=(rule,) if rule else (),
    )


def resolves_at(pattern: Pattern, settings: Patterns) -> datetime:
    """Return when the pattern will have been quiet for long enough to be resolved."""
    quiet_since = max(pattern.last_seen, pattern.watched_since or pattern.last_seen)
    try:
        return quiet_since + timedelta(days=_threshold(pattern, settings, "resolve_days"))
    except OverflowError:
        return datetime.max.replace(tzinfo=UTC)


def heals_itself(pattern: Pattern) -> bool:
    """Return whether its last failure was healed or has passed, and nobody has written a mitigation."""
    return pattern.last_ending in ("healed", "recovered") and not pattern.mitigation


def says_nothing(pattern: Pattern) -> bool:
    """Return whether it gives an agent nothing to avoid, as with a bare exit code or a bare imported name."""
    if pattern.lesson or pattern.contexts:
        return False
    is_unseen = pattern.watched_since is not None and pattern.watched_since >= pattern.last_seen
    return is_unseen or not pattern.example if pattern.tool is None else bool(_BARE_EXIT.fullmatch(pattern.example))


def _with_latest(items: tuple[str, ...], item: str | None) -> tuple[str, ...]:
    """Return the most recent few items, with this one last."""
    return (*(old for old in items if old != item), item)[-RECENT:] if item else items


def _severity(pattern: Pattern, settings: Patterns) -> Severity:
    if pattern.regressions or pattern.count >= _threshold(pattern, settings, "critical_at"):
        return Severity.CRITICAL
    by_count = Severity.WARNING if pattern.count >= _threshold(pattern, settings, "warning_at") else Severity.NORMAL
    return max(by_count, pattern.min_severity, key=severity_rank)


def _threshold(pattern: Pattern, settings: Patterns, name: str) -> float:
    own = pattern.thresholds.get(name)
    return own if isinstance(own, int | float) and own > 0 else float(getattr(settings, name))


# Text that a person or an agent reports is redacted and shortened before it is stored.

MAX_TEXT = 1000


def redacted_text(text: str | None) -> str:
    return redact(text, limit=MAX_TEXT).strip() if text else ""


def one_line(text: str | None) -> str:
    return printable(redacted_text(text))


def failure_named(name: str) -> Failure | None:
    """Return the failure that is reported under this name, or None if the name has no letter or digit."""
    failure = named_failure(one_line(name))
    return failure if failure.signature else None


# The shortlist.

PER_TOOL = 50
_SHORTLIST = tables.LOCAL + "shortlist/"
_DAY, _HOUR = 86_400, 3600
_PER_LEVEL = 1_000_000
_DAYS_PER_DOUBLING = 7
_DAYS_FOR_A_LESSON = 14
_DAYS_FOR_A_REGRESSION = 60

_Row = list[Any]
"""A pattern's id, its score, and the time until which it is listed."""


class Shortlist:
    """Lists the patterns that are worth a line, so that a briefing need not read them all. It can be rebuilt."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._settings = settings

    def best(self, tools: Collection[str | None] | None, now: datetime) -> dict[Severity, Iterator[str]]:
        """Return the ids of critical patterns and of warnings, the most useful first. None stands for all tools."""
        if tools is None:
            lists = [rows for _, bucket in self._store.scan(_SHORTLIST) for rows in bucket.values()]
        else:
            lists = [self._bucket(_key(tool)).get(tool or "") for tool in set(tools)]
        moment, threshold = now.timestamp(), severity_rank(Severity.CRITICAL) * _PER_LEVEL

        def ids(*, critical: bool) -> Iterator[str]:
            # Each list is in order, and a reader stops after the first few of all.
            wanted = ((row for row in _valid_rows(each) if (row[1] >= threshold) == critical) for each in lists)
            yield from (row[0] for row in heapq.merge(*wanted, key=_rank) if row[2] > moment)

        return {Severity.CRITICAL: ids(critical=True), Severity.WARNING: ids(critical=False)}

    @staticmethod
    def is_worthy(pattern: Pattern) -> bool:
        """Return whether the pattern recurs, and a person has said what to do about it or where it happened."""
        if pattern.resolved_at or pattern.severity is Severity.NORMAL or heals_itself(pattern):
            return False
        is_described = not (pattern.tool or pattern.signature_version or pattern.named_by == "rules")
        return bool(pattern.rules or vouched_mitigation(pattern) or (is_described and not says_nothing(pattern)))

    def note(self, pattern: Pattern, now: datetime) -> None:
        """Bring the list in step with a pattern that has changed."""
        if pattern.severity is Severity.NORMAL:
            return
        row, tool = self._row(pattern) if self.is_worthy(pattern) else None, pattern.tool or ""

        def change(bucket: Json | None) -> Json | None:
            others = [old for old in _valid_rows((bucket or {}).get(tool)) if old[0] != pattern.id]
            rows = _top([each for each in (*others, row) if each and each[2] > now.timestamp()])
            return {name: kept for name, kept in {**(bucket or {}), tool: rows}.items() if kept} or None

        self._write(_key(tool), change)

    def rebuild(self, patterns: Iterable[Pattern], now: datetime) -> None:
        """Make the list anew from all the patterns there are."""
        buckets = defaultdict[str, dict[str, list[_Row]]](dict, {key: {} for key, _ in self._store.scan(_SHORTLIST)})
        for pattern in patterns:
            if self.is_worthy(pattern):
                buckets[_key(pattern.tool)].setdefault(pattern.tool or "", []).append(self._row(pattern))
        for key, bucket in buckets.items():
            made = {tool: _top(rows) for tool, rows in bucket.items()} or None
            self._write(key, lambda _, made=made: made)

    def _write(self, key: str, change: Any) -> None:
        try:
            stored = self._store.get(key)
        except RecordError:
            return
        if change(stored) != stored:
            self._store.update(key, change)

    def _bucket(self, key: str) -> Json:
        with suppress(RecordError):
            return self._store.get(key) or {}
        return {}

    def _row(self, pattern: Pattern) -> _Row:
        """Return a pattern's row. The score is in days and includes the date, so the order holds as time passes."""
        score = (
            severity_rank(pattern.severity) * _PER_LEVEL
            + min(max(pattern.last_seen.timestamp() / _DAY, 0), _PER_LEVEL / 2)
            + _DAYS_PER_DOUBLING * math.log2(max(pattern.count, 1))
            + _DAYS_FOR_A_LESSON * bool(pattern.mitigation)
            + _DAYS_FOR_A_REGRESSION * bool(pattern.regressions)
        )
        until = resolves_at(pattern, self._settings.patterns).timestamp()
        # Rounded, so that most failures change nothing here.
        return [pattern.id, round(score, 1), math.ceil(until / _HOUR) * _HOUR]


def _key(tool: str | None) -> str:
    """Return the key of a tool's list. Tools share 256 records, which bounds the reads for a briefing of all tools."""
    return _SHORTLIST + digest(tool or "", length=2)


def _rank(row: _Row) -> tuple[float, str]:
    return -row[1], row[0]


def _top(rows: list[_Row]) -> list[_Row]:
    return sorted(rows, key=_rank)[:PER_TOOL]


def _valid_rows(rows: object) -> Iterator[_Row]:
    for row in rows if type(rows) is list else ():
        if type(row) is list and list(map(type, row)) == [str, float, int]:
            yield row


# The stored patterns.

Change = Callable[[Pattern | None], Pattern | None]

_NO_WORDS: dict[str, Any] = {
    **dict.fromkeys(("example", "next_action", "source"), ""),
    **dict.fromkeys(("contexts", "episodes", "public", "private"), ()),
    **dict.fromkeys(("mitigation", "proposal", "failed_lesson")),
    "carried": {},
}


class PatternTable:
    """Reads and writes patterns as one scope, or the operator, may see them."""

    def __init__(self, table: RecordTable[Pattern], scope: str | None) -> None:
        self._shared = table
        self._words = ScopedTable(table, scope)
        self._scope = scope
        self._is_owners = scope in (None, OWNER)

    def get(self, id_: str) -> Pattern | None:
        """Return a pattern. The operator gets only the owner's words, since the result may be stored again."""
        shared = self._shared.get(tables.PATTERNS + id_)
        if shared is None or self._is_owners:
            return shared
        words = self._words.get(tables.PATTERNS + id_)
        return _joined(shared, words) if words or not _has_made_up_tool(shared) else None

    def all(self) -> Iterator[Pattern]:
        """Yield every pattern. The operator gets each with the latest words of all scopes."""
        words = defaultdict[str, list[Pattern]](list)
        for each in self._words.of_others(tables.PATTERNS) if self._scope is None else self.own_words():
            words[each.id].append(each)
        for shared in self._shared.scan(tables.PATTERNS):
            theirs = words.get(shared.id, [])
            if self._is_owners:
                yield _with_all(shared, theirs)
            elif theirs or not _has_made_up_tool(shared):
                yield _joined(shared, next(iter(theirs), None))

    def own_words(self) -> list[Pattern]:
        """Return the records of this scope's words, the latest first. The owner's are in the shared ones."""
        own = () if self._is_owners else self._words.scan(tables.PATTERNS)
        return sorted(own, key=lambda words: words.last_seen, reverse=True)

    def amend(self, id_: str, change: Change) -> Pattern | None:
        key = tables.PATTERNS + id_
        if self._is_owners:
            return self._shared.update(key, lambda old: (new := change(old)) and self._marked(old, new))
        # The counts change atomically. Of two writers in one scope, the later one's words stand.
        before = after = self._words.get(key)

        def change_shared(old: Pattern | None) -> Pattern | None:
            nonlocal after
            read = old and _joined(old, before)
            if (new := change(read)) == read and (new and new.extra) == (read and read.extra):
                after = before
                return old
            after = new and _words_of(new, old)
            return new and _shared_part(new, old)

        shared = self._shared.update(key, change_shared)
        if (words := after) is not before:
            self._words.update(key, lambda _: words)
        return shared and _joined(shared, words)

    def delete(self, id_: str) -> None:
        """Delete a pattern, with its words in every scope."""
        for words in list(self._shared.scan_scopes(key := tables.PATTERNS + id_)):
            self._words.within(words.scope).delete(key)
        self._shared.delete(key)

    def _marked(self, old: Pattern | None, new: Pattern) -> Pattern:
        """Note whose a new lesson is, and drop the marks of texts that are gone."""
        private = set(new.private)
        if new.mitigation != (old and old.mitigation) and self._scope == OWNER:
            private.add(digest(new.mitigation))
        private.update(digest(str(fix)) for fix in new.fixes if withheld(fix) != fix)
        lessons = {digest(text) for text in (new.mitigation, new.failed_lesson) if text}
        contexts = set(map(digest, new.contexts)) if new.public else set()
        return replace(new, private=tuple(sorted(private & lessons)), public=tuple(sorted(contexts & set(new.public))))


def published(pattern: Pattern, *, context: str | None = None, mitigation: str | None = None) -> Pattern:
    """Return the pattern with the mark that an operator wrote these texts."""
    private = tuple(each for each in pattern.private if each != digest(mitigation))
    return replace(pattern, private=private, public=(*pattern.public, digest(context)) if context else pattern.public)


def _readable_by_all(shared: Pattern) -> Pattern:
    """Return what every scope may read of a shared record."""

    def lesson(text: str | None) -> str | None:
        return None if text and digest(text) in shared.private else text

    name = shared.example if signature_of_name(shared.example) == shared.signature else shared.signature
    is_withheld = shared.tool is None and _has_unknown_name(shared)
    words: dict[str, Any] = {
        "signature": WITHHELD + shared.id if is_withheld else shared.signature,
        "example": name if shared.named_by == "operator" else "",
        "contexts": tuple(text for text in shared.contexts if digest(text) in shared.public),
        "mitigation": lesson(vouched_mitigation(shared)),
        "failed_lesson": lesson(shared.failed_lesson),
    }
    return replace(shared, **_NO_WORDS | words)


def _has_made_up_tool(pattern: Pattern) -> bool:
    return pattern.signature == NO_TOOL_SIGNATURE and pattern.tool != NO_TOOL


def _has_unknown_name(pattern: Pattern) -> bool:
    """Return whether the signature may hold a user's words. Any other is a digest or the code of a finding."""
    return not (pattern.signature_version or pattern.named_by or (pattern.tool or "").startswith("check:"))


def _joined(shared: Pattern, words: Pattern | None) -> Pattern:
    """Return the pattern as a scope sees it: what crosses scopes, with the scope's own words."""
    common = _readable_by_all(shared)
    if words is None:
        return common
    return replace(
        common,
        signature=words.signature,
        example=words.example or common.example,
        next_action=words.next_action,
        contexts=tuple(dict.fromkeys((*common.contexts, *words.contexts)))[-RECENT:],
        episodes=words.episodes,
        mitigation=vouched_mitigation(words) or common.mitigation or words.mitigation,
        proposal=words.proposal,
        failed_lesson=(words.failed_lesson or common.failed_lesson) if shared.regressions else None,
        scope=words.scope,
    )


def _words_of(new: Pattern, shared: Pattern | None) -> Pattern:
    """Return the part of a changed pattern that its scope keeps for itself."""
    common = _readable_by_all(shared) if shared else replace(new, **_NO_WORDS)
    return replace(
        new,
        contexts=tuple(text for text in new.contexts if text not in common.contexts),
        mitigation=None if new.mitigation == common.mitigation else new.mitigation,
        extra={},
    )


def _shared_part(new: Pattern, old: Pattern | None) -> Pattern:
    """Return the shared record after a scope's change, with none of that scope's words."""
    kept = {name: getattr(old, name) for name in _NO_WORDS} if old else _NO_WORDS
    if old and new.regressions != old.regressions:
        # The lesson that failed is shared only if every scope had it.
        kept["failed_lesson"] = new.failed_lesson if new.failed_lesson == _readable_by_all(old).mitigation else None
    signature = new.signature
    if _has_unknown_name(new):
        signature = old.signature if old else WITHHELD + new.id
    return replace(new, **kept, signature=signature, scope=OWNER)


def _with_all(shared: Pattern, others: list[Pattern]) -> Pattern:
    """Return the pattern as the operator lists it, with the words of every scope."""
    if not others:
        return shared
    *_, latest = others = sorted(others, key=lambda words: words.last_seen)
    contexts = dict.fromkeys(text for each in (shared, *others) for text in each.contexts)
    return replace(
        shared,
        signature=latest.signature if shared.signature.startswith(WITHHELD) else shared.signature,
        example=shared.example or latest.example,
        next_action=shared.next_action or latest.next_action,
        contexts=tuple(contexts)[-RECENT:],
        episodes=tuple(sorted({id_ for each in (shared, *others) for id_ in each.episodes})[-RECENT:]),
        mitigation=shared.mitigation or latest.mitigation,
        proposal=shared.proposal if shared.mitigation else latest.proposal,
        failed_lesson=shared.failed_lesson or latest.failed_lesson,
    )
