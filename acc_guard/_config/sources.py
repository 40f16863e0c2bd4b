"""Merging settings from arguments, variables and the workspace's file."""

import math
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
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
    file = settings_file(workspace)
    own = _from_file(file, validate) if file else {}
    settings = settings_of(agent, own, _from_environment(os.environ, validate), _from_argument(given, validate))
    if not any(settings.weights):
        raise ConfigError("weights: all five are 0; at least one must be above that")
    return settings


def settings_of(agent: str, *sources: Tables) -> Settings:
    """Merge tables that have been checked, the weakest first."""
    merged: Tables = {}
    for tables in (_from_anima(), *sources):
        merged = _merge(_merge(merged, tables), tables.get("agents", {}).get(agent, {}))
    return Settings.from_tables(merged)


def settings_file(workspace: Path) -> Path | None:
    own, shared = workspace / "acc-guard.toml", workspace / "pyproject.toml"
    if os.path.lexists(own):  # A link that leads nowhere is an error, not a file with no settings.
        return own
    return shared if declares_settings(shared) else None


def sound_tables(file: Path, last_good: Tables) -> tuple[Tables, str]:
    """Return a file's tables and its fault. Those of a broken file are the last good ones, and its own sound ones."""
    given: object = None
    try:
        return _checked(given := read_tables(file), str(file), problem_in), ""
    except ConfigError as error:
        fault = str(error)
    tables = last_good
    for name, value in given.items() if isinstance(given, dict) else ():
        # One setting at a time, so that a mistake hides none beside it.
        for part in [{key: each} for key, each in value.items()] if isinstance(value, dict) else [value]:
            with suppress(ConfigError):
                sound = _checked({name: part}, str(file), problem_in)
                tables = {**tables, **sound} if name == "failures" else _merge(tables, sound)
    return tables, fault


def sound_variables(validate: Validate) -> tuple[Tables, list[str]]:
    """Return the tables of the environment's sound variables, and the faults of the others."""
    tables: Tables = {}
    faults = []
    for variable in (name for name in os.environ if name.startswith(_PREFIX)):
        try:
            tables = _merge(tables, _from_environment({variable: os.environ[variable]}, validate))
        except ConfigError as error:
            faults.append(str(error))
    return tables, faults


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


def _from_environment(variables: Mapping[str, str], validate: Validate) -> Tables:
    tables: Tables = {}
    for variable, text in variables.items():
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
