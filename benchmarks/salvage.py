"""How much of a damaged file the doctor saves."""

import random
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import mean

from acc_guard import Guard
from acc_guard._cli.doctor.survey import salvage
from benchmarks.options import Options
from benchmarks.table import Table

_PAGE, _SECTOR = 4096, 512
_WORDS = ("invoice", "deploy", "Friday", "customer", "staging", "report", "currency", "backup", "refund", "key")


def _overwritten(size: int, share: float, data: bytearray, dice: random.Random) -> None:
    blocks = len(data) // size
    for block in dice.sample(range(blocks), round(blocks * share)):
        data[block * size : (block + 1) * size] = dice.randbytes(size)


def _changed(data: bytearray, dice: random.Random) -> None:
    for place in dice.sample(range(len(data)), 100):
        data[place] ^= dice.randrange(1, 256)


def _cut(data: bytearray, _: random.Random) -> None:
    del data[len(data) * 3 // 4 :]


_DAMAGE: dict[str, Callable[[bytearray, random.Random], None]] = {
    "5% of the pages overwritten": partial(_overwritten, _PAGE, 0.05),
    "1% of the 512-byte sectors overwritten": partial(_overwritten, _SECTOR, 0.01),
    "100 random bytes changed": _changed,
    "The last quarter cut off": _cut,
}


def run(options: Options) -> Iterator[Table]:
    size, trials = (50, 1) if options.quick else (2000, 20)
    with tempfile.TemporaryDirectory(prefix="acc-guard-") as folder:
        file = _filled(Path(folder), size)
        with closing(sqlite3.connect(file)) as connection:
            notes = set(connection.execute("SELECT key, value FROM Cache WHERE key GLOB 'kept/*'"))
        whole = file.read_bytes()

        def saved(name: str, seed: int) -> float:
            _DAMAGE[name](data := bytearray(whole), random.Random(seed))
            file.write_bytes(data)
            return len(notes & salvage(file, 1).records.items()) / len(notes)

        rows = [(name, f"{mean(saved(name, seed) for seed in range(trials)):.0%}") for name in _DAMAGE]
    yield Table("Salvage", ("Damage", "Saved intact"), rows, f"Of {size:,} notes; the mean of {trials} seeded trials.")


def _filled(store: Path, size: int) -> Path:
    guard, dice = Guard(store, workspace=store), random.Random(0)
    for number in range(size):
        guard.memory.add(f"Note {number}: {' '.join(dice.choices(_WORDS, k=dice.randint(10, 40)))}.")
    guard._repository.close()
    return store / "episodes" / "cache.db"
