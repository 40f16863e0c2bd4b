"""Whether recording a failure slows down as the store grows."""

import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from statistics import median

from acc_guard import Guard, self_heal
from benchmarks.options import Options
from benchmarks.scratch import scratch_guard
from benchmarks.table import Table, against
from benchmarks.timing import take_turns

_TARGET = 2


def run(options: Options) -> Iterator[Table]:
    sizes, rounds, batch = ((10, 100), 2, 5) if options.quick else ((1000, 100_000), 40, 25)
    with ExitStack() as stack:
        actions = {size: _actions(stack.enter_context(scratch_guard()), size) for size in sizes}
        batches = {
            (name, size): partial(_repeat, action, batch) for size in sizes for name, action in actions[size].items()
        }
        cost = {key: median(seconds) / batch * 1e6 for key, seconds in take_turns(batches, rounds).items()}

    small, large = sizes
    rows = [
        [name, *(f"{cost[name, size]:.0f}" for size in sizes), against(cost[name, large] / cost[name, small], _TARGET)]
        for name in actions[small]
    ]
    header = ["", *(f"{size:,} patterns" for size in sizes), f"ratio (target {_TARGET}x)"]
    yield Table("Recording a failure", header, rows, f"CPU µs each; median of {rounds} rounds of {batch}.")


def _actions(guard: Guard, size: int) -> dict[str, Callable[[], object]]:
    for number in range(size):
        stored = guard.record(f"slip {number}")
    if stored.count != 1:
        raise RuntimeError("the patterns were merged, so the store is smaller than stated")
    chooser = random.Random(0)

    @self_heal(guard=guard)
    def get_invoices() -> None:
        raise PermissionError("401 Unauthorized")

    def failing_call() -> None:
        with suppress(PermissionError):
            get_invoices()

    return {
        "`Guard.record`, a random stored name": lambda: guard.record(f"slip {chooser.randrange(size)}"),
        "`Guard.record`, an exception": lambda: guard.record(PermissionError("403 Forbidden")),
        "A failing decorated call, with its episode": failing_call,
    }


def _repeat(action: Callable[[], object], times: int) -> None:
    for _ in range(times):
        action()
