"""Run the benchmarks and print Markdown tables."""

import argparse
import importlib
import logging
import os
import platform
from importlib.metadata import version
from pathlib import Path

from benchmarks.options import Options

NAMES = (
    "calls",
    "claims",
    "agent",
    "hooks",
    "recording",
    "fleet",
    "rules",
    "scopes",
    "evidence",
    "faults",
    "duplicates",
    "jobs",
    "classifier",
    "replay",
    "lessons",
    "holds",
    "completion",
    "audit",
    "corrections",
    "calibration",
    "mining",
    "retrieval",
    "memory",
    "scoped_search",
    "salvage",
    "redaction",
)
_PACKAGES = ("langchain", "tenacity", "backoff", "stamina", "agent-once", "exactly-once")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="labelled JSON Lines files for the classifier")
    parser.add_argument("--only", action="append", choices=NAMES, help="run this benchmark; may be repeated")
    parser.add_argument("--quick", action="store_true", help="a smoke run, whose timings mean nothing")
    parser.add_argument("--data", type=Path, help="a folder that holds the public data under public/")
    given = parser.parse_args()
    options = Options(given.quick, tuple(given.files), given.data and given.data / "public" / "trajectories.jsonl")
    for path in (*options.labelled, options.trajectories):
        if path and not path.is_file():
            parser.error(f"{path}: no such file")
    if {"replay", "lessons", "holds", "completion", "audit", "corrections", "calibration", "retrieval"} & set(
        given.only or ()
    ) and not options.trajectories:
        parser.error("recorded runs need --data")

    _isolate()
    packages = ", ".join(f"{name} {version(name)}" for name in _PACKAGES)
    print(f"Python {platform.python_version()}, {platform.system()} {platform.machine()}, {os.cpu_count()} cores.")
    print(f"{packages}.{' Quick run: the timings mean nothing.' if options.quick else ''}")
    for name in given.only or NAMES:
        for table in importlib.import_module(f"benchmarks.{name}").run(options):
            print(f"\n{table}", flush=True)


def _isolate() -> None:
    """The caller's settings, tracing and terminal must not move the figures."""
    for name in [name for name in os.environ if name.startswith(("ACC_GUARD_", "LANGSMITH_", "LANGCHAIN_"))]:
        del os.environ[name]
    logging.getLogger().addHandler(logging.NullHandler())
    faults = logging.StreamHandler()
    faults.setLevel(logging.ERROR)
    logging.getLogger("acc_guard").addHandler(faults)


if __name__ == "__main__":
    main()
