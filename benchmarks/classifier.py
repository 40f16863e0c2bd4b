"""How often the classifier agrees with labelled messages."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from acc_guard import classify
from acc_guard._failures.returned import is_failure
from benchmarks.jsonl import read_rows
from benchmarks.options import Options
from benchmarks.table import Table

_DATA = Path(__file__).parents[1] / "tests" / "failures" / "data"
_UNSEEN = Path(__file__).parent / "data" / "unseen.jsonl"


def run(options: Options) -> Iterator[Table]:
    rows = []
    for path in options.labelled or [*sorted(_DATA.glob("*.jsonl")), _UNSEEN]:
        if labelled := [row for row in read_rows(path) if "accept" in row and "text" in row]:
            rows.append([f"`{path.name}`", *_scores(labelled)])
        elif options.labelled:
            raise SystemExit(f"{path}: no row has `text` and `accept`")
    header = ["", "class", "always the commonest class", "transient", "signature groups", "benign output passed"]
    yield Table("Classification", header, rows)


def _scores(rows: list[dict[str, Any]]) -> list[str]:
    errors = [(row, classify(row["text"])) for row in rows if row["accept"]]
    accepted = Counter(name for row, _ in errors for name in row["accept"])
    commonest = max(accepted, key=accepted.__getitem__, default=None)
    signatures, rivals = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for row, failure in errors:
        if group := row.get("group"):
            signatures[group].add(failure.signature)
            rivals[group].update(row.get("not_same_as", ()))
    return [
        _share(failure.category in row["accept"] for row, failure in errors),
        _share(commonest in row["accept"] for row, _ in errors),
        _share(failure.transient == row["transient"] for row, failure in errors if row.get("transient") is not None),
        _share(
            len(own) == 1 and all(own.isdisjoint(signatures.get(rival, ())) for rival in rivals[group])
            for group, own in signatures.items()
        ),
        _share(not is_failure(_as_result(row)) for row in rows if not row["accept"]),
    ]


def _as_result(row: dict[str, Any]) -> object:
    return {"exit_code": row["exit_code"], "stdout": row["text"]} if row.get("needs_context") else row["text"]


def _share(answers: Iterable[bool]) -> str:
    given = list(answers)
    return f"{sum(given)}/{len(given)} ({sum(given) / len(given):.1%})" if given else "-"
