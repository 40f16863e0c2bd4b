"""Labelled turns of real conversations, through ``detect_correction``: what does it find with no model?"""

import hashlib
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from acc_guard._transcripts.corrections import detect_correction, judge
from benchmarks.jsonl import read_rows
from benchmarks.options import Options
from benchmarks.table import Table

_Row = dict[str, Any]
_SCORES = ("found", "false", "missed", "precision", "recall", "F1 (95%)")
_TARGETS = {"entire": "F1 0.55, precision 0.6", "ukp": "F1 0.65"}


def run(options: Options) -> Iterator[Table]:
    path = options.trajectories and options.trajectories.with_name("corrections.jsonl")
    if path is None or not path.is_file():
        return
    parts = defaultdict[tuple[str, str], list[_Row]](list)
    for row in read_rows(path):
        parts[half(row["group"]), row["source"]].append(row)
    draws = 20 if options.quick else 2000
    yield Table(
        "Corrections found with no model",
        ["half", "source", "turns", *_SCORES, "misses sent to review", "all turns sent to review", "target"],
        [[*part, *_scores(rows, draws), _TARGETS.get(part[1], "")] for part, rows in sorted(parts.items())],
        "The cues were written with the tuning half in view. The interval resamples whole conversations.",
    )


def half(group: object) -> str:
    return "held out" if hashlib.sha256(str(group).encode()).digest()[0] % 2 else "tuning"


def _scores(rows: list[_Row], draws: int) -> list[object]:
    conversations = defaultdict[str, Counter[str]](Counter)
    for row in rows:
        conversations[str(row["group"])].update(_outcomes(row))
    groups = list(conversations.values())
    total = _sum(groups)
    chance = random.Random(0)
    spread = sorted(_f1(_sum(chance.choices(groups, k=len(groups)))) for _ in range(draws))
    found, false, missed = total["found"], total["false"], total["missed"]
    return [
        len(rows),
        found,
        false,
        missed,
        f"{found / max(found + false, 1):.2f}",
        f"{found / max(found + missed, 1):.2f}",
        f"{_f1(total):.2f} ({spread[draws // 40]:.2f}-{spread[-1 - draws // 40]:.2f})",
        f"{total['rescued']} of {missed}",
        f"{total['doubtful']} ({total['doubtful'] / len(rows):.0%})",
    ]


def _outcomes(row: _Row) -> Iterator[str]:
    texts = row["assistant_text"], row["user_text"]
    if detect_correction(*texts):
        yield "found" if row["correction"] else "false"
        return
    if row["correction"]:
        yield "missed"
    if judge(*texts).verdict == "doubtful":
        yield from ["doubtful", "rescued"] if row["correction"] else ["doubtful"]


def _sum(counts: Iterable[Counter[str]]) -> Counter[str]:
    total = Counter[str]()
    for count in counts:
        total.update(count)
    return total


def _f1(count: Counter[str]) -> float:
    return 2 * count["found"] / max(2 * count["found"] + count["false"] + count["missed"], 1)
