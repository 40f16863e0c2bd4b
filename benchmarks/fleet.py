"""Many writers on one signature, a long life, and a locked store."""

import asyncio
import gc
import logging
import multiprocessing
import random
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from acc_guard import Guard, self_heal
from benchmarks.options import Options
from benchmarks.table import Table

_PROCESSES, _THREADS = 8, 4
_TARGET = 1000
_ERROR = "401 Unauthorized for url https://example.com/orders/{}"
_WAYS = {"name": "`Guard.record`, a name", "exception": "`Guard.record`, an exception", "call": "A failing call"}


def run(options: Options) -> Iterator[Table]:
    with tempfile.TemporaryDirectory(prefix="acc-guard-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        yield _contention(folder, 2 if options.quick else 300)
        # In a new process, since memory that an earlier benchmark has freed would hide growth.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            yield pool.apply(_long_life, (folder / "life", 100 if options.quick else 100_000))
        yield _locked(folder / "locked", 0.2 if options.quick else 3.0)


def _contention(folder: Path, each: int) -> Table:
    rows = []
    with _server(folder) as url:
        stores = [
            ("Disk", None, 1),
            *([("Shared, one machine", url, 1), ("Shared, 8 machines", url, 8)] if url else []),
        ]
        for number, (title, base, machines) in enumerate(stores):
            results = [
                _race(folder / f"{number}-{way}", base and f"{base}/{number * 3 + index}", machines, way, each)
                for index, way in enumerate(_WAYS)
            ]
            rates = [f"{rate:,.0f}{'' if rate >= _TARGET else ' (missed)'}" for rate, _ in results]
            rows.append((title, *rates, sum(lost for _, lost in results)))
    note = (
        f"Failures a second (target {_TARGET:,}), from {_PROCESSES} processes of {_THREADS} threads on one signature. "
        f"Wall time for {_PROCESSES * _THREADS * each:,}, until the server has all."
    )
    return Table(
        "Many writers", ("Store", *_WAYS.values(), "Lost or doubled"), rows, note + ("" if url else " No server.")
    )


def _race(folder: Path, url: str | None, machines: int, way: str, each: int) -> tuple[float, int]:
    context = multiprocessing.get_context("spawn")
    gate = context.Barrier(_PROCESSES + 1)
    workers = [
        context.Process(target=_writer, args=(folder / str(number % machines), url, way, each, gate))
        for number in range(_PROCESSES)
    ]
    for worker in workers:
        worker.start()
    gate.wait(120)
    started = time.perf_counter()
    gate.wait(600)
    seconds = time.perf_counter() - started
    for worker in workers:
        worker.join()
    [pattern] = Guard(url, workspace=folder / ("reader" if url else "0")).patterns()
    total = _PROCESSES * _THREADS * each
    return total / seconds, abs(pattern.count - _PROCESSES - total)


def _writer(workspace: Path, url: str | None, way: str, each: int, gate: Any) -> None:
    logging.getLogger("acc_guard").setLevel(logging.ERROR)
    guard = Guard(url, workspace=workspace, config={"storage": {"timeout_seconds": 60}})

    @self_heal(guard=guard)
    def get_orders() -> None:
        raise _error()

    def fail() -> None:
        with suppress(PermissionError):
            get_orders() if way == "call" else guard.record("late" if way == "name" else _error())

    fail()
    gate.wait()
    threads = [threading.Thread(target=_repeat, args=(fail, each)) for _ in range(_THREADS)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    guard._repository.close()
    gate.wait()


def _error() -> PermissionError:
    """One cause, and never the same text."""
    return PermissionError(_ERROR.format(random.getrandbits(40)))


def _repeat(work: Callable[[], None], times: int) -> None:
    for _ in range(times):
        work()


@contextmanager
def _server(folder: Path) -> Iterator[str | None]:
    if not (program := shutil.which("valkey-server") or shutil.which("redis-server")):
        yield None
        return
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [program, "--bind", "127.0.0.1", "--port", str(port), "--dir", str(folder), "--appendonly", "yes"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            yield f"redis://127.0.0.1:{port}"
        finally:
            server.kill()


def _long_life(folder: Path, tasks: int) -> Table:
    """Every other task has an id of its own, as an agent's run has."""
    logging.getLogger("acc_guard").setLevel(logging.ERROR)
    guard, rows = Guard(workspace=folder), []

    @self_heal(guard=guard)
    def get_order(number: int, *, fails: bool) -> str:
        if fails:
            raise LookupError(f"404 Not Found: order {number}")
        return f"order {number}"

    for number in range(1, tasks + 1):
        with guard.task(id=str(number) if number % 2 else None), suppress(LookupError):
            for call in range(10):
                get_order(number * 10 + call, fails=call == 9 and number % 20 < 2)
        if number in (tasks // 10, tasks // 4, tasks // 2, tasks):
            gc.collect()
            rows.append((f"{number * 10:,}", f"{number:,}", _resident(), f"{len(gc.get_objects()):,}"))
    note = "One task in ten meets a failure. SQLite's page cache fills first, to 2 MB for each file."
    return Table("Memory over a long life", ("Calls", "Tasks", "Resident", "Objects"), rows, note)


def _resident() -> str:
    with suppress(OSError):
        return f"{int(Path('/proc/self/status').read_text().partition('VmRSS:')[2].split()[0]) / 1024:.1f} MB"
    return "not known"


def _locked(folder: Path, seconds: float) -> Table:
    guard = Guard(workspace=folder)
    guard.record("first")

    @self_heal(guard=guard)
    async def get_orders(delay: float) -> None:
        await asyncio.sleep(delay)
        raise _error()

    async def longest_pause() -> float:
        calls = asyncio.gather(*(get_orders(seconds * n / 1000) for n in range(1000)), return_exceptions=True)
        await asyncio.sleep(0)
        longest, until = 0.0, time.perf_counter() + seconds
        while not calls.done() and time.perf_counter() < until:
            before = time.perf_counter()
            await asyncio.sleep(0.001)
            longest = max(longest, time.perf_counter() - before)
        await calls
        return longest

    asyncio.run(longest_pause())
    rows = [("Free", asyncio.run(longest_pause()))]
    with closing(sqlite3.connect(folder / ".acc-guard" / "records" / "cache.db", check_same_thread=False)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        threading.Timer(seconds + 1, holder.rollback).start()
        rows.append((f"Locked for {seconds + 1:g} s", asyncio.run(longest_pause())))
    shown = [(state, f"{pause * 1000:.0f} ms") for state, pause in rows]
    note = f"The tasks fail over {seconds:g} s, in which a timer of 1 ms is watched."
    return Table("The event loop, with 1,000 failing tasks", ("Store", "Longest pause"), shown, note)
