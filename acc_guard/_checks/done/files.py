"""Whether a file is there, readable, not empty and of this task."""

import os
import posixpath
import re
import stat
from collections.abc import Iterator
from itertools import dropwhile
from pathlib import Path

from acc_guard._checks.done.claims import FileClaim
from acc_guard._checks.done.evidence import Evidence, Receipt
from acc_guard._records.verdict import Finding, error, warning

# A file's time comes from a coarser clock than ours, and on some disks in steps of two seconds.
_TICK, _COARSE_TICK = 0.02, 2.0
_PEEK = 4096
_CREATE_IT = "Create it, or give its real path: absolute, or from the workspace."
_PATCHED = re.compile(r"(?m)^(?:\*\*\* (?:Add|Update) File: |\+\+\+ (?:b/)?)(\S+)")


def check_file(claim: FileClaim, evidence: Evidence) -> Iterator[Finding]:
    writers = [receipt for receipt in evidence.receipts if receipt.wrote and _arguments_naming(claim.path, receipt)]
    places = [path for path in _places(claim, writers, evidence) if os.path.lexists(path)]
    if places:
        # Of two files with the claimed name, the claim is about the one that bears it out.
        problems = [_problem(path, claim, evidence, writers) for path in places]
        yield from [problems[0]] if problems[0] and all(problems) else []
    elif witness := (writers[-1] if writers else _seen_elsewhere(claim.path, evidence)):
        yield warning(
            "file_elsewhere",
            f"`{claim.path}` is not on this machine, though `{witness.tool}` {'saw' if witness.reads else 'wrote'} it.",
            "Check it where that tool runs.",
        )
    elif evidence.workspace is not None:
        yield error("file_missing", f"`{claim.path}` does not exist.", _CREATE_IT)
    elif not _may_exist(claim.path, evidence):
        yield error("file_missing", f"No recorded call made `{claim.path}`.", _CREATE_IT)


def _may_exist(path: str, evidence: Evidence) -> bool:
    """A command or a script writes files that are no argument of its own, and only a disk would show those."""
    name = posixpath.basename(_normal(path))
    worked = any(receipt.wrote and receipt.general for receipt in evidence.current)
    return any(name in each.text for each in evidence.receipts if each.wrote or (worked and each.state == "ok"))


def _seen_elsewhere(path: str, evidence: Evidence) -> Receipt | None:
    """A script's output has no writing call of its own, but a read after the work can show it."""
    folder, name = posixpath.split(_normal(path))
    after_work = dropwhile(lambda receipt: not receipt.wrote, evidence.current)
    for receipt in (each for each in after_work if each.reads and each.state == "ok"):
        # The listing of its folder, as opposed to a text that mentions it.
        lists_folder = bool(folder) and any(_normal(value).rpartition(" ")[2] == folder for value in receipt.values)
        if _arguments_naming(path, receipt) or (lists_folder and name in receipt.result):
            return receipt
    return None


def _arguments_naming(path: str, receipt: Receipt) -> list[str]:
    """Whole arguments only: a script that merely mentions its output has not made it."""
    wanted = _normal(path)
    short = [value for value in receipt.values if len(value) < 1000 and "\n" not in value]
    # A patch's header names its file as surely as an argument does.
    short += [
        name
        for value in receipt.values
        if path in value and "patch" in receipt.tool
        for name in _PATCHED.findall(value)
    ]
    return [
        value
        for value in short
        if (given := _normal(value)) == wanted
        or (given.endswith(f"/{wanted}") and not re.search(r"\s[-/>.~]|[;|&]| \S+/", given))
    ]


def _fuller_paths(path: str, evidence: Evidence) -> Iterator[str]:
    """An answer says `app.py` for what a patch or a command called `src/app.py`."""
    name = re.escape(_normal(path))
    for value in (value[:20_000] for each in evidence.current if each.wrote for value in each.values if path in value):
        yield from re.findall(rf"(?<![\w./~-])(?:[ab]/)?([\w./~-]{{1,200}}/{name})(?![\w.])", value)[:5]
        yield from (f"{folder}/{path}" for folder in re.findall(r"\bcd +([\w./~-]+)", value)[:5])


def _normal(path: str) -> str:
    return posixpath.normpath(path.strip().replace("\\", "/"))


def _places(claim: FileClaim, writers: list[Receipt], evidence: Evidence) -> Iterator[Path]:
    if evidence.workspace is None:
        return
    names = [claim.path, *(value for receipt in writers for value in _arguments_naming(claim.path, receipt))]
    names += _fuller_paths(claim.path, evidence)
    words = claim.before.split()[-3:] if claim.before.endswith(" ") else []
    names += [" ".join((*words[index:], claim.path)) for index in range(len(words))]
    # In Chinese the words before a name run straight into it.
    lead = re.match(r"[\u4e00-\u9fff]*", claim.path)
    names += [claim.path[index + 1 :] for index in range(lead.end() if lead else 0)]
    for name in dict.fromkeys(names):
        if "\0" not in name:
            yield evidence.workspace / os.path.expanduser(name)  # noqa: PTH111  # Path.expanduser raises for "~nobody".


def _problem(path: Path, claim: FileClaim, evidence: Evidence, writers: list[Receipt]) -> Finding | None:
    name = f"`{claim.path}`"
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode) and not path.suffix:
            with os.scandir(path) as entries:
                times = [entry.stat().st_mtime for entry, _ in zip(entries, range(1000), strict=False)]
            is_empty, changed = False, max([status.st_mtime, *times])
        elif stat.S_ISREG(status.st_mode):
            with path.open("rb") as file:
                head = file.read(_PEEK)
            is_empty = len(head) < _PEEK and not head.lstrip(b"\xef\xbb\xbf\xff\xfe").strip(b" \t\r\n\0")
            changed = status.st_mtime
        else:
            return error("file_unreadable", f"{name} is not a regular file.", "Write the result to an ordinary file.")
    except OSError as fault:
        return error(
            "file_unreadable", f"{name} cannot be read: {fault.strerror}.", "Mend its permissions or its link."
        )
    if is_empty and not claim.may_be_empty:
        return error("file_empty", f"{name} is empty.", "Write its content.")
    if claim.made_now and not _is_fresh(changed, status.st_ctime, claim, evidence, writers):
        return error(
            "file_stale", f"{name} was not written during this task.", "Write it now, or say that it is older."
        )
    return None


def _is_fresh(modified: float, changed: float, claim: FileClaim, evidence: Evidence, writers: list[Receipt]) -> bool:
    if evidence.started is None or (claim.restated and any(receipt.earlier for receipt in writers)):
        return True
    since = evidence.started - (_COARSE_TICK if modified.is_integer() else _TICK)
    # A move or a download keeps the old time, and changes only the inode's.
    moved = changed >= since and any(
        receipt.wrote
        and claim.path in receipt.text
        and re.search(
            r"\b(?:mv|cp|move|copy|rename|unzip|tar|wget|download)",
            " ".join((receipt.tool, *receipt.values)).replace("_", " "),
        )
        for receipt in evidence.current
    )
    return modified >= since or moved
