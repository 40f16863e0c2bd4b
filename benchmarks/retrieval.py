"""Long conversations (LoCoMo), through ``memory.add`` and ``memory.search``: is the evidence among the first ten?"""

import re
import sqlite3
import statistics
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from importlib.util import find_spec
from typing import Any

from acc_guard import Guard
from benchmarks.jsonl import read_rows
from benchmarks.options import Options
from benchmarks.table import Table

_Row = dict[str, Any]
_TOP = 10
_TUNING = 2
"""The ranking was chosen on the file's first conversations."""


def run(options: Options) -> Iterator[Table]:
    path = options.trajectories and options.trajectories.with_name("locomo.jsonl")
    if path is None or not path.is_file():
        return
    talks = read_rows(path)
    if options.quick:
        talks = [{**talk, "turns": talk["turns"][:40]} for talk in talks]
    methods: dict[str, tuple[Callable[[_Row], list[float]], str]] = {
        "plain FTS5 BM25": (_plain, ""),
        "memory.search": (lambda talk: _ours(talk, _in_full), "0.70"),
        "memory.search, no speakers or captions": (lambda talk: _ours(talk, lambda turn: str(turn["text"])), ""),
    }
    if model := not options.quick and find_spec("onnxruntime"):
        methods["memory.search with local embeddings"] = (lambda talk: _ours(talk, _in_full, "local"), "0.85")
    rows = []
    for name, (method, target) in methods.items():
        shares = [method(talk) for talk in talks]
        rows.append([name, *map(_mean, (shares[:_TUNING], shares[_TUNING:], shares)), target])
    yield Table(
        f"LoCoMo: share of a question's evidence in the top {_TOP}",
        ["method", "tuning", "held out", "all", "target"],
        rows,
        f"{sum(map(len, shares))} questions about {len(talks)} conversations."
        + ("" if model else " The row with vectors needs a full run and the embeddings extra."),
    )


def _mean(shares: list[list[float]]) -> str:
    return f"{statistics.mean(share for talk in shares for share in talk):.3f}" if any(shares) else ""


def _in_full(turn: _Row) -> str:
    return f"{turn['speaker']}: {turn['text']} {turn.get('caption') or ''}"


def _shares(talk: _Row, find: Callable[[str], list[str]]) -> list[float]:
    known = {turn["id"] for turn in talk["turns"]}
    asked = [(one["question"], set(one["evidence"])) for one in talk["questions"] if known & set(one["evidence"])]
    return [len(evidence.intersection(find(question))) / len(evidence) for question, evidence in asked]


def _ours(talk: _Row, text_of: Callable[[_Row], str], embeddings: str = "") -> list[float]:
    with tempfile.TemporaryDirectory(prefix="acc-guard-", ignore_cleanup_errors=True) as folder:
        memory = Guard(workspace=folder, config={"memory": {"embeddings": embeddings}}).memory
        for turn in talk["turns"]:
            at = datetime.strptime(turn["date"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
            memory.add(text_of(turn), at=at, source=turn["id"])
        return _shares(talk, lambda question: [hit.source for hit in memory.search(question, limit=_TOP)])


def _plain(talk: _Row) -> list[float]:
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE turns USING fts5(id UNINDEXED, text)")
        index.executemany("INSERT INTO turns VALUES (?, ?)", [(turn["id"], _in_full(turn)) for turn in talk["turns"]])

        def find(question: str) -> list[str]:
            words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", question))
            return [id_ for (id_,) in index.execute("SELECT id FROM turns(?) ORDER BY rank LIMIT ?", (words, _TOP))]

        return _shares(talk, find)
