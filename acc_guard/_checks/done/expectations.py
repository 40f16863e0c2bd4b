"""What the author of a task says must be true when it is done."""

import glob
import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from acc_guard._checks.done.claims import FileClaim
from acc_guard._checks.done.evidence import Evidence
from acc_guard._checks.done.files import check_file
from acc_guard._checks.done.wording import OR_SAY_SO
from acc_guard._errors import ConfigError
from acc_guard._failures.control_flow import is_control_flow
from acc_guard._records.verdict import Finding, error
from acc_guard._schemas import first_problem

Expectation = Callable[[str, Evidence], Iterable[Finding]]

_MAX_MATCHES = 1000
# A schema alone asks for nothing else of the file.
_SCHEMA_ONLY = {"fresh": False, "allow_placeholders": True, "allow_secrets": True}


def expectations_from(given: object, workspace: Path) -> tuple[Expectation, ...]:
    """Raises ConfigError for an item that is no expectation."""
    single = isinstance(given, str | os.PathLike | Mapping) or callable(given)
    if not single and not isinstance(given, Iterable):
        raise ConfigError("expects must be a list of paths, dicts and functions")
    items: Any = [given] if single else given
    return tuple(_expectation(item, workspace, f"expects[{index}]") for index, item in enumerate(items))


def _expectation(item: object, workspace: Path, place: str) -> Expectation:
    if isinstance(item, str | os.PathLike):
        item = {"file": item}
    if callable(item):
        return _Predicate.of(item, place)
    if not isinstance(item, Mapping):
        raise ConfigError(f"{place} must be a path, a dict or a function, not {type(item).__name__}")
    plain = {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in item.items()}
    if problem := first_problem("expectation", plain):
        raise ConfigError(f"{place}: {problem}")
    if "tool" in plain:
        return _ToolSucceeded(plain["tool"])
    policies = [plain["policy"]] if "policy" in plain else []
    policies += [{**_SCHEMA_ONLY, "schema": plain["schema"]}] if "schema" in plain else []
    try:
        return _FileExists(plain["file"], tuple(_inspector(policy, workspace) for policy in policies))
    except ConfigError as fault:
        raise ConfigError(f"{place}: {fault}") from None


def _inspector(policy: Any, workspace: Path) -> Callable[[Path], Iterable[Finding]]:
    from acc_guard._checks.delivery import inspect_file, load_policy

    return partial(inspect_file, policy=load_policy(policy, workspace))


@dataclass(frozen=True)
class _FileExists:
    pattern: str
    inspectors: tuple[Callable[[Path], Iterable[Finding]], ...]

    def __call__(self, answer: str, evidence: Evidence) -> Iterator[Finding]:
        if evidence.workspace is None:
            yield _not_here(self.pattern)
            return
        names = [self.pattern]
        if glob.has_magic(self.pattern) and not os.path.lexists(evidence.workspace / self.pattern):
            found = glob.iglob(os.path.expanduser(self.pattern), root_dir=evidence.workspace, recursive=True)  # noqa: PTH111, PTH207
            names = sorted(islice(found, 100 * _MAX_MATCHES)) or names
        checked = {name: list(check_file(FileClaim(name), evidence)) for name in names}
        # A glob asks for this task's files: last week's matches are neither proof nor faults.
        fresh = [name for name in names if all(each.code != "file_stale" for each in checked[name])]
        for name in fresh[:_MAX_MATCHES] or names[-1:]:
            path = evidence.workspace / os.path.expanduser(name)  # noqa: PTH111
            if self.inspectors and any(each.code == "file_elsewhere" for each in checked[name]):
                yield _not_here(name)
                continue
            yield from checked[name]
            for inspect_file in () if checked[name] else self.inspectors:
                yield from inspect_file(path)


def _not_here(name: str) -> Finding:
    return error("file_missing", f"`{name}` is not here to be checked.", "Write it in the workspace.")


@dataclass(frozen=True)
class _ToolSucceeded:
    tool: str

    def __call__(self, answer: str, evidence: Evidence) -> Iterator[Finding]:
        if not evidence.in_task:
            message = f"Outside a task no call is recorded, so `{self.tool}` cannot be shown to have succeeded."
            yield error("tool_not_called", message, "Run the work and the check inside `guard.task()`.")
        elif not any(each.tool == self.tool and each.state == "ok" for each in evidence.current):
            yield error("tool_not_called", f"`{self.tool}` has not succeeded in this task.", f"Call `{self.tool}`.")


@dataclass(frozen=True)
class _Predicate:
    function: Callable[..., Any]
    takes_answer: bool

    @classmethod
    def of(cls, function: Callable[..., Any], place: str) -> "_Predicate":
        if inspect.iscoroutinefunction(function):
            raise ConfigError(f"{place} must be a plain function, not a coroutine")
        try:
            parameters = inspect.signature(function).parameters.values()
        except (TypeError, ValueError):
            return cls(function, False)
        variable = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
        required = [each for each in parameters if each.default is each.empty and each.kind not in variable]
        if len(required) > 1:
            raise ConfigError(f"{place} must take the answer, or nothing")
        return cls(function, bool(required))

    def __call__(self, answer: str, evidence: Evidence) -> Iterator[Finding]:
        name = getattr(self.function, "__name__", type(self.function).__name__)
        try:
            result = self.function(answer) if self.takes_answer else self.function()
            if inspect.iscoroutine(result):
                result.close()
                raise TypeError("it returned a coroutine")
            holds = bool(result)
        except Exception as fault:
            if is_control_flow(fault):
                raise
            from acc_guard._failures.classify import classify

            message = f"The condition `{name}` could not be checked: {classify(fault).message}"
            yield error("expectation_failed", message, f"Make it hold, {OR_SAY_SO}")
            return
        if not holds:
            meaning = (
                (inspect.getdoc(self.function) or "").partition("\n")[0] if inspect.isfunction(self.function) else ""
            )
            message = f"The condition `{name}` does not hold. {meaning}".strip()
            yield error("expectation_failed", message, f"Make it hold, {OR_SAY_SO}")
