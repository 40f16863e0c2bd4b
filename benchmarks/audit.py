"""``acc-guard audit``: whether it finds the failures of recorded runs, and what it costs on a long history."""

import json
import random
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from acc_guard._cli.audit import Audit
from acc_guard._cli.audit.replay import PlayedCall
from acc_guard._config.settings import Settings
from acc_guard._transcripts import entries, reading
from benchmarks.command import run_command
from benchmarks.jsonl import read_rows
from benchmarks.options import Options
from benchmarks.table import Table

_MB = 1_000_000
_TARGET = 0.9
_CALLS_A_TURN, _TURNS_A_SESSION = 8, 50


def run(options: Options) -> Iterator[Table]:
    if options.trajectories:
        yield accuracy(options.trajectories)
    yield cost((1 if options.quick else 1000) * _MB)


def accuracy(path: Path) -> Table:
    runs = read_rows(path)
    labels = [(run["source"], each["is_error"]) for run in runs for each in run["messages"] if each["role"] == "tool"]
    rows = []
    for name, with_signs in (("as recorded", True), ("without MCP's `isError`", False)):
        counts = Counter[tuple[str, bool, bool]]()
        for (source, failed), found in zip(labels, _found(path, with_signs=with_signs), strict=True):
            counts.update([(source, failed, found), ("all", failed, found)])
        for source in [*sorted({source for source, _ in labels}), "all"] if with_signs else ["all"]:
            right, wrong, missed = (counts[source, *pair] for pair in ((True, True), (False, True), (True, False)))
            rows.append([f"{source}, {name}", _share(right, right + wrong), _share(right, right + missed)])
    header = ["", f"precision (target {_TARGET})", f"recall (target {_TARGET})"]
    note = f"Against the rule-made `is_error` labels of {len(labels):,} calls, which the audit does not read."
    return Table(f"Failures that an audit finds in {len(runs)} recorded runs", header, rows, note)


def _found(path: Path, *, with_signs: bool) -> Iterator[bool]:
    audit = Audit(Settings())
    for entry in reading.entries(path, entries.Listener()):
        played = audit.take(entry if with_signs else replace(entry, signs={})) if entry.kind != "assistant" else None
        if isinstance(played, PlayedCall):
            yield played.failure is not None


def _share(part: int, whole: int) -> str:
    share = part / max(whole, 1)
    return f"{share:.3f} ({part} of {whole})" + (" (missed)" if share < _TARGET else "")


def cost(size: int) -> Table:
    rows = []
    with tempfile.TemporaryDirectory(prefix="acc-guard-") as folder:
        path = Path(folder, "sessions.jsonl")
        for wanted in (size // 10, size):
            planted = _write(path, wanted)
            result, seconds, memory = _audited(path)
            found = f"{result['failures']['total']:,} of {planted:,}"
            counts = (f"{result['calls']['total']:,}", found, f"{result['patterns']['total']:,}")
            rows.append([f"{wanted / _MB:,g} MB", *counts, f"{seconds:.1f} s", f"{memory / _MB:.0f} MB"])
    header = ["Size", "Calls", "Failures found", "Signatures", "Processor time", "Peak memory"]
    note = "One generated Claude Code file. Half of it is one conversation, and each turn ends with a claim."
    return Table("Auditing a long history", header, rows, note)


def _audited(path: Path) -> tuple[dict[str, Any], float, int]:
    ran = run_command("audit", str(path), "--workspace", str(path.parent))
    return ran.result, ran.cpu_seconds, ran.peak_bytes


def _write(path: Path, size: int) -> int:
    """Returns the number of turns, each of which has one failure."""
    chance, turns, written = random.Random(0), 0, 0
    with path.open("w") as file:
        while written < size:
            turns += 1
            session = "long" if written < size / 2 else f"s{turns // _TURNS_A_SESSION}"
            for step, (role, content) in enumerate(_turn(turns, chance)):
                line = {"type": role, "sessionId": session, "uuid": f"{turns}-{step}"}
                written += file.write(json.dumps(line | {"message": {"role": role, "content": content}}) + "\n")
    return turns


def _turn(number: int, chance: random.Random) -> Iterator[tuple[str, object]]:
    yield "user", f"Add the totals for region {number} to the report."
    for step in range(_CALLS_A_TURN):
        id_, name = f"{number}-{step}", "Write" if step == _CALLS_A_TURN - 1 else "Read"
        yield "assistant", [{"type": "tool_use", "id": id_, "name": name, "input": {"file_path": f"r{id_}.md"}}]
        if step == 1:  # Made-up words give ever more signatures, which is the worst case for memory.
            result = {"content": f"The {''.join(chance.choices('bcdfgklmnp', k=5))} sheet is closed.", "is_error": True}
        else:
            result = {"content": f"row {number}: 12 orders were shipped to the depot\n" * chance.randrange(20, 500)}
        yield "user", [{"type": "tool_result", "tool_use_id": id_, **result}]
    yield "assistant", [{"type": "text", "text": f"Done. I wrote r{number}-{_CALLS_A_TURN - 1}.md."}]
