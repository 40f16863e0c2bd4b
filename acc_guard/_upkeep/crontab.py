"""The job as a line of the user's crontab."""

import os
import re
import shlex

from acc_guard._upkeep import programs
from acc_guard._upkeep.invocation import TIMES, Invocation

# Vixie cron and its heirs, then BusyBox.
_NONE_YET = re.compile(rb"(?i)no crontab for|can't open .*no such file")


def job(invocation: Invocation) -> str:
    # To cron a % ends the command. Outside the quotes, `\%` is a % whether or not cron removes the backslash.
    words = ("\\%".join(map(shlex.quote, word.split("%"))) for word in invocation.argv)
    return f"{TIMES} {' '.join(words)} # {invocation.name}"


def install(invocation: Invocation) -> str:
    lines, line = _read(), os.fsencode(job(invocation))
    ours = [old for old in lines if _is_ours(old, invocation)]
    # The times are the person's to change, and so is commenting the line out.
    command = line.removeprefix(TIMES.encode())
    times = re.match(rb"[#\s]*(?:@\w+|(?:\S+[ \t]+){4}\S+)", ours[0]) if ours else None
    if len(ours) == 1 and times and ours[0][times.end() :].strip() == command.strip():
        return "unchanged"
    place = lines.index(ours[0]) if ours else len(lines)
    rest = [old for old in lines if old not in ours]
    _write([*rest[:place], times[0] + command if times else line, *rest[place:]])
    return "updated" if ours else "installed"


def remove(invocation: Invocation) -> str:
    lines = _read()
    rest = [line for line in lines if not _is_ours(line, invocation)]
    if rest == lines:
        return "absent"
    _write(rest)
    return "removed"


def _is_ours(line: bytes, invocation: Invocation) -> bool:
    return line.rstrip().endswith(f" # {invocation.name}".encode())


def _read() -> list[bytes]:
    """Any other failure must not pass for an empty table, which would then replace the real one."""
    result = programs.run("crontab", "-l")
    if result.returncode and not _NONE_YET.search(result.stderr):
        raise programs.refusal("crontab -l", result)
    return result.stdout.removesuffix(b"\n").split(b"\n") if result.stdout and not result.returncode else []


def _write(lines: list[bytes]) -> None:
    if (result := programs.run("crontab", "-", given=b"".join(line + b"\n" for line in lines))).returncode:
        raise programs.refusal("crontab -", result)
