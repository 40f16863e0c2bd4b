"""Finds what the guard would have found in runs that were made without it.

:class:`Audit` reads each transcript once, and gives every step to the replay, the detector of corrections and the
counts. :class:`Learner` stores what they find, for ``--learn``.
"""

import os
from collections import Counter, OrderedDict
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from acc_guard import _clock
from acc_guard._cli.audit.findings import Cause, Findings, Place, Seen
from acc_guard._cli.audit.replay import Answered, PlayedCall, Replay, ReplayMemory, clock_stopped_at
from acc_guard._config.settings import Settings
from acc_guard._failures.redact import redact
from acc_guard._memory import patterns, tables
from acc_guard._memory.lessons import Lesson, lessons_among
from acc_guard._memory.patterns import one_line
from acc_guard._memory.repository import Repository
from acc_guard._records.codec import Json, digest
from acc_guard._records.episode import Sighting, Tally
from acc_guard._records.pattern import Pattern, Severity, pattern_id
from acc_guard._records.turn import CORRECTION, WAITING
from acc_guard._transcripts import corrections, databases, entries, mining, reading, turns
from acc_guard._transcripts.corrections import Judgement
from acc_guard._transcripts.entries import Entry, Exchange
from acc_guard._transcripts.pairing import UNSURE, Pairing

_LEARNED = tables.LOCAL + "audited/"


class Learner:
    """A learner stores what a replay teaches. Each event counts once, however often its transcript is read."""

    def __init__(self, repository: Repository, agent: str) -> None:
        self._repository, self._agent = repository, agent
        self._imported_until = mining.imported_until(repository.records)
        self._started = _clock.current.now()
        self._known = {pattern.id for pattern in repository.patterns()}
        self._fixes = set[str]()
        self._patterns = set[str]()
        self._counts = Counter[str]()

    @property
    def learned(self) -> Json:
        judged = {"corrections": self._counts[CORRECTION], "doubtful": self._counts[WAITING]}
        return {"patterns": len(self._patterns), "fixes": len(self._fixes), **judged}

    def keep_call(self, call: PlayedCall, identity: str, path: str) -> None:
        # As in a live run, a failure counts once in a task. No guard was there, so no call was escalated.
        sightings = [
            replace(sighting, outcome=None)
            for report in call.reports
            for sighting in report.sightings
            if sighting.counts and not (call.result.guarded and self._has_counted(sighting))
        ]
        # A recording's tools may be older than today's, so it lapses no fix.
        tallies = [tally for report in call.reports for tally in report.tallies if tally[1] != "lapse"]
        events = _event_keys(call, identity, path)
        if not (sightings or tallies) or not self._claim(events):
            return
        at = min(call.entry.at or self._started, self._started)
        try:
            for sighting in sightings:
                self._count(sighting, at)
        except BaseException:
            for event in events:
                self._repository.records.update(event, lambda _: None)
            raise
        for tally in tallies:
            self._tally(tally, at)

    def keep_correction(self, exchange: Exchange, judgement: Judgement) -> None:
        """Store a correction as ``mine`` does, unless the system whose watermark was imported has counted it."""
        if self._imported_until and exchange.at and exchange.at <= self._imported_until:
            return
        is_new, status = turns.get(self._repository, exchange.id) is None, turns.STATUS_OF[judgement.verdict]
        turn = replace(turns.turn_of(exchange, self._agent), status=status, name=judgement.name)
        turns.settle(self._repository, turn)
        self._counts[status] += is_new

    def _count(self, sighting: Sighting, at: datetime) -> None:
        # As after an import, quiet days count from now: until now nobody could have been told.
        first = replace(patterns.new_pattern(sighting, at), watched_since=self._started)
        if first.id not in self._patterns:
            self._repository.amend(first.id, lambda stored: stored or first)
        pattern = self._repository.record(sighting, at=at)
        self._patterns.add(pattern.id)
        # A key may have been mended long ago. Live successes then end its outage.
        if pattern.severity is not Severity.NORMAL and not pattern.transient:
            self._repository.outages.note(pattern)

    def _has_counted(self, sighting: Sighting) -> bool:
        """Return whether this store knows the pattern of a failure that a guard saw, and so has counted it."""
        return pattern_id(sighting.failure.tool, sighting.failure.signature) in self._known

    def _claim(self, events: list[str]) -> bool:
        """Return whether an event is new under each of its keys. Only one caller is told so, also among processes."""
        is_ours = False

        def change(stored: Json | None) -> Json:
            nonlocal is_ours
            is_ours = stored is None
            return stored or {"learned": True}

        claimed = []
        for event in events:
            is_ours = False
            if self._repository.records.get(event) is None:
                self._repository.records.update(event, change)
            claimed.append(is_ours)
        return all(claimed)

    def _tally(self, tally: Tally, at: datetime) -> None:
        fix, outcome = tally
        stored = next((each for each in self._repository.fixes(fix.tool) if each.id == fix.id), None)
        if stored and stored.updated and stored.updated > at:
            # The past must not undo what has happened since: a suspension, a later win, a change to the tool.
            if outcome != "win" or stored.status not in ("hint", "applied") or stored.straight_losses:
                return
            fix, at = stored, stored.updated
        with clock_stopped_at(at):
            self._repository.fix_table.tally((fix, outcome))
        if outcome == "win":
            self._fixes.add(fix.id)


def _event_keys(call: PlayedCall, identity: str, path: str) -> list[str]:
    """Return the keys that mark a call as learned.

    A message with no id is known by its file's content in a copy, and by its place in a file that has grown.
    """
    entry = call.entry
    names: list[tuple[object, ...]] = [(identity,)]
    if entry.id.startswith(UNSURE):
        names.append((redact(path), entry.id, str(entry.at), call.tool, call.failure and call.failure.signature))
    return [_LEARNED + digest(*name, entry.call_id, length=24) for name in names]


_MAX_OPEN = 32
_MAX_WEIGHT = 12_000_000
"""The most characters of evidence that all open conversations keep together."""


class Audit:
    def __init__(self, settings: Settings, *, cues: Collection[str] = (), learner: Learner | None = None) -> None:
        self._memory = ReplayMemory(settings)
        self._cues, self._learner = tuple(cues), learner
        self._started = _clock.current.now()
        self._seen = Seen()
        self._open = OrderedDict[str, Replay]()
        self._path = self._real_path = ""
        self._is_database = False
        self.findings = Findings()

    def read(self, file: Path, listener: entries.Listener) -> None:
        self._path, self._real_path = redact(str(file)), os.path.realpath(file)
        self._is_database = databases.is_database(file)
        pairing, has_calls = Pairing(str(file)), False
        try:
            for entry in reading.entries(file, listener):
                self.take(entry)
                has_calls |= entry.kind in ("call", "result")
                if (exchange := pairing.add(entry)) and exchange.assistant_text and self._is_new(entry, "exchange"):
                    self._judge(exchange, entry)
        finally:
            while self._open:
                self._close_oldest()
        self.findings.totals["files"] += 1
        self.findings.totals["files_without_calls"] += not has_calls

    def take(self, entry: Entry) -> PlayedCall | Answered | None:
        """Play one step. One that another file has shown is played again, for what follows it, but is not counted."""
        happened = self._replay_of(entry.conversation).play(entry)
        is_new = entry.kind != "tools" and self._is_new(entry, entry.kind)
        if is_new:
            self.findings.note_step(entry)
        if isinstance(happened, Answered):
            self._note_answer(happened)
        elif happened and is_new:
            self._note_call(happened)
        return happened

    def lessons(self) -> list[Lesson]:
        """Return the lessons that a guard would have by now, had it seen these runs."""
        return lessons_among(self._pattern_of(cause) for cause in self.findings.causes.values() if cause.fixes)

    def _pattern_of(self, cause: Cause) -> Pattern:
        failure, now = cause.failure, self._started
        pattern = replace(patterns.new_pattern(Sighting(failure, counts=True), now), count=cause.turns)
        fixes = [fix for fix in self._memory.fixes(failure.tool or "") if fix.signature == failure.signature]
        return patterns.with_computed_fields(pattern, self._memory.settings.patterns, now, fixes)

    def _is_new(self, entry: Entry, role: str) -> bool:
        return self._seen.is_new(_identity(entry), role, entry.call_id)

    def _place(self, entry: Entry) -> Place:
        session = one_line(entry.conversation.partition("/")[0]) if self._is_database else None
        return Place(self._path, entry.line, session)

    def _replay_of(self, conversation: str) -> Replay:
        if conversation in self._open:
            self._open.move_to_end(conversation)
            return self._open[conversation]
        # No format says when a conversation is over, and side chains interleave with their parent.
        while len(self._open) >= _MAX_OPEN or sum(each.calls.weight for each in self._open.values()) > _MAX_WEIGHT:
            self._close_oldest()
        replay = self._open[conversation] = Replay(self._memory, self._started, conversation)
        return replay

    def _close_oldest(self) -> None:
        if answered := self._open.popitem(last=False)[1].end_turn():
            self._note_answer(answered)

    def _note_answer(self, answered: Answered) -> None:
        if self._is_new(answered.entry, "answer"):
            self.findings.note_answer(answered.verdict, self._place(answered.entry))

    def _note_call(self, call: PlayedCall) -> None:
        entry = call.entry
        self.findings.note_call(call, entry.conversation, self._place(entry))
        for fix, outcome in (tally for report in call.reports for tally in report.tallies):
            with clock_stopped_at(entry.at or self._started):
                self._memory.fix_table.tally((fix, outcome))
            if outcome == "win":
                self.findings.note_fix(fix)
        if self._learner and call.reports:
            self._learner.keep_call(call, _identity(entry), self._real_path)

    def _judge(self, exchange: Exchange, entry: Entry) -> None:
        judgement = corrections.judge(exchange.assistant_text, exchange.user_text, self._cues)
        if judgement.verdict == "none":
            return
        kinds = self.findings.corrections if judgement.verdict == "correction" else self.findings.doubtful
        kinds.add(judgement.name, one_line(exchange.user_text), self._place(entry))
        if self._learner:
            self._learner.keep_correction(exchange, judgement)


def _identity(entry: Entry) -> str:
    return entry.key or f"{entry.conversation}/{entry.id}"
