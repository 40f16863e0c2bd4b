"""``--learn``: keeping what a replay teaches, each event once however often it is read."""

from collections import Counter
from dataclasses import replace
from datetime import datetime

from acc_guard import _clock
from acc_guard._audit.replay import Played
from acc_guard._audit.standin import back_at
from acc_guard._failures.redact import redact
from acc_guard._patterns import keys, life
from acc_guard._patterns.repository import Repository
from acc_guard._records.codec import Json, digest
from acc_guard._records.pattern import pattern_id
from acc_guard._records.report import Sighting, Tally
from acc_guard._records.turn import CORRECTION, WAITING
from acc_guard._transcripts import marks, turns
from acc_guard._transcripts.corrections import Judgement
from acc_guard._transcripts.entries import Exchange
from acc_guard._transcripts.reading.pairing import UNSURE

_LEARNED = keys.LOCAL + "audited/"


class Learner:
    def __init__(self, repository: Repository, agent: str) -> None:
        self._repository, self._agent = repository, agent
        self._imported_until = marks.since(repository.records)
        self._started = _clock.current.now()
        self._known = {pattern.id for pattern in repository.patterns()}
        self._fixes = set[str]()
        self._patterns = set[str]()
        self._counts = Counter[str]()

    @property
    def learned(self) -> Json:
        judged = {"corrections": self._counts[CORRECTION], "doubtful": self._counts[WAITING]}
        return {"patterns": len(self._patterns), "fixes": len(self._fixes), **judged}

    def keep_call(self, played: Played, identity: str, path: str) -> None:
        # As live, a failure counts once in a task. No guard was there, so no call was escalated.
        sightings = [
            replace(sighting, ending=None)
            for report in played.reports
            for sighting in report.sightings
            if sighting.counts and not (played.result.guarded and self._has_counted(sighting))
        ]
        # A recording's tools may be older than today's, so it lapses no fix.
        tallies = [tally for report in played.reports for tally in report.tallies if tally[1] != "lapse"]
        events = _names(played, identity, path)
        if not (sightings or tallies) or not self._claim(events):
            return
        at = min(played.entry.at or self._started, self._started)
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
        """As `mine` keeps it. The system whose watermark was imported has counted those before that."""
        if self._imported_until and exchange.at and exchange.at <= self._imported_until:
            return
        is_new, status = turns.get(self._repository, exchange.id) is None, turns.STATUS_OF[judgement.verdict]
        turn = replace(turns.turn_of(exchange, self._agent), status=status, name=judgement.name)
        turns.settle(self._repository, turn)
        self._counts[status] += is_new

    def _count(self, sighting: Sighting, at: datetime) -> None:
        # As after an import, quiet days count from now: until now nobody could have been told.
        first = replace(life.born(sighting, at), watched_since=self._started)
        if first.id not in self._patterns:
            self._repository.amend(first.id, lambda stored: stored or first)
        pattern = self._repository.record(sighting, at=at)
        self._patterns.add(pattern.id)
        # A key may have been mended long ago. Live successes then take it out of the briefing.
        if self._repository.shortlist.is_worthy(pattern, self._started):
            self._repository.outages.note(pattern)

    def _has_counted(self, sighting: Sighting) -> bool:
        """A guard saw this failure. If this store knows its pattern, that guard was presumably this store's."""
        return pattern_id(sighting.failure.tool, sighting.failure.signature) in self._known

    def _claim(self, events: list[str]) -> bool:
        """Whether it is new under each of its names. True for one caller only, also among processes."""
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
        with back_at(at):
            self._repository.fixbook.tally((fix, outcome))
        if outcome == "win":
            self._fixes.add(fix.id)


def _names(played: Played, identity: str, path: str) -> list[str]:
    """A message with no id is known by its file's content in a copy, and by its place in a file that has grown."""
    entry = played.entry
    names: list[tuple[object, ...]] = [(identity,)]
    if entry.id.startswith(UNSURE):
        names.append((redact(path), entry.id, str(entry.at), played.tool, played.failure and played.failure.signature))
    return [_LEARNED + digest(*name, entry.call_id, length=24) for name in names]
