"""What one scope's search costs when the store holds many other scopes."""

import statistics
from collections.abc import Callable, Iterator
from itertools import cycle

from acc_guard import Guard
from acc_guard._guard.memory import Memory
from acc_guard._memory.agent_records import AgentRecords
from acc_guard._records.codec import OWNER, scope_of_conversation
from benchmarks.memory import Prose
from benchmarks.options import Options
from benchmarks.scratch import scratch_guard
from benchmarks.table import Table, against
from benchmarks.timing import take_turns

_OWN_NOTES, _OTHERS_NOTES, _SEARCHES = 50, 3, 10
_READERS = {"a named scope": "reader", "an unscoped conversation": scope_of_conversation("reader"), "the owner": OWNER}


def run(options: Options) -> Iterator[Table]:
    others, rounds = (20, 2) if options.quick else (10_000, 30)
    prose, rows = Prose(), []
    with scratch_guard() as alone, scratch_guard() as crowded:
        for number in range(others):
            for _ in range(_OTHERS_NOTES):
                _memory(crowded, f"user {number}").add(prose.note())
        for reader, scope in _READERS.items():
            notes = [prose.note() for _ in range(_OWN_NOTES)]
            questions = [prose.question(notes)[1] for _ in range(_SEARCHES * rounds)]
            searches = {guard: _searches(guard, scope, notes, questions) for guard in (alone, crowded)}
            seconds = take_turns(searches, rounds)
            few, many = (1000 * statistics.median(seconds[guard]) / _SEARCHES for guard in searches)
            rows.append([reader, f"{few:.2f} ms", f"{many:.2f} ms", against(many / few, 2)])
    yield Table(
        "Memory: search among scopes",
        ["who searches", "alone", f"among {others:,} scopes", "ratio (target: 2x)"],
        rows,
        f"CPU time. The reader has {_OWN_NOTES} notes, and each other scope has {_OTHERS_NOTES} in the same language.",
    )


def _memory(guard: Guard, scope: str) -> Memory:
    bank = AgentRecords.at(guard._repository.within(scope), guard._places)
    return Memory(lambda: bank)


def _searches(guard: Guard, scope: str, notes: list[str], questions: list[str]) -> Callable[[], object]:
    memory, asked = _memory(guard, scope), cycle(questions)
    for note in notes:
        memory.add(note)
    return lambda: [memory.search(next(asked)) for _ in range(_SEARCHES)]
