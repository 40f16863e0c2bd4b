"""Checks the files that an answer claims, and what the author of a task says must be true when it is done.

A file must be there, readable, not empty and of this task. An expectation is a file, a tool that has succeeded, or a
function of the author's.
"""

import glob
import inspect
import os
import posixpath
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

from acc_guard._checks.done.evidence import Claim, Evidence, RecordedCall
from acc_guard._checks.done.wording import OR_SAY_SO
from acc_guard._failures.control_flow import is_control_flow
from acc_guard._functions import signature_of
from acc_guard._records.errors import ConfigError
from acc_guard._records.verdict import Finding, error
from acc_guard._schemas import first_problem
from acc_guard._text import decode_prose

# A file's time comes from a coarser clock than ours, and on some disks in steps of two seconds.
_TICK, _COARSE_TICK = 0.02, 2.0
_PEEK = 4096
_CREATE_IT = "Create it, or give its real path: absolute, or from the workspace."
_FOLDER = re.compile(r"(?<![^\s'\"])([\w./-]+)/[\w.-]+\.\w+(?![^\s'\"])")
_MAX_FOLDERS = 2000
_COUNT = re.compile(r"(?<![\w.])(\d[\d,]{0,12}) (?:[a-z-]+ ){0,2}?(?:rows|lines|records|entries|items|[a-z]{3,}s)\b")
_MAX_COUNTED = 10_000_000
_PATCHED = re.compile(r"(?m)^(?:\*\*\* (?:Add|Update) File: |\+\+\+ (?:b/)?)(\S+)")


def check_file(claim: Claim, evidence: Evidence) -> Iterator[Finding]:
    """Yield nothing if the disk bears the claim out, a warning if only the calls do, and otherwise an error."""
    name = f"`{claim.target}`"
    writers = [call for call in evidence.calls if call.wrote and _arguments_naming(claim.target, call)]
    places = [path for path in _candidate_paths(claim, writers, evidence) if os.path.lexists(path)]
    if places:
        # Of two files with the claimed name, the claim is about the one that bears it out.
        problems = [_file_problem(path, claim, evidence, writers) for path in places]
        yield from [problems[0]] if problems[0] and all(problems) else []
    elif seen_by := (writers[-1] if writers else _seen_elsewhere(claim.target, evidence)):
        message = f"{name} is not on this machine, though `{seen_by.tool}` {'saw' if seen_by.reads else 'wrote'} it."
        yield claim.unproven("file_elsewhere", message, seen_by)
    elif named_by := _may_show(claim, evidence):
        yield claim.unproven("file_unproven", f"{name} was not found, but a call may have made or shown it.", named_by)
    elif claim.quote and (below := _found_below(claim.target, evidence.workspace)):
        yield claim.unproven("file_unproven", f"{name} is not there, but it may be short for `{below}`.", below)
    elif evidence.workspace is None:
        yield claim.refuted("file_missing", f"No recorded call made {name}.", _CREATE_IT)
    else:
        yield claim.refuted("file_missing", f"{name} does not exist.", _CREATE_IT, f"the folder {evidence.workspace}")


def _may_show(claim: Claim, evidence: Evidence) -> RecordedCall | None:
    """Return a call by which a file that was not found may still exist, in another folder or on another machine."""
    if not claim.quote:
        return None  # The author's expectations give exact paths.
    name = posixpath.basename(_normal(claim.target))
    naming = [each for each in evidence.calls if each.state == "ok" and name in each.text]
    # An answer may give a path from the root of the project.
    if rooted := [each for each in naming if each.wrote and _arguments_naming(claim.target.lstrip("/"), each)]:
        return rooted[-1]
    if not claim.made_now and (shown := [each for each in naming if each.reads or name not in "".join(each.values)]):
        return shown[-1]
    # A command writes files that are no argument of its own, so without the disk only a turn with none is refuted.
    commands = [each for each in evidence.calls if each.wrote and each.general]
    if evidence.workspace is None:
        return naming[-1] if naming and commands else None
    is_worked_on = any(each.wrote for each in evidence.calls) and any(each.reads for each in naming)
    return (
        [*commands, *naming][-1]
        if (commands or is_worked_on) and _works_elsewhere(evidence, evidence.workspace)
        else None
    )


def _works_elsewhere(evidence: Evidence, workspace: Path) -> bool:
    """Return whether the tools have used folders that are not on this machine, as those in a container do."""
    folders = (
        folder
        for call in evidence.calls
        if call.state == "ok" and call.result
        for value in call.values[:5]
        # A command that writes may name a folder which it failed to make.
        for folder in (_FOLDER.findall(value[:500]) if call.reads or _FOLDER.fullmatch(value[:500]) else ())
    )
    return any(not os.path.lexists(workspace / folder) for folder in islice(folders, 20))


def _found_below(path: str, workspace: Path | None) -> str | None:
    """Return a file further down in the workspace that the path may be short for."""
    ending = f"/{_normal(path).lstrip('/')}"
    for folder, folders, names in islice(os.walk(workspace), _MAX_FOLDERS) if workspace else ():
        folders[:] = [
            name for name in folders if not name.startswith((".", "__")) and name not in ("node_modules", "venv")
        ]
        if (name := posixpath.basename(ending)) in names and _normal(f"{folder}/{name}").endswith(ending):
            return f"{folder}/{name}"
    return None


def _seen_elsewhere(path: str, evidence: Evidence) -> RecordedCall | None:
    """Return a read after the work that shows the file, since a script's output has no writing call of its own."""
    folder, name = posixpath.split(_normal(path))
    after_work = dropwhile(lambda call: not call.wrote, evidence.current)
    for call in (each for each in after_work if each.reads and each.state == "ok"):
        # The listing of its folder, as opposed to a text that mentions it.
        lists_folder = bool(folder) and any(_normal(value).rpartition(" ")[2] == folder for value in call.values)
        if _arguments_naming(path, call) or (lists_folder and name in call.result):
            return call
    return None


def _arguments_naming(path: str, call: RecordedCall) -> list[str]:
    """Return the whole arguments that name the path. A script that merely mentions its output has not made it."""
    wanted = _normal(path)
    short = [value for value in call.values if len(value) < 1000 and "\n" not in value]
    # A patch's header names its file as surely as an argument does.
    short += [
        name for value in call.values if path in value and "patch" in call.tool for name in _PATCHED.findall(value)
    ]
    return [
        value
        for value in short
        if (given := _normal(value)) == wanted
        or (given.endswith(f"/{wanted}") and not re.search(r"\s[-/>.~]|[;|&]| \S+/", given))
    ]


def _fuller_paths(path: str, evidence: Evidence) -> Iterator[str]:
    """Yield longer paths for the file, since an answer says `app.py` for what a command called `src/app.py`."""
    name = re.escape(_normal(path))
    for value in (value[:20_000] for each in evidence.current if each.wrote for value in each.values if path in value):
        yield from re.findall(rf"(?<![\w./~-])(?:[ab]/)?([\w./~-]{{1,200}}/{name})(?![\w.])", value)[:5]
        yield from (f"{folder}/{path}" for folder in re.findall(r"\bcd +([\w./~-]+)", value)[:5])


def _normal(path: str) -> str:
    return posixpath.normpath(path.strip().replace("\\", "/"))


def _candidate_paths(claim: Claim, writers: list[RecordedCall], evidence: Evidence) -> Iterator[Path]:
    if evidence.workspace is None:
        return
    names = [claim.target, *(value for call in writers for value in _arguments_naming(claim.target, call))]
    names += _fuller_paths(claim.target, evidence)
    # Some of the words before the path may belong to a name with spaces.
    before = claim.quote.partition(claim.target)[0]
    words = before.split()[-3:] if before.endswith(" ") else []
    names += [" ".join((*words[index:], claim.target)) for index in range(len(words))]
    # An answer may give a path from the root of the project.
    names.append(claim.target.lstrip("/") if claim.quote else claim.target)
    # In Chinese the words before a name run straight into it.
    lead = re.match(r"[\u4e00-\u9fff]*", claim.target)
    names += [claim.target[index + 1 :] for index in range(lead.end() if lead else 0)]
    for name in dict.fromkeys(names):
        if "\0" not in name:
            yield evidence.workspace / os.path.expanduser(name)  # noqa: PTH111  # Path.expanduser raises for "~nobody".


def _file_problem(path: Path, claim: Claim, evidence: Evidence, writers: list[RecordedCall]) -> Finding | None:
    name = f"`{claim.target}`"
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode) and not path.suffix:
            with os.scandir(path) as entries:
                times = [entry.stat().st_mtime for entry, _ in zip(entries, range(1000), strict=False)]
            is_empty, changed = False, max([status.st_mtime, *times])
        elif stat.S_ISREG(status.st_mode):
            with path.open("rb") as file:
                head = file.read(_PEEK)
            is_empty = len(head) < _PEEK and not decode_prose(head).strip(" \t\n\0\ufffd")
            changed = status.st_mtime
        else:
            remedy = "Write the result to an ordinary file."
            return claim.refuted("file_unreadable", f"{name} is not a regular file.", remedy, str(path))
    except OSError as fault:
        message = f"{name} cannot be read: {fault.strerror}."
        return claim.refuted("file_unreadable", message, "Mend its permissions or its link.", str(path))
    if is_empty and not re.search(
        r"(?i)\b(?:empty|blank|placeholder)\b(?!\.\w)|__init__|空(?:白|的|文件)", claim.quote
    ):
        return claim.refuted("file_empty", f"{name} is empty.", "Write its content.", str(path))
    if not _is_fresh(changed, status.st_ctime, claim, evidence, writers):
        message = f"{name} was not written during this task."
        if claim.made_now:
            return claim.refuted("file_stale", message, "Write it now, or say that it is older.", str(path))
        return claim.unproven("file_older", message, str(path))
    return _count_problem(path, status.st_size, claim, evidence)


def _count_problem(path: Path, size: int, claim: Claim, evidence: Evidence) -> Finding | None:
    """Return a warning for a count, as in "500 rows", that neither the file's lines nor a call's result shows."""
    for count in (int(found.replace(",", "")) for found in _COUNT.findall(claim.quote)):
        if any(re.search(rf"(?<![\w.]){count}(?!\w)", each.result.replace(",", "")) for each in evidence.calls):
            continue
        lines = len(path.read_bytes().splitlines()) if size < _MAX_COUNTED and path.is_file() else -1
        # A table has a line for its heading.
        if lines not in (count, count + 1):
            return claim.unproven(
                "count_unproven", f"Nothing shows the count of {count} for `{claim.target}`.", str(path)
            )
    return None


def _is_fresh(modified: float, changed: float, claim: Claim, evidence: Evidence, writers: list[RecordedCall]) -> bool:
    if evidence.started is None or ((claim.restated or not claim.by_author) and any(call.earlier for call in writers)):
        return True
    since = evidence.started - (_COARSE_TICK if modified.is_integer() else _TICK)
    # A move or a download keeps the old time, and changes only the inode's.
    moved = changed >= since and any(
        call.wrote
        and claim.target in call.text
        and re.search(
            r"\b(?:mv|cp|move|copy|rename|unzip|tar|wget|download)",
            " ".join((call.tool, *call.values)).replace("_", " "),
        )
        for call in evidence.current
    )
    return modified >= since or moved


# The author states expectations as paths, dicts and functions.

Expectation = Callable[[str, Evidence], Iterable[Finding]]

_MAX_MATCHES = 1000
# A schema alone asks for nothing else of the file.
_SCHEMA_ONLY = {"fresh": False, "allow_placeholders": True, "allow_secrets": True}


def expectations_from(given: object, workspace: Path) -> tuple[Expectation, ...]:
    """Return the expectations that the author gave. Raises ConfigError for an item that is none."""
    single = isinstance(given, str | os.PathLike | Mapping) or callable(given)
    if not single and not isinstance(given, Iterable):
        raise ConfigError("expects must be a list of paths, dicts and functions")
    items: Any = [given] if single else given
    return tuple(_expectation(item, workspace, f"expects[{index}]") for index, item in enumerate(items))


def _expectation(item: object, workspace: Path, place: str) -> Expectation:
    if isinstance(item, str | os.PathLike):
        item = {"file": item}
    if callable(item):
        return partial(_check_condition, item, _takes_answer(item, place))
    if not isinstance(item, Mapping):
        raise ConfigError(f"{place} must be a path, a dict or a function, not {type(item).__name__}")
    plain = {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in item.items()}
    if problem := first_problem("expectation", plain):
        raise ConfigError(f"{place}: {problem}")
    if "tool" in plain:
        return partial(_check_tool, plain["tool"])
    policies = [plain["policy"]] if "policy" in plain else []
    policies += [{**_SCHEMA_ONLY, "schema": plain["schema"]}] if "schema" in plain else []
    try:
        return partial(_check_files, plain["file"], [_inspector(policy, workspace) for policy in policies])
    except ConfigError as fault:
        raise ConfigError(f"{place}: {fault}") from None


def _inspector(policy: Any, workspace: Path) -> Callable[[Path], Iterable[Finding]]:
    from acc_guard._checks.delivery.inspection import inspect_file
    from acc_guard._checks.delivery.policy import load_policy

    return partial(inspect_file, policy=load_policy(policy, workspace))


def _check_files(
    pattern: str, inspectors: list[Callable[[Path], Iterable[Finding]]], answer: str, evidence: Evidence
) -> Iterator[Finding]:
    if (workspace := evidence.workspace) is None:
        yield _not_here(pattern)
        return
    names = [pattern]
    if glob.has_magic(pattern) and not os.path.lexists(workspace / pattern):
        found = glob.iglob(os.path.expanduser(pattern), root_dir=workspace, recursive=True)  # noqa: PTH111, PTH207
        names = sorted(islice(found, 100 * _MAX_MATCHES)) or names
    checked = {name: list(check_file(Claim("file", "", name), evidence)) for name in names}
    # A glob asks for this task's files: last week's matches are neither proof nor faults.
    fresh = [name for name in names if all(each.code != "file_stale" for each in checked[name])]
    for name in fresh[:_MAX_MATCHES] or names[-1:]:
        is_elsewhere = any(each.code == "file_elsewhere" for each in checked[name])
        yield from [_not_here(name)] if inspectors and is_elsewhere else checked[name]
        for inspect_file in () if checked[name] else inspectors:
            yield from inspect_file(workspace / os.path.expanduser(name))  # noqa: PTH111


def _not_here(name: str) -> Finding:
    return error("file_missing", f"`{name}` is not here to be checked.", "Write it in the workspace.")


def _check_tool(tool: str, answer: str, evidence: Evidence) -> Iterator[Finding]:
    if not evidence.in_task:
        message = f"Outside a task no call is recorded, so `{tool}` cannot be shown to have succeeded."
        yield error("tool_not_called", message, "Run the work and the check inside `guard.task()`.")
    elif not any(each.tool == tool and each.state == "ok" for each in evidence.current):
        yield error("tool_not_called", f"`{tool}` has not succeeded in this task.", f"Call `{tool}`.")


def _takes_answer(function: Callable[..., Any], place: str) -> bool:
    if inspect.iscoroutinefunction(function):
        raise ConfigError(f"{place} must be a plain function, not a coroutine")
    parameters = signature_of(function).parameters.values()
    variable = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    required = [each for each in parameters if each.default is each.empty and each.kind not in variable]
    if len(required) > 1:
        raise ConfigError(f"{place} must take the answer, or nothing")
    return bool(required)


def _check_condition(function: Callable[..., Any], takes_answer: bool, answer: str, _: Evidence) -> Iterator[Finding]:
    try:
        result = function(answer) if takes_answer else function()
        if inspect.iscoroutine(result):
            result.close()
            raise TypeError("it returned a coroutine")
        if result:
            return
        meaning = (inspect.getdoc(function) or "").partition("\n")[0] if inspect.isfunction(function) else ""
        problem = f"does not hold. {meaning}".strip()
    except Exception as fault:
        if is_control_flow(fault):
            raise
        from acc_guard._failures.classify import classify_failure

        problem = f"could not be checked: {classify_failure(fault).message}"
    name = getattr(function, "__name__", type(function).__name__)
    yield error("expectation_failed", f"The condition `{name}` {problem}", f"Make it hold, {OR_SAY_SO}")
