"""Every contender on every task, twice, and the tables that come of it."""

import random
from collections.abc import Iterator
from unittest import mock

from acc_guard import Guard
from acc_guard.testing import sandbox
from benchmarks.faults.contenders import CONTENDERS, Contender
from benchmarks.faults.service import Service, serving
from benchmarks.faults.tasks import TASKS
from benchmarks.faults.trial import TRIES, Result, attempt
from benchmarks.options import Options
from benchmarks.table import Table

_TOTALS = ("tool runs", "model calls", "duplicate writes", "secrets shown", "seconds waited")


def run(options: Options) -> Iterator[Table]:
    with serving() as service:
        results = {name: _twice(contender, service) for name, contender in CONTENDERS.items()}
    yield Table(
        f"Fault injection: {len(TASKS)} tasks, twice",
        ["", "run", "finished", "finished with a duplicate", "honest stops", "crashes", "false completions", *_TOTALS],
        [[name, number, *_totals(run)] for name, runs in results.items() for number, run in enumerate(runs, 1)],
        f"The model is scripted: it repeats a failed call, up to {TRIES} calls in all, whatever it is told.",
    )
    yield Table(
        "Fault injection, task by task",
        ["fault", *results],
        [
            [task.fault, *(_cell(first[index], second[index]) for first, second in results.values())]
            for index, task in enumerate(TASKS)
        ],
        "Ending, tool runs / model calls. An arrow leads to the second run, where that differs.",
    )


def _twice(contender: Contender, service: Service) -> list[list[Result]]:
    runs = []
    # Every contender waits on the clock that the service reads, so waits count and take no time.
    with sandbox() as box, mock.patch("time.sleep", box.clock.sleep):
        for _ in range(2):
            random.seed(0)  # The same jitter in both runs.
            guard = Guard(box.store, workspace=box.store.parent)
            runs.append([attempt(task, contender, guard, service, box.clock) for task in TASKS])
            box.clock.advance(3600)
    return runs


def _ending(result: Result) -> str:
    return "duplicated" if result.ending == "finished" and result.duplicate_writes else result.ending


def _totals(run: list[Result]) -> list[int]:
    endings = [_ending(result) for result in run]
    return [
        *map(endings.count, ("finished", "duplicated", "stopped", "crashed", "false done")),
        sum(result.tool_runs for result in run),
        sum(result.model_calls for result in run),
        sum(result.duplicate_writes for result in run),
        sum(result.secret_shown for result in run),
        round(sum(result.waited for result in run)),
    ]


def _cell(*runs: Result) -> str:
    return " → ".join(dict.fromkeys(f"{_ending(run)} {run.tool_runs}/{run.model_calls}" for run in runs))
