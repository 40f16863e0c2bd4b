"""Merging settings from arguments, variables and the workspace's file."""

import dataclasses
import json
import math
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from acc_guard._config.settings import SECTIONS, Settings
from acc_guard._errors import ConfigError
from acc_guard._schemas import first_problem
from acc_guard._textfile import decode

Tables = dict[str, Any]
Given = Mapping[str, Any] | str | os.PathLike[str] | None

MAX_BYTES = 1_000_000
_MAX_DEPTH = 10
_PREFIX = "ACC_GUARD_"


def load_settings(workspace: Path, agent: str, given: Given) -> Settings:
    """Each source is checked alone, so that an error names the one at fault."""
    merged: Tables = {}
    for tables in (_from_workspace(workspace), _from_environment(), _from_argument(given)):
        merged = _merge(_merge(merged, tables), tables.get("agents", {}).get(agent, {}))
    return Settings.from_tables(merged)


def _merge(weaker: Tables, stronger: Tables) -> Tables:
    merged = dict(weaker)
    for key, value in stronger.items():
        if isinstance(value, dict):
            merged[key] = _merge(weaker.get(key, {}), value)
        elif isinstance(value, list):
            # The first rule that matches wins, so the stronger source's come first.
            merged[key] = [*value, *weaker.get(key, [])]
        else:
            merged[key] = value
    return merged


def _from_workspace(workspace: Path) -> Tables:
    own, shared = workspace / "acc-guard.toml", workspace / "pyproject.toml"
    if os.path.exists(own):  # noqa: PTH110  # Path.exists raises for a folder that we may not search.
        return _from_file(own)
    return _from_file(shared) if declares_settings(shared) else {}


def declares_settings(pyproject: Path) -> bool:
    """Someone else's broken pyproject.toml is none of our business unless it has our table."""
    try:
        return bool(re.search(r"""(?m)^\s*(\[+\s*tool\s*\.\s*["']?acc-guard|acc-guard\s*[.=])""", _read(pyproject)))
    except (OSError, ValueError):
        return False


def _read(path: Path) -> str:
    if not path.is_file():
        raise ValueError("not a file" if path.exists() else "no such file")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"larger than {MAX_BYTES:,} bytes")
    return decode(path.read_bytes())


def _from_file(path: Path) -> Tables:
    try:
        tables = tomllib.loads(_read(path))
    except (OSError, ValueError, RecursionError) as error:
        raise ConfigError(f"{path}: {error}") from None
    if path.name == "pyproject.toml":
        tables = tables.get("tool", {}).get("acc-guard", {})
    return _checked(tables, str(path))


def _from_argument(given: Given) -> Tables:
    if given is None:
        return {}
    if isinstance(given, Mapping):
        return _checked(given, "config")
    if isinstance(given, str | os.PathLike):
        return _from_file(Path(given).expanduser())
    raise ConfigError(f"config must be a path or a dict, not {type(given).__name__}")


def _from_environment() -> Tables:
    tables: Tables = {}
    for variable, text in os.environ.items():
        if not variable.startswith(_PREFIX) or not text.strip():
            continue
        section, _, name = variable.removeprefix(_PREFIX).lower().replace("__", "_").partition("_")
        if section in SECTIONS:
            tables = _merge(tables, _checked({section: {name: _parse(section, name, text.strip())}}, variable))
    return tables


def _parse(section: str, name: str, text: str) -> object:
    kind = next((field.type for field in dataclasses.fields(SECTIONS[section]) if field.name == name), str)
    if kind is bool:
        words = {
            "1": True,
            "true": True,
            "yes": True,
            "on": True,
            "0": False,
            "false": False,
            "no": False,
            "off": False,
        }
        return words.get(text.lower(), text)
    try:
        return text if kind is str else json.loads(text)
    except (ValueError, RecursionError):
        return text


def _checked(given: object, source: str) -> Tables:
    try:
        tables: Tables = _plain(given, "", _MAX_DEPTH)
        if tables != {} and (problem := first_problem("config", tables)):
            raise ValueError(problem)
        for scope in (tables, *tables.get("agents", {}).values()):
            for index, rule in enumerate(scope.get("failures", {}).get("rules", ())):
                _check_regex(rule.get("regex", ""), f"failures.rules[{index}].regex")
    except ValueError as error:
        raise ConfigError(f"{source}: {error}") from None
    return tables


def _check_regex(regex: str, place: str) -> None:
    try:
        re.compile(regex)
    except re.error as error:
        raise ValueError(f"{place}: {error}") from None


def _plain(value: Any, place: str, depth: int) -> Any:
    """A private copy in JSON's types. NaN is refused here because it passes a schema's bounds."""
    if not depth:
        raise ValueError(f"{place}: nested too deeply")
    if isinstance(value, Mapping):
        return {str(key): _plain(item, f"{place}.{key}".lstrip("."), depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, place, depth - 1) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{place}: must be a finite number")
    return int(value) if isinstance(value, float) and value.is_integer() else value
