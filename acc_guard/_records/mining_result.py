"""What one run of the miner found."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True, slots=True)
class MiningResult:
    """What one :meth:`Guard.mine` found. Nothing from an earlier run is counted.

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
