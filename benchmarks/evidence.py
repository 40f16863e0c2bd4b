"""How often a quotation is the right one, and what the index costs. The notes and the labels are a model's."""

import random
import re
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from acc_guard import Guard
from acc_guard._config.settings import Settings
from acc_guard._failures.classify import classify_failure
from acc_guard._memory.search_index import files_of
from acc_guard._workspace.passages import refresh
from acc_guard._workspace.quotations import best_quotation
from benchmarks.jsonl import read_rows
from benchmarks.options import Options
from benchmarks.table import Table

_DATA = Path(__file__).parent / "data"


def run(options: Options) -> Iterator[Table]:
    queries = read_rows(_DATA / "evidence-queries.jsonl")
    with tempfile.TemporaryDirectory(prefix="acc-guard-") as folder:
        workspace, store = Path(folder), Path(folder, ".acc-guard")
        lines = lay_out(workspace)
        refresh(workspace, store, Settings())
        rows = [
            [half, *_scores(workspace, [query for query in queries if query["half"] == half])]
            for half in ("tuning", "held out")
        ]
        yield Table("Evidence: quotations", ["", "errors", "precision", "recall", "precision of the first hit"], rows)
        _fill(workspace, lines, 50 if options.quick else 5000)
        yield _costs(workspace, store, queries)


def lay_out(workspace: Path) -> list[str]:
    """Write the sample workspace, and return its lines."""
    _, *parts = re.split(r"(?m)^==> (.+) <==\n", (_DATA / "evidence-workspace.txt").read_text("utf-8"))
    for name, text in zip(parts[::2], parts[1::2], strict=True):
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(text, "utf-8")
    return [line for text in parts[1::2] for line in text.splitlines() if len(line) > 30 and "<!--" not in line]


def _scores(workspace: Path, queries: list[dict[str, Any]]) -> list[object]:
    memory = Guard(workspace=workspace).memory
    records = memory._records()
    quoted = right = found = plainly_right = 0
    for query in queries:
        failure, fix = classify_failure(query["text"], tool=query["tool"]), query["fix"]
        if quotation := best_quotation(records, failure):
            quoted += 1
            right += bool(fix and fix in quotation.text)
        for first in memory.search(failure.message, limit=1):
            found += 1
            plainly_right += bool(fix and fix in first.text)
    answerable = sum(bool(query["fix"]) for query in queries)
    return [len(queries), f"{right} of {quoted}", f"{right} of {answerable}", f"{plainly_right} of {found}"]


def _fill(workspace: Path, lines: list[str], count: int) -> None:
    """Notes of 2 KB in the sample's own words, so that every query has thousands of candidates."""
    chance = random.Random(0)
    for number in range(count):
        note = "\n\n".join(f"{line} (run {number})" for line in chance.sample(lines, 25))
        (workspace / "memory" / f"note-{number}.md").write_text(note, "utf-8")


def _costs(workspace: Path, store: Path, queries: list[dict[str, Any]]) -> Table:
    refreshes = []
    for _ in range(2):
        started = time.perf_counter()
        files = refresh(workspace, store, Settings()).files
        refreshes.append(f"{time.perf_counter() - started:.1f} s")
    records, times = Guard(workspace=workspace).memory._records(), []
    for failure in [classify_failure(query["text"], tool=query["tool"]) for query in queries]:
        started = time.perf_counter()
        best_quotation(records, failure)
        times.append(1000 * (time.perf_counter() - started))
    size = f"{files_of(workspace, store).file.path.stat().st_size / 1e6:.0f} MB"
    row = [files, size, *refreshes, f"{statistics.median(times):.0f} ms", f"{max(times):.0f} ms"]
    return Table("Evidence: cost", ["files", "index", "first scan", "no change", "median look-up", "slowest"], [row])
