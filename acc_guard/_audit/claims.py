"""The completion check on a recorded answer. The files that it names are not on this disk, so only calls count."""

from collections import deque

from acc_guard._checking.common import findings_of
from acc_guard._checking.done import receipt_of
from acc_guard._checks.done.contract import Answer, Contract, Judgement
from acc_guard._checks.done.evidence import Evidence, Receipt
from acc_guard._core import Core
from acc_guard._healing import journal
from acc_guard._records.verdict import Verdict

_MAX_WEIGHT = 4_000_000
"""Characters of calls and results that one conversation keeps."""
_OVERHEAD = 300


class Calls:
    """A conversation's latest calls, as evidence."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._earlier = deque[tuple[Receipt | journal.Entry, int]]()
        self._current = deque[tuple[journal.Entry, int]]()
        self._has_gaps = False
        self.weight = 0

    def add(self, entry: journal.Entry, size: int) -> None:
        self._current.append((entry, size + _OVERHEAD))
        self.weight += size + _OVERHEAD
        while self.weight > _MAX_WEIGHT or len(self._earlier) + len(self._current) > journal.MAX_CALLS:
            self._has_gaps |= not self._earlier
            self.weight -= (self._earlier or self._current).popleft()[1]

    def lose_one(self) -> None:
        """A call's result was not recorded, so nobody knows what this turn did."""
        self._has_gaps = True

    def next_turn(self) -> None:
        self._earlier += self._current
        self._current.clear()
        self._has_gaps = False

    def verdict_on(self, text: str) -> Verdict | None:
        """None for an answer that claims nothing, and where a call that is missing here might back it."""
        if self._has_gaps or (answer := Answer(text)).is_plain:
            return None
        evidence = Evidence(workspace=None, started=0.0, receipts=self._receipts())
        judgement = Judgement(answer, evidence, Contract())
        findings = findings_of(judgement.findings)
        return Verdict("done", findings, judgement.outcome(findings))

    def _receipts(self) -> list[Receipt]:
        # Each earlier call is read once, however many answers follow it.
        self._earlier = deque(
            (each if isinstance(each, Receipt) else receipt_of(self._core, each, earlier=True), size)
            for each, size in self._earlier
        )
        earlier = [each for each, _ in self._earlier if isinstance(each, Receipt)]
        return earlier + [receipt_of(self._core, entry, earlier=False) for entry, _ in self._current]
