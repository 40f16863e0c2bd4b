"""Whether cues that are learned from some conversations help or harm in others."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from acc_guard._records.turn import ACTIVE, CORRECTION, NO_CORRECTION
from acc_guard._transcripts import corrections, turns
from acc_guard._transcripts.calibration import Score
from acc_guard._transcripts.cue_choice import Labels, choose
from acc_guard._transcripts.entries import Exchange
from benchmarks.jsonl import read_rows
from benchmarks.options import Options
from benchmarks.table import Table

_NOW = datetime(2026, 1, 1, tzinfo=UTC)
_Row = dict[str, Any]


def run(options: Options) -> Iterator[Table]:
    path = options.trajectories and options.trajectories.with_name("corrections.jsonl")
    if path is not None and path.is_file():
        yield _table(path, read_rows(path), splits=2 if options.quick else 20)


def _table(path: Path, rows: list[_Row], *, splits: int) -> Table:
    sources = defaultdict[str, list[_Row]](list)
    for row in rows:
        sources[row.get("source", "")].append(row | {"verdict": _verdict(row)})
    lines = [
        [f"`{source}`", name, *_figures(own, verdicts, splits)]
        for source, own in sources.items()
        for name, verdicts in (("every turn", ("correction", "doubtful", "none")), ("doubtful hits", ("doubtful",)))
    ]
    header = ["", "labelled", "labels", "cues", "precision", "recall", "F1", "splits better / worse"]
    note = f"Means over {splits} random splits: half of the conversations are labelled, and the others are scored."
    return Table(f"Calibration on `{path.name}`", header, lines, note)


def _figures(rows: list[_Row], verdicts: Sequence[str], splits: int) -> list[str]:
    groups = sorted({row["group"] for row in rows})
    pairs, labelled, learned = [], 0, 0
    for seed in range(splits):
        taught = set(random.Random(seed).sample(groups, len(groups) // 2))  # It must repeat.
        labels = _labels([row for row in rows if row["group"] in taught and row["verdict"] in verdicts])
        cues = [cue.phrase for cue in choose(labels, labels.all, (), _NOW) if cue.status == ACTIVE]
        others = [row for row in rows if row["group"] not in taught]
        pairs.append((_measures(others, ()), _measures(others, cues)))
        labelled, learned = labelled + len(labels.all), learned + len(cues)
    means = [" → ".join(f"{sum(pair[side][n] for pair in pairs) / splits:.3f}" for side in (0, 1)) for n in range(3)]
    better, worse = sum(new[2] > old[2] for old, new in pairs), sum(new[2] < old[2] for old, new in pairs)
    return [f"{labelled / splits:.0f}", f"{learned / splits:.1f}", *means, f"{better} / {worse}"]


def _labels(rows: list[_Row]) -> Labels:
    exchanges = (
        Exchange(id=str(n), assistant_text=r["assistant_text"], user_text=r["user_text"]) for n, r in enumerate(rows)
    )
    return Labels(
        replace(turns.turn_of(exchange, ""), judge="person", status=CORRECTION if row["correction"] else NO_CORRECTION)
        for exchange, row in zip(exchanges, rows, strict=True)
    )


def _verdict(row: _Row, cues: Sequence[str] = ()) -> str:
    return corrections.judge(row["assistant_text"], row["user_text"], cues).verdict


def _measures(rows: list[_Row], cues: Sequence[str]) -> tuple[float, float, float]:
    flags = [
        (bool(row["correction"]), (_verdict(row, cues) if cues else row["verdict"]) == "correction") for row in rows
    ]
    score = Score(flags.count((True, True)), flags.count((False, True)), flags.count((True, False)))
    precision, recall = score.precision or 0, score.recall or 0
    return precision, recall, 2 * precision * recall / (precision + recall or 1)
