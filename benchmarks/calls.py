"""What a decorator adds to a call that succeeds."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import backoff
import stamina
import tenacity

from acc_guard import self_heal
from benchmarks.options import Options
from benchmarks.scratch import scratch_guard
from benchmarks.table import Table, against
from benchmarks.timing import take_turns

_RESULTS = {"text": "Order 1042 has shipped.", "dict": {"id": 1042, "status": "shipped", "total": 19.5}}
_OURS = ("`@self_heal`", "`@self_heal` in `guard.task()`")

_Block = Callable[[], AbstractContextManager[object]]


def run(options: Options) -> Iterator[Table]:
    rounds, calls = (2, 20) if options.quick else (40, 1000)
    with scratch_guard() as guard, asyncio.Runner() as runner:
        decorators: dict[str, Callable[[Any], Any]] = {
            "bare": lambda function: function,
            **dict.fromkeys(_OURS, self_heal(guard=guard)),
            "backoff": backoff.on_exception(backoff.expo, OSError, max_tries=3),
            "tenacity": tenacity.retry(stop=tenacity.stop_after_attempt(3), wait=tenacity.wait_exponential()),
            "stamina": stamina.retry(on=OSError, attempts=3),
        }
        batches = {}
        for name, decorate in decorators.items():
            block: _Block = guard.task if name == _OURS[1] else nullcontext
            for kind, result in _RESULTS.items():
                batches[name, f"sync, {kind}"] = _sync_batch(decorate, result, block, calls)
                batches[name, f"async, {kind}"] = partial(_run, runner, _async_batch(decorate, result, block, calls))
        cost = {key: min(seconds) / calls * 1e6 for key, seconds in take_turns(batches, rounds).items()}

    columns = [f"{mode}, {kind}" for mode in ("sync", "async") for kind in _RESULTS]
    rows = [[name, *(f"{cost[name, column]:.2f}" for column in columns)] for name in decorators]
    for peer, target in (("tenacity", 0.2), ("backoff", 1)):
        ratios = (max(cost[name, column] for name in _OURS) / cost[peer, column] for column in columns)
        rows.append([f"Ours / {peer} (target {target}x)", *(against(ratio, target) for ratio in ratios)])
    note = f"CPU µs a call; minimum of {rounds} rounds of {calls:,}. The ratios take the slower of our two rows."
    yield Table("A successful call", ["", *columns], rows, note)


def _sync_batch(decorate: Callable[[Any], Any], result: object, block: _Block, calls: int) -> Callable[[], None]:
    def get_order(number: int) -> object:
        return result

    decorated = decorate(get_order)

    def batch() -> None:
        with block():
            for number in range(calls):
                decorated(number)

    return batch


def _async_batch(decorate: Callable[[Any], Any], result: object, block: _Block, calls: int) -> Callable[[], Any]:
    async def get_order(number: int) -> object:
        return result

    decorated = decorate(get_order)

    async def batch() -> None:
        with block():
            for number in range(calls):
                await decorated(number)

    return batch


def _run(runner: asyncio.Runner, batch: Callable[[], Any]) -> None:
    runner.run(batch())
