"""What a healing cycle hands over to be stored."""

from dataclasses import dataclass
from typing import Literal

from acc_guard._records.episode import Episode
from acc_guard._records.failure import Failure
from acc_guard._records.fix import Fix

Tally = tuple[Fix, Literal["win", "loss", "lapse"]]


@dataclass(frozen=True, slots=True)
class Sighting:
    """One cycle's part in one pattern."""

    failure: Failure
    counts: bool
    """False when the task has met this signature before."""
    ending: Literal["healed", "escalated", "refused"] | None = None


@dataclass(frozen=True, slots=True)
class Report:
    sightings: tuple[Sighting, ...] = ()
    episode: Episode | None = None
    tallies: tuple[Tally, ...] = ()
