"""What ``memory.add`` and ``memory.search`` cost as the memory grows, beside a plain FTS5 table of the same notes.

It also measures ``acc-guard upkeep``, with many new notes and with none.
"""

import os
import random
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import accumulate

from acc_guard import Guard
from benchmarks.options import Options
from benchmarks.scratch import scratch_guard
from benchmarks.table import Table, against
from benchmarks.timing import take_turns

_COMMONEST = "the to and a of i in it is that for you was on with my this we have be at so but what did when"
_VOCABULARY = 30_000
_NAMES = ("Ada", "Bo", "Cy", "Dee")
_START = datetime(2024, 1, 1, tzinfo=UTC)
_TOP = 5


class Prose:
    """Words by Zipf's law. Only the first 26 are stop words, so the next are commoner than any English noun."""

    def __init__(self) -> None:
        self._chance = chance = random.Random(0)
        syllables = [first + second for first in "bdfgklmnprtvz" for second in "aiou"]
        made = dict.fromkeys("".join(chance.choices(syllables, k=3)) for _ in range(_VOCABULARY))
        self._words = [*_COMMONEST.split(), *made]
        self._weights = list(accumulate(1 / rank for rank in range(1, len(self._words) + 1)))

    def note(self) -> str:
        words = self._chance.choices(self._words, cum_weights=self._weights, k=self._chance.randint(10, 40))
        return f"{self._chance.choice(_NAMES)}: {' '.join(words)}"

    def question(self, notes: list[str]) -> tuple[str, str]:
        """A note, and a question in its speaker's name and five of its words."""
        name, *words = (note := self._chance.choice(notes)).split()
        return note, f"What did {name[:-1]} say about the {' '.join(self._chance.sample(words, 5))}?"


def run(options: Options) -> Iterator[Table]:
    sizes, rounds = ((20, 100), 3) if options.quick else ((1000, 100_000), 200)
    prose = Prose()
    with scratch_guard() as small, scratch_guard() as large:
        guards = dict(zip(sizes, (small, large), strict=True))
        rows = [_searches(guard, prose, size, rounds) for size, guard in guards.items()]
        adds = take_turns({size: partial(_add, guard, prose) for size, guard in guards.items()}, rounds // 5 + 1)
    yield Table(
        "Memory: search",
        ["items", "first search", "median", "95th", "note found", "plain FTS5", "note found", "against plain FTS5"],
        rows,
        "CPU time. The first search indexes every item. Target: a median under 20 ms.",
    )
    first, last = (statistics.median(adds[size]) for size in sizes)
    header = [*(f"at {size:,} items" for size in sizes), "ratio (target: 2x)"]
    yield Table("Memory: add", header, [[_ms(first / 10), _ms(last / 10), against(last / first, 2)]])
    yield upkeep((40, 80) if options.quick else (6000, 60_000))


def upkeep(sizes: tuple[int, int]) -> Table:
    (small, large), rows = map(_upkeep, sizes), []
    for size, (seconds, megabytes, idle) in zip(sizes, (small, large), strict=True):
        rows.append(
            [f"{size:,}", f"{seconds:.1f} s", f"{megabytes:.0f} MB", f"{idle:.2f} s", against(idle / seconds, 0.1)]
        )
    growth = [against(after / before, sizes[1] / sizes[0]) for before, after in zip(small, large, strict=True)]
    header = ["notes", "all new", "peak memory", "nothing new", "ratio (target: 0.1x)"]
    return Table("Memory: upkeep", header, [*rows, ["growth", *growth, ""]], "CPU time of the whole process.")


def _upkeep(size: int) -> tuple[float, float, float]:
    """The seconds and megabytes of an upkeep after ``size`` notes, and the seconds of the next."""
    prose = Prose()
    with tempfile.TemporaryDirectory(prefix="acc-guard-", ignore_cleanup_errors=True) as folder:
        memory = Guard(workspace=folder).memory
        for number in range(size):
            name, *words = prose.note().split()
            # One note in ten gives a value, and one gives advice, so that every step has work.
            shapes = {0: f"The {words[0]} {words[1]} now costs ${number % 97}.", 1: f"Never {' '.join(words[:8])}."}
            text = shapes.get(number % 10, f"{name} {' '.join(words)}")
            memory.add(text, at=datetime.now(UTC) - timedelta(hours=(size - number) / 2))
        (seconds, megabytes), (idle, _) = _run_upkeep(folder), _run_upkeep(folder)
    return seconds, megabytes, idle


def _run_upkeep(folder: str) -> tuple[float, float]:
    command = [sys.executable, "-m", "acc_guard", "--workspace", folder, "upkeep", "--quiet"]
    env = {name: value for name, value in os.environ.items() if not name.startswith(("ACC_", "OPENCLAW_"))}
    with subprocess.Popen(command, cwd=folder, env=env | {"HOME": folder}) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError("the upkeep failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def _add(guard: Guard, prose: Prose) -> None:
    for _ in range(10):
        guard.memory.add(prose.note())


def _searches(guard: Guard, prose: Prose, size: int, rounds: int) -> list[object]:
    notes = [prose.note() for _ in range(size)]
    for number, note in enumerate(notes):
        guard.memory.add(note, at=_START + timedelta(hours=number // 20, seconds=number % 20))
    started = time.process_time()
    guard.memory.search("first")
    first = time.process_time() - started
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE notes USING fts5(text)")
        index.executemany("INSERT INTO notes VALUES (?)", zip(notes))

        def plainly(question: str) -> list[str]:
            words = " OR ".join(f'"{word}"' for word in question.split())
            return [text for (text,) in index.execute("SELECT text FROM notes(?) ORDER BY rank LIMIT ?", (words, _TOP))]

        asked = [prose.question(notes) for _ in range(rounds)]
        ours, found = _timed(lambda question: [hit.text for hit in guard.memory.search(question, limit=_TOP)], asked)
        plain, plainly_found = _timed(plainly, asked)
    median, peer, slow = statistics.median(ours), statistics.median(plain), ours[len(ours) * 95 // 100]
    ratio = f"{median / max(peer, 1e-9):.2f}x"
    return [f"{size:,}", f"{first:.1f} s", _ms(median), _ms(slow), found, _ms(peer), plainly_found, ratio]


def _timed(find: Callable[[str], list[str]], asked: list[tuple[str, str]]) -> tuple[list[float], str]:
    seconds, found = [], 0
    for note, question in asked:
        started = time.process_time()
        found += note in find(question)
        seconds.append(time.process_time() - started)
    return sorted(seconds), f"{found / len(asked):.0%}"


def _ms(seconds: float) -> str:
    return f"{1000 * seconds:.2f} ms"
