"""Reading transcripts once, and giving each step to the replay, the detector and the counts."""

import os
from collections import OrderedDict
from collections.abc import Collection, Sequence
from pathlib import Path

from acc_guard import _clock
from acc_guard._audit.findings import Findings, Place
from acc_guard._audit.learning import Learner
from acc_guard._audit.replay import Answered, Played, Replay
from acc_guard._audit.seen import Seen
from acc_guard._audit.standin import Memory, back_at, core_for
from acc_guard._config.settings import Settings
from acc_guard._errors import InputError
from acc_guard._failures.redact import redact
from acc_guard._patterns.reported import one_line
from acc_guard._transcripts import corrections, reading
from acc_guard._transcripts.entries import Entry, Exchange
from acc_guard._transcripts.reading import database
from acc_guard._transcripts.reading.pairing import Pairing
from acc_guard._transcripts.reading.refusals import Unreadable

_MAX_OPEN = 32
_MAX_WEIGHT = 12_000_000
"""Characters of evidence, in all open conversations."""


class Audit:
    def __init__(self, settings: Settings, *, cues: Collection[str] = (), learner: Learner | None = None) -> None:
        self._memory = Memory(settings)
        self._core = core_for(settings, self._memory)
        self._cues, self._learner = tuple(cues), learner
        self._started = _clock.current.now()
        self._seen = Seen()
        self._open = OrderedDict[str, Replay]()
        self._path = self._real_path = ""
        self._is_database = False
        self.findings = Findings()

    def read_all(self, files: Sequence[Path], named: Collection[str], listener: reading.Listener) -> None:
        unreadable = Unreadable(named, listener)
        for file in files:
            try:
                self.read(file, listener)
            except InputError as error:
                if not unreadable.pass_over(file, error):
                    raise

    def read(self, file: Path, listener: reading.Listener) -> None:
        self._path, self._real_path = redact(str(file)), os.path.realpath(file)
        self._is_database = database.is_database(file)
        pairing = Pairing(str(file))
        try:
            for entry in reading.entries(file, listener):
                self.take(entry)
                if (exchange := pairing.add(entry)) and self._is_new(entry, "exchange"):
                    self._judge(exchange, entry)
        finally:
            while self._open:
                self._close_oldest()
        self.findings.totals["files"] += 1

    def take(self, entry: Entry) -> Played | Answered | None:
        """A step that another file has shown is played again, for what follows it, but is not counted."""
        happened = self._replay_of(entry.conversation).play(entry)
        is_new = entry.kind != "tools" and self._is_new(entry, entry.kind)
        if is_new:
            self.findings.note_step(entry)
        if isinstance(happened, Answered):
            self._note_answer(happened)
        elif happened and is_new:
            self._note_call(happened)
        return happened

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
        replay = self._open[conversation] = Replay(self._core, self._memory, self._started)
        return replay

    def _close_oldest(self) -> None:
        if answered := self._open.popitem(last=False)[1].end_turn():
            self._note_answer(answered)

    def _note_answer(self, answered: Answered) -> None:
        if self._is_new(answered.entry, "answer"):
            self.findings.note_answer(answered.verdict, self._place(answered.entry))

    def _note_call(self, played: Played) -> None:
        entry = played.entry
        self.findings.note_call(played, entry.conversation, self._place(entry))
        for fix, outcome in (tally for report in played.reports for tally in report.tallies):
            with back_at(entry.at or self._started):
                self._memory.fixbook.tally((fix, outcome))
            if outcome == "win":
                self.findings.note_fix(fix)
        if self._learner and played.reports:
            self._learner.keep_call(played, _identity(entry), self._real_path)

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
