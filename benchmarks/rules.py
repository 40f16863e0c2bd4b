"""What a briefing, and a call, cost once much has been learned."""

import io
import json
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from statistics import median
from typing import Any

import tenacity

from acc_guard import Guard, classify, self_heal
from acc_guard._cli import main as command
from benchmarks.options import Options
from benchmarks.scratch import scratch_guard
from benchmarks.table import Table, against
from benchmarks.timing import take_turns

_BRIEFING_MS = 50
_CALL_RATIO = 0.2
_LARGE = json.dumps({"properties": {"number": {"minimum": 10**9}}})


def run(options: Options) -> Iterator[Table]:
    patterns, rules, rounds, calls = (20, 4, 2, 20) if options.quick else (10_000, 200, 40, 1000)
    with scratch_guard() as guard:
        _fill(guard, patterns, rules)
        size = f"{patterns:,} patterns and {rules} rules"
        yield _briefings(guard, size, rounds)
        yield _calls(guard, size, rounds, calls)


def _fill(guard: Guard, patterns: int, rules: int) -> None:
    """The worst case for a briefing: every pattern is critical, and has a lesson."""
    rejected = classify(ValueError("400 Bad Request"))
    for number in range(patterns):
        failure = replace(
            rejected, tool=f"tool_{number % rules}", signature=f"s{number}", message=f"Bad field {number}"
        )
        for _ in range(3):
            guard.record(failure, context=f"Order {number}", mitigation=f"Check field {number} before the call.")
    if len(guard.patterns()) != patterns:
        raise RuntimeError("the patterns were merged, so the store is smaller than stated")
    for number in range(rules):
        test = ("--schema", _LARGE) if number % 2 else ("--contains", "forbidden")
        words = ["rules", "add", f"Keep rule {number}.", "--block", "--tool", f"tool_{number}", *test]
        with redirect_stdout(io.StringIO()):
            if command([*words, "--json", "--store", str(guard._places.store)]):
                raise RuntimeError("a rule was refused")


def _briefings(guard: Guard, size: str, rounds: int) -> Table:
    ways: dict[str, Callable[[], object]] = {
        "All tools": guard.briefing,
        "Ten bound tools": partial(guard.briefing, tools=[f"tool_{number}" for number in range(10)]),
        "All tools, on a new `Guard`": lambda: Guard(guard._places.store).briefing(),
        "For scale: `guard.patterns()`": guard.patterns,
    }
    cost = {name: median(seconds) * 1000 for name, seconds in take_turns(ways, max(rounds // 4, 1)).items()}
    *briefings, reading = cost
    rows = [[name, f"{cost[name]:.1f}" + " (missed)" * (cost[name] >= _BRIEFING_MS)] for name in briefings]
    rows.append([reading, f"{cost[reading]:.1f}"])
    return Table(f"A briefing, with {size}", ["", f"ms (target {_BRIEFING_MS})"], rows, "CPU time; medians.")


def _calls(guard: Guard, size: str, rounds: int, calls: int) -> Table:
    def batch(decorate: Callable[[Any], Any]) -> Callable[[], None]:
        def get_order(number: int) -> str:
            return "Order 1042 has shipped."

        decorated = decorate(get_order)

        def call_many() -> None:
            for number in range(calls):
                decorated(number)

        return call_many

    ways = {
        "tenacity": batch(tenacity.retry(stop=tenacity.stop_after_attempt(3), wait=tenacity.wait_exponential())),
        "A tool with no rule": batch(self_heal(guard=guard)),
        "A tool with a rule of literal text": batch(self_heal(guard=guard, name="tool_0")),
        "A tool with a rule of JSON Schema": batch(self_heal(guard=guard, name="tool_1")),
    }
    cost = {name: min(seconds) / calls * 1e6 for name, seconds in take_turns(ways, rounds).items()}
    rows = [[name, f"{each:.2f}", f"{each / cost['tenacity']:.2f}x"] for name, each in cost.items()]
    rows[1][2] = against(cost["A tool with no rule"] / cost["tenacity"], _CALL_RATIO)
    header = ["", "CPU µs", f"ratio (target {_CALL_RATIO}x with no rule)"]
    return Table(f"A successful call, with {size}", header, rows, f"Minimum of {rounds} rounds of {calls:,}.")
