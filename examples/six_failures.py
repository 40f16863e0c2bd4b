"""Six failures that raise no error and so go unnoticed, each stopped before it does harm."""

import logging
import os
import struct
import tempfile
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from acc_guard import CheckFailed, Guard, guard_cron, guard_delivery

SECTIONS = ("Summary", "Sales", "Costs", "Risks", "Outlook")
JOB: dict[str, Any] = {
    "name": "daily report",
    "schedule": {"kind": "cron", "expr": "0 9 * * *", "tz": "UTC"},
    "sessionTarget": "isolated",
    "wakeMode": "now",
    "payload": {"kind": "agentTurn", "message": "Write today's report."},
    "delivery": {"mode": "announce", "channel": "slack", "to": "channel:C0123456789"},
}


@guard_cron
def save_job(job: dict[str, Any]) -> str:
    return "saved"


@guard_delivery(policy="daily-report")
def send(path: Path, method: str = "link") -> str:
    return "sent"


def cases(folder: Path) -> dict[str, Callable[[], str]]:
    silent = {**JOB, "sessionTarget": "main", "payload": {"kind": "systemEvent", "text": "Write today's report."}}
    del silent["delivery"]
    stale = report(folder / "stale.md", SECTIONS)
    os.utime(stale, (time.time() - 2 * 86_400,) * 2)
    sharp = image(folder / "sharp.png", 3600)
    return {
        "A systemEvent job, which produces nothing": lambda: save_job(silent),
        "An agentTurn in the main session": lambda: save_job({**JOB, "sessionTarget": "main"}),
        "A raw image attachment": lambda: send(sharp, method="direct_img"),
        "A report from two days ago": lambda: send(stale),
        "A blurry 1x image": lambda: send(image(folder / "blurry.png", 1200)),
        "A report with 3 of 5 sections": lambda: send(report(folder / "short.md", SECTIONS[:3])),
        "A sound job": lambda: save_job(JOB),
        "A sound report": lambda: send(report(folder / "report.md", SECTIONS)),
        "A sharp image, as a link": lambda: send(sharp),
    }


def report(path: Path, sections: tuple[str, ...]) -> Path:
    path.write_text("# Daily report\n\n" + "".join(f"## {name}\n\nNo change.\n\n" for name in sections), "utf-8")
    return path


def image(path: Path, width: int) -> Path:
    """A black PNG, one pixel high."""
    chunks = (b"IHDR" + struct.pack(">IIB4x", width, 1, 8), b"IDAT" + zlib.compress(bytes(width + 1)), b"IEND")
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    return path


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Guard(Path(folder) / "store").task():
        for title, step in cases(Path(folder)).items():
            try:
                print(f"{title}: {step()}")
            except CheckFailed as stopped:
                print(f"{title}: stopped")
                for finding in stopped.verdict.findings:
                    print(f"    {finding}")


if __name__ == "__main__":
    logging.getLogger("acc_guard").setLevel(logging.ERROR)  # The findings are printed instead.
    main()
