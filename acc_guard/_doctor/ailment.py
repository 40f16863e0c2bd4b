"""A finding with its cure."""

from collections.abc import Callable
from typing import NamedTuple

from acc_guard._records.verdict import Finding, Level

FIX = "Run `acc-guard doctor --fix`, which"


class Ailment(NamedTuple):
    finding: Finding
    cure: Callable[[], object] | None = None


def curable(level: Level, code: str, message: str, does: str, cure: Callable[[], object]) -> Ailment:
    return Ailment(Finding(level, code, message, f"{FIX} {does}."), cure)
