"""What it costs to claim a write on disk and record its result."""

import itertools
import random
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from statistics import median
from typing import Any

import exactly_once
import once

from acc_guard import self_heal
from benchmarks.options import Options
from benchmarks.scratch import scratch_guard
from benchmarks.table import Table, against
from benchmarks.timing import take_turns

_BASE = "agent-once"
_TARGET = 1.0
_WRITES_A_TASK = 5
_REASONS = ("The parcel arrived damaged", "The customer was charged twice", "Returned unopened within thirty days")

_Block = Callable[[], AbstractContextManager[object]]


class _Writer:
    """Makes refunds that all differ, so that no cache of arguments helps. Every contender gets the same ones."""

    def __init__(self, decorate: Callable[[Any], Any], block: _Block, writes: int) -> None:
        def issue_refund(order_id: str, cents: int, currency: str, email: str, reason: str) -> dict[str, object]:
            self.made += 1
            return {"id": f"re_{order_id[4:]}", "order_id": order_id, "cents": cents, "status": "succeeded"}

        self._refund, self._block, self._writes = decorate(issue_refund), block, writes
        self._chooser, self._numbers = random.Random(0), itertools.count(100_000)
        self.made = 0
        self.wall_seconds: list[float] = []

    def __call__(self) -> None:
        tasks = [[self._arguments() for _ in range(_WRITES_A_TASK)] for _ in range(self._writes // _WRITES_A_TASK)]
        started = time.perf_counter()
        for task in tasks:
            with self._block():
                for arguments in task:
                    self._refund(**arguments)
        self.wall_seconds.append(time.perf_counter() - started)

    def _arguments(self) -> dict[str, object]:
        number, chooser = next(self._numbers), self._chooser
        return {
            "order_id": f"ORD-{number}",
            "cents": chooser.randrange(100, 50_000),
            "currency": chooser.choice(("usd", "eur", "gbp")),
            "email": f"customer{chooser.randrange(10**6)}@example.com",
            "reason": f"{chooser.choice(_REASONS)}, as reported in ticket {chooser.randrange(10**5)}.",
        }


def run(options: Options) -> Iterator[Table]:
    rounds, writes = (2, 5) if options.quick else (40, 50)
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        scratch_guard() as plain,
        scratch_guard() as keyed,
    ):
        ledger = once.Once(Path(folder) / "once.db")
        store = exactly_once.Store.sqlite(str(Path(folder) / "effects.db"))
        setups: dict[str, tuple[Callable[[Any], Any], _Block]] = {
            _BASE: (ledger.tool, lambda: ledger.scope(uuid.uuid4().hex)),
            "exactly-once (no flush)": (exactly_once.once(store, key=lambda order_id, **_: order_id), nullcontext),
            "acc-guard, in a task": (self_heal(guard=plain), plain.task),
            "acc-guard, `key=`": (self_heal(guard=keyed, key="order_id"), nullcontext),
        }
        writers = {name: _Writer(*setup, writes) for name, setup in setups.items()}
        cpu = take_turns(writers, rounds)
        counts = {writer.made for writer in writers.values()} | {len(each.writes()) for each in (plain, keyed)}
    if counts != {(rounds + 1) * writes}:
        raise RuntimeError(f"not every write was made and claimed: {counts}")

    wall = {name: writer.wall_seconds[1:] for name, writer in writers.items()}
    rows = []
    for name in writers:
        row = [name]
        for seconds in (wall, cpu):
            ratio = median(own / base for own, base in zip(seconds[name], seconds[_BASE], strict=True))
            shown = against(ratio, _TARGET) if name.startswith("acc-guard") else f"{ratio:.2f}x"
            row += [f"{median(seconds[name]) / writes * 1e6:,.0f}", shown]
        rows.append(row)
    header = [cell for clock in ("wall", "CPU") for cell in (f"{clock}, µs", f"ratio (target {_TARGET}x)")]
    note = f"Medians of {rounds} rounds of {writes} writes, each ratio taken within its round."
    yield Table("A claimed write on disk", ["", *header], rows, note)
