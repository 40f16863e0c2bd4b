"""What ``acc-guard mine`` costs on a long history, and on what is appended to it. The transcripts are generated."""

import json
import random
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from benchmarks.command import run_command
from benchmarks.options import Options
from benchmarks.table import Table

_MB = 1_000_000
_MAX_MEMORY = 200 * _MB
_FILES = 10
_REQUESTS = (
    "Thanks. Now add the totals for region {n} to the sheet.",
    "Please run the tests for module {n}, and send me a summary when they finish.",
    "What is on the calendar for week {n}?",
    "请把第 {n} 份报告发给团队。",
)
_CORRECTIONS = (
    "No, that's wrong. I asked for report {n} as CSV.",
    "You forgot the link to ticket {n} again.",
    "It still fails on line {n}.",
)
_HEADER = ["Run", "Read", "Exchanges", "Corrections found", "Time", "Per 100 MB", "Peak memory"]


def run(options: Options) -> Iterator[Table]:
    size = (2 if options.quick else 1000) * _MB
    with tempfile.TemporaryDirectory(prefix="acc-guard-") as name:
        folder = Path(name)
        (folder / "logs").mkdir()
        # Half of it is in one file, which a reader must not hold in memory.
        shares = [1 / 2, *[1 / 2 / (_FILES - 1)] * (_FILES - 1)]
        sessions = {_Session(folder / "logs" / f"s{number}.jsonl"): share for number, share in enumerate(shares)}

        def grow(more: float) -> int:
            return sum(session.grow(more * share) for session, share in sessions.items())

        def planted() -> int:
            return sum(session.corrections for session in sessions)

        quarter = grow(size / 4)
        rows = [_row("A quarter", folder, "quarter", quarter, planted())]
        rows.append(_row("All", folder, "all", quarter + grow(size * 3 / 4), before := planted()))
        rows.append(_row("Again, after an append", folder, "all", grow(size / 1000), planted() - before))
    note = f"In {_FILES} OpenClaw files, of which one holds half. One user turn in 20 is a correction."
    yield Table("Mining transcripts", _HEADER, rows, note)


def _row(label: str, folder: Path, store: str, size: int, planted: int) -> list[object]:
    result, seconds, memory = _mined(folder, store)
    peak = f"{memory / _MB:.0f} MB" + (" (missed)" if memory >= _MAX_MEMORY else "")
    found, rate = f"{result['corrections']:,} of {planted:,}", f"{seconds / size * 100 * _MB:.1f} s"
    return [label, f"{size / _MB:,.1f} MB", f"{result['exchanges']:,}", found, f"{seconds:.1f} s", rate, peak]


def _mined(folder: Path, store: str) -> tuple[dict[str, Any], float, int]:
    """The command's result, its seconds and its peak memory."""
    ran = run_command("mine", str(folder / "logs"), "--workspace", str(folder), "--store", str(folder / store))
    return ran.result, ran.seconds, ran.peak_bytes


class _Session:
    """Each turn has two tool calls, whose results are most of the file, as in a real one."""

    def __init__(self, path: Path) -> None:
        self._path, self._random = path, random.Random(path.name)
        self._at, self._entries, self._turns = datetime.now(UTC) - timedelta(days=20), 0, 0
        self.corrections = 0
        path.write_text(json.dumps({"type": "session", "version": 3, "id": path.stem}) + "\n")

    def grow(self, size: float) -> int:
        written = 0
        with self._path.open("ab") as file:
            while written < size:
                written += file.write("".join(map(self._line, self._turn())).encode())
        return written

    def _turn(self) -> Iterator[dict[str, Any]]:
        self._turns += 1
        number, corrects = self._turns, self._turns % 20 == 0
        self.corrections += corrects
        yield _said("user", self._random.choice(_CORRECTIONS if corrects else _REQUESTS).format(n=number))
        for step in range(2):
            call = {
                "type": "toolCall",
                "id": f"c{number}-{step}",
                "name": "read",
                "arguments": {"path": f"{number}.md"},
            }
            yield {"role": "assistant", "content": [call]}
            rows = f"row {number}: 12 orders were shipped to the depot\n" * self._random.randrange(10, 160)
            yield _said("toolResult", rows) | {"toolCallId": call["id"], "toolName": "read", "isError": False}
        yield _said("assistant", f"I have updated report {number}. " + "The totals are in the second sheet. " * 8)

    def _line(self, message: dict[str, Any]) -> str:
        self._entries += 1
        at = (self._at + timedelta(seconds=self._entries)).isoformat()
        ids = {"id": f"{self._entries:08x}", "parentId": f"{self._entries - 1:08x}" if self._entries > 1 else None}
        return json.dumps({"type": "message", **ids, "timestamp": at, "message": message}, ensure_ascii=False) + "\n"


def _said(role: str, text: str) -> dict[str, Any]:
    return {"role": role, "content": [{"type": "text", "text": text}]}
