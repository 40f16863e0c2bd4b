"""What one scope's briefing costs when many scopes share the store."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from statistics import median

from acc_guard import _clock, classify
from acc_guard._memory.briefing import compose
from acc_guard._memory.repository import Repository
from acc_guard._records.turn import CORRECTION, Turn
from acc_guard._transcripts import turns
from benchmarks.options import Options
from benchmarks.scratch import scratch_guard
from benchmarks.table import Table, against
from benchmarks.timing import take_turns

_RATIO = 2
_TOOLS = 3


def run(options: Options) -> Iterator[Table]:
    scopes, rounds = (5, 2) if options.quick else (10_000, 200)
    with scratch_guard() as alone, scratch_guard() as crowded:
        one, many = alone._repository.operator, crowded._repository.operator
        for repository, size in ((one, 1), (many, scopes)):
            for number in range(size):
                _fill(repository.within(f"user {number}"), number, times=1 if number else 3)
        if _briefing(one).count("\n") != _briefing(many).count("\n") or "clinic 0" not in _briefing(many):
            raise RuntimeError("the two briefings differ, so their costs cannot be compared")
        ways = {"1": partial(_briefing, one), f"{scopes:,}": partial(_briefing, many)}
        cost = {name: median(seconds) * 1000 for name, seconds in take_turns(ways, rounds).items()}
    rows = [[name, f"{each:.2f}", against(each / cost["1"], _RATIO)] for name, each in cost.items()]
    yield Table("One scope's briefing", ["Scopes", "ms", f"ratio (target {_RATIO}x)"], rows, "CPU time; medians.")


def _briefing(repository: Repository) -> str:
    return str(compose(repository.within("user 0")))


def _fill(view: Repository, number: int, *, times: int) -> None:
    """Each scope corrects the agent in its own words, and meets the errors of tools with its own values."""
    for time in range(times):
        said = f"Always book clinic {number} for me."
        turn = Turn(id=f"{number}-{time}", at=_clock.current.now(), agent="main", user_text=said, status=CORRECTION)
        turns.settle(view, turn)
        for tool in range(_TOOLS):
            failure = classify(ValueError(f"400 Bad Request: no order {number}"))
            view.log(replace(failure, tool=f"tool_{tool}"), agent="main", context=None, mitigation=None)
