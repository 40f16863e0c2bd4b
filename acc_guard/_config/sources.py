"""Merging settings from arguments, variables and the workspace's file."""

import math
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from acc_guard._config.files import declares_settings, read_tables
from acc_guard._config.places import as_path
from acc_guard._config.settings import SECTIONS, Settings
from acc_guard._errors import ConfigError
from acc_guard._schemas import first_problem

Tables = dict[str, Any]
Given = Mapping[str, Any] | str | os.PathLike[str] | None
Validate = Callable[[Tables], str | None]

_MAX_DEPTH = 10
_PREFIX = "ACC_GUARD_"
_BOOLEANS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)


def problem_in(tables: Tables) -> str | None:
    return first_problem("config", tables)


def load_settings(workspace: Path, agent: str, given: Given, *, validate: Validate = problem_in) -> Settings:
    """Each source is checked alone, so that an error names the one at fault."""
    merged: Tables = {}
    sources = _from_workspace(workspace, validate), _from_environment(validate), _from_argument(given, validate)
    for tables in (_from_anima(), *sources):
        merged = _merge(_merge(merged, tables), tables.get("agents", {}).get(agent, {}))
    settings = Settings.from_tables(merged)
    if not any(settings.weights):
        raise ConfigError("weights: all five are 0; at least one must be above that")
    return settings


def _merge(weaker: Tables, stronger: Tables) -> Tables:
    merged = dict(weaker)
    for key, value in stronger.items():
        if isinstance(value, dict):
            merged[key] = _merge(weaker.get(key, {}), value)
        elif isinstance(value, list) and key == "rules":
            # The first rule that matches wins, so the stronger source's come first.
            merged[key] = [*value, *weaker.get(key, [])]
        else:
            merged[key] = value
    return merged


def _from_anima() -> Tables:
    """Another program's variable is never an error."""
    return {"team_mode": _BOOLEANS.get(_word(os.environ.get("ANIMA_TEAM_MODE", "")), False)}


def _from_workspace(workspace: Path, validate: Validate) -> Tables:
    own, shared = workspace / "acc-guard.toml", workspace / "pyproject.toml"
    if os.path.lexists(own):  # A link that leads nowhere is an error, not a file with no settings.
        return _from_file(own, validate)
    return _from_file(shared, validate) if declares_settings(shared) else {}


def _from_file(path: Path, validate: Validate) -> Tables:
    return _checked(read_tables(path), str(path), validate)


def _from_argument(given: Given, validate: Validate) -> Tables:
    if given is None:
        return {}
    if isinstance(given, Mapping):
        return _checked(given, "config", validate)
    if isinstance(given, str | os.PathLike):
        return _from_file(as_path("config", given, "a file"), validate)
    raise ConfigError(f"config must be a path or a dict, not {type(given).__name__}")


def _from_environment(validate: Validate) -> Tables:
    tables: Tables = {}
    for variable, text in os.environ.items():
        if not variable.startswith(_PREFIX) or not text.strip():
            continue
        section, _, name = variable.removeprefix(_PREFIX).lower().replace("__", "_").partition("_")
        if (section, name) == ("team", "mode"):
            tables |= _checked({"team_mode": _BOOLEANS.get(_word(text), text)}, variable, validate)
        elif (section, name) == ("scope", ""):
            tables |= _checked({"scope": text.strip()}, variable, validate)
        elif section in SECTIONS:
            tables = _merge(
                tables, _checked({section: {name: _parse(section, name, text.strip())}}, variable, validate)
            )
    return tables


def _parse(section: str, name: str, text: str) -> object:
    kind = SECTIONS[section].__annotations__.get(name, str)
    if kind == tuple[str, ...]:
        return [item for part in text.split(",") if (item := part.strip("\"'[] "))]
    if name == "delivery_policy":  # It may be a path, whose case matters.
        return text.strip("\"'")
    word = _word(text)
    if kind is bool:
        return _BOOLEANS.get(word, word)
    try:
        return word if kind is str else float(word)
    except ValueError:
        return word


def _word(text: str) -> str:
    # Docker's --env-file and cmd's `set` keep the quotes.
    return text.strip().strip("\"'").lower()


def _checked(given: object, source: str, validate: Validate) -> Tables:
    try:
        tables: Tables = _plain(given, "", _MAX_DEPTH)
        if tables != {} and (problem := validate(tables)):
            raise ValueError(problem)
        scopes = {"": tables} | {f"agents.{name}.": own for name, own in tables.get("agents", {}).items()}
        for prefix, scope in scopes.items():
            for index, rule in enumerate(scope.get("failures", {}).get("rules", ())):
                _check_regex(rule.get("regex", ""), f"{prefix}failures.rules[{index}].regex")
    except ValueError as error:
        raise ConfigError(f"{source}: {error}") from None
    return tables


def _check_regex(regex: str, place: str) -> None:
    try:
        re.compile(regex)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{place}: {error}") from None


def _plain(value: Any, place: str, depth: int) -> Any:
    """A private copy in JSON's types. NaN is refused here because it passes a schema's bounds."""
    if not depth:
        raise ValueError(f"{place}: nested too deeply")
    if isinstance(value, Mapping):
        return {str(key): _plain(item, f"{place}.{key}".lstrip("."), depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, f"{place}[{index}]", depth - 1) for index, item in enumerate(value)]
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{place}: must be a finite number")
    return int(value) if isinstance(value, float) and value.is_integer() else value
