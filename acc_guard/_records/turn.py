"""Defines what mining transcripts produces: judged messages, the cues that find them, and the counts of a run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from acc_guard._records.codec import OWNER, Stored

CANDIDATE, ACTIVE, REFUSED, DROPPED = "candidate", "active", "refused", "dropped"


@dataclass(frozen=True, kw_only=True, slots=True)
class Cue(Stored):
    """Represents a phrase by which this store's users correct an agent.

    It is literal text, never a regular expression.
    """

    id: str
    phrase: str
    status: str = CANDIDATE
    """Only an ``active`` cue is used. The others are ``candidate``, ``refused`` and ``dropped``."""
    reason: str = ""
    drawn_from: tuple[str, ...] = ()
    """The ids of the turns that suggested it, which do not count in its favour."""
    confirmed_by: tuple[str, ...] = ()
    """The ids of the turns that it needed to be kept, on which it is not scored either."""
    example: str = ""
    """For an imported cue, the beginning of the message that suggested it."""
    source: str = ""
    updated: datetime


@dataclass(frozen=True, kw_only=True, slots=True)
class MiningResult:
    """Holds what one :meth:`Guard.mine` found. Nothing from an earlier run is counted.

    Attributes:
        files: The transcripts that were looked at.
        exchanges: The users' replies that were judged.
        corrections: Those that raised a pattern.
        doubtful: Those that wait for review.
        dismissed: Candidates in which a model saw no correction.
        unanswered: Candidates that the rules decided, because every model failed.
        passed_over_total: Lines and files that could not be read. The log names the first ten.
        complete: False when ``limit`` stopped the run; the next goes on from there.
    """

    files: int
    exchanges: int
    corrections: int
    doubtful: int
    dismissed: int
    unanswered: int
    passed_over_total: int
    complete: bool


WAITING, CORRECTION, NO_CORRECTION = "waiting", "correction", "none"
FORGOTTEN = "forgotten"
"""The turn's words are gone. The rest stays, so that reading the transcript again brings nothing back."""
QUEUE = 10
"""A person is asked to review at most so many of the turns that wait."""
JUDGES = ("rules", "model", "person")
"""Each judge outranks those before it."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Turn(Stored):
    """Represents a user's message that was judged, or waits to be. Its texts are redacted and short."""

    id: str
    at: datetime
    agent: str
    assistant_text: str = ""
    user_text: str
    status: str = WAITING
    judge: str = "rules"
    name: str = ""
    """The name of its pattern if it is a correction, or a guess at that while it waits."""
    mitigation: str = ""
    """The mitigation that a model or a person proposed."""
    sampled: bool = False
    """Whether it was drawn at random for calibration, and not because a cue matched."""
    file: str = ""
    line: int = 0
    counted: Mapping[str, bool] = field(default_factory=dict)
    """Each name that it has had as a correction, and whether that pattern's count holds it."""
    scope: str = OWNER

    def belongs_to(self, name: str) -> bool:
        return bool(name) and self.status == CORRECTION and self.name == name

    @property
    def unsettled(self) -> list[str]:
        """The names of the patterns that have yet to count it, or to take it back."""
        names = {**({self.name: False} if self.status == CORRECTION else {}), **self.counted}
        return [name for name, is_counted in names.items() if is_counted != self.belongs_to(name)]

    @property
    def rank(self) -> tuple[bool, int, bool]:
        """A key by which two verdicts on one message are compared. The higher one stands."""
        judge = JUDGES.index(self.judge) if self.judge in JUDGES else 0
        return self.status == FORGOTTEN, judge, self.status != WAITING
