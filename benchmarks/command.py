"""What one run of the ``acc-guard`` command costs."""

import json
import os
import subprocess
import sys
import time
from typing import Any, NamedTuple

# A child's peak starts at its parent's size, so a small process stands between the benchmarks and the command.
_METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


class Ran(NamedTuple):
    result: dict[str, Any]
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def run_command(*words: str) -> Ran:
    command = [sys.executable, "-c", _METER, sys.executable, "-m", "acc_guard", *words, "--json"]
    started, environment = time.perf_counter(), {**os.environ, "ACC_MODELS": ""}
    printed = subprocess.run(command, stdout=subprocess.PIPE, env=environment, check=True, text=True).stdout
    result, _, used = printed.rstrip().rpartition("\n")
    cpu_seconds, peak = used.split()
    return Ran(json.loads(result), time.perf_counter() - started, float(cpu_seconds), int(peak))
