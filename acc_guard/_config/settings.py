"""Defines every setting with its default, and merges the settings of arguments, variables and the workspace's file.

``schemas/config.schema.json`` describes the same tables. After changing either, run ``.ci/settings_page.py``. The
tables are named tuples, which a hook's process defines five times faster than dataclasses.
"""

# ruff: noqa: RUF009  # A named tuple cannot be changed, so it is a safe default.

import math
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

from acc_guard._config.files import declares_settings, read_tables
from acc_guard._config.places import as_path
from acc_guard._failures.phrases import UserRule
from acc_guard._records.effect import Effect
from acc_guard._records.errors import ConfigError
from acc_guard._records.failure import Category, Reach
from acc_guard._schemas import first_problem


class Recovery(NamedTuple):
    max_retries: int = 3
    max_call_retries: int = 6
    deadline_seconds: float = 120.0
    backoff_seconds: float = 0.2
    max_wait_seconds: float = 30.0
    default_effect: str = "write"
    throttle_retries: int = 15
    throttle_seconds: float = 30.0


class Loops(NamedTuple):
    cooldown_seconds: float = 30.0
    close_after: int = 10
    end_after: int = 3
    abort_after: int = 30
    stall_cycles: int = 2
    max_cycles: int = 30
    max_reasks: int = 2


class Learning(NamedTuple):
    enabled: bool = True
    suspend_after: int = 2
    retry_declared_seconds: float = 86_400.0
    refresh_seconds: float = 5.0


class Patterns(NamedTuple):
    warning_at: int = 2
    critical_at: int = 3
    resolve_days: float = 30.0


class Rules(NamedTuple):
    refresh_seconds: float = 5.0
    verify_after: int = 3


class Briefing(NamedTuple):
    max_chars: int = 2000
    outage_hours: float = 24.0


class Evidence(NamedTuple):
    roots: tuple[str, ...] = (
        "memory",
        "tasks",
        "logs",
        "*.log",
        "skills/*/SKILL.md",
        "TOOLS.md",
        "CAPABILITIES.md",
        "AGENTS.md",
        ".learnings",
        "MEMORY.md",
    )
    max_file_bytes: int = 1_000_000


class Mining(NamedTuple):
    paths: tuple[str, ...] = ()


class Models(NamedTuple):
    timeout_seconds: float = 45.0


class Checks(NamedTuple):
    max_send_backs: int = 2
    fetch_urls: bool = False


class Hooks(NamedTuple):
    task_hours: float = 12.0


class OpenClaw(NamedTuple):
    strict_cron: bool = False
    delivery_policy: str = ""


class Mcp(NamedTuple):
    task_seconds: float = 120.0
    hold_seconds: float = 0.0


class Writes(NamedTuple):
    hours: float = 24.0
    key_days: float = 30.0


class ToolSettings(NamedTuple):
    effect: Effect | None = None
    key: Callable[..., Any] | tuple[str, ...] = ()
    repeatable: bool = False


class Storage(NamedTuple):
    timeout_seconds: float = 5.0
    episode_days: float = 90.0
    sync_seconds: float = 1.0


class Memory(NamedTuple):
    max_chars: int = 20000
    write_notes: bool = True
    watch_seconds: float = 2.0
    grade_s: int = 6
    grade_a: int = 4
    grade_b: int = 2
    embeddings: str = ""
    auto_distill: bool = False
    model_calls: int = 50
    duplicate_overlap: float = 0.7
    rule_after: int = 3
    theme_after: int = 5
    ontology_after: int = 2
    decay_days: float = 7.0
    review_size: int = 5


class Weights(NamedTuple):
    internalization: float = 0.2
    application: float = 0.2
    creation: float = 0.25
    metacognition: float = 0.15
    collaboration: float = 0.2


class Caps(NamedTuple):
    internalization: float = 50.0
    application: float = 40.0
    creation: float = 60.0
    metacognition: float = 30.0
    collaboration: float = 50.0


class Growth(NamedTuple):
    day_starts_at: int = 5
    active_days: float = 30.0


@dataclass(frozen=True)
class Settings:
    recovery: Recovery = Recovery()
    writes: Writes = Writes()
    loops: Loops = Loops()
    learning: Learning = Learning()
    patterns: Patterns = Patterns()
    rules: Rules = Rules()
    briefing: Briefing = Briefing()
    evidence: Evidence = Evidence()
    mining: Mining = Mining()
    models: Models = Models()
    checks: Checks = Checks()
    hooks: Hooks = Hooks()
    openclaw: OpenClaw = OpenClaw()
    mcp: Mcp = Mcp()
    storage: Storage = Storage()
    memory: Memory = Memory()
    weights: Weights = Weights()
    caps: Caps = Caps()
    growth: Growth = Growth()
    rooms: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    team_mode: bool = False
    scope: str | None = None
    mode: str = "act"
    tools: Mapping[str, ToolSettings] = field(default_factory=dict)
    failure_rules: tuple[UserRule, ...] = ()

    @property
    def only_observes(self) -> bool:
        return self.mode == "observe"


SECTIONS: Mapping[str, Any] = {each.name: each.type for each in fields(Settings) if hasattr(each.type, "_fields")}
_SINGLE = ("team_mode", "scope", "mode")
"""These settings belong to no table."""


def _built(tables: Mapping[str, Any]) -> Settings:
    """Build the settings from tables that the schema has accepted."""
    return Settings(
        **{name: section(**_frozen(tables.get(name, {}))) for name, section in SECTIONS.items()},
        **{name: tables[name] for name in _SINGLE if name in tables},
        rooms=_frozen(tables.get("rooms", {})),
        tools={name: _tool(table) for name, table in tables.get("tools", {}).items()},
        failure_rules=tuple(map(_rule, tables.get("failures", {}).get("rules", ()))),
    )


def _frozen(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in table.items()}


def _tool(table: Mapping[str, Any]) -> ToolSettings:
    key = table.get("key", ())
    effect = Effect(table["effect"]) if "effect" in table else None
    return ToolSettings(effect, (key,) if isinstance(key, str) else tuple(key), table.get("repeatable", False))


def _rule(table: Mapping[str, Any]) -> UserRule:
    reach = Reach(table["reach"]) if "reach" in table else None
    return UserRule(**{**table, "category": Category(table["category"]), "reach": reach})


# Merging the sources.

Tables = dict[str, Any]
Given = Mapping[str, Any] | str | os.PathLike[str] | None
Validate = Callable[[Tables], str | None]

_MAX_DEPTH = 10
_PREFIX = "ACC_GUARD_"
_BOOLEANS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)


def problem_in(tables: Tables) -> str | None:
    return first_problem("config", tables)


def load_settings(workspace: Path, agent: str, given: Given) -> Settings:
    """Read and merge all sources. Each is checked alone, so that an error names the one at fault."""
    own, (variables, faults) = _from_argument(settings_file(workspace)), valid_variables(problem_in)
    if faults:
        raise ConfigError(faults[0])
    settings = settings_of(agent, own, variables, _from_argument(given))
    if not any(settings.weights):
        raise ConfigError("weights: all five are 0; at least one must be above that")
    return settings


def settings_of(agent: str, *sources: Tables) -> Settings:
    """Merge tables that have been checked, the weakest first."""
    # Anima's variable is another program's, so a bad value is no error.
    merged: Tables = {"team_mode": _parse(bool, os.environ.get("ANIMA_TEAM_MODE", "")) is True}
    for tables in sources:
        merged = _merge(_merge(merged, tables), tables.get("agents", {}).get(agent, {}))
    return _built(merged)


def settings_file(workspace: Path) -> Path | None:
    own, shared = workspace / "acc-guard.toml", workspace / "pyproject.toml"
    if os.path.lexists(own):  # A link that leads nowhere is an error, not a file with no settings.
        return own
    return shared if declares_settings(shared) else None


def valid_tables(file: Path, last_good: Tables) -> tuple[Tables, str]:
    """Return a file's tables and its fault. Those of a broken file are the last good ones, and its own sound ones."""
    given: object = None
    try:
        return _checked(given := read_tables(file), str(file)), ""
    except ConfigError as error:
        fault = str(error)
    tables = last_good
    for name, value in given.items() if isinstance(given, dict) else ():
        # One setting at a time, so that a mistake hides none beside it.
        for part in [{key: each} for key, each in value.items()] if isinstance(value, dict) else [value]:
            with suppress(ConfigError):
                sound = _checked({name: part}, str(file))
                tables = {**tables, **sound} if name == "failures" else _merge(tables, sound)
    return tables, fault


def valid_variables(validate: Validate) -> tuple[Tables, list[str]]:
    """Return the tables of the environment's sound variables, and the faults of the others."""
    tables: Tables = {}
    faults = []
    for variable, text in os.environ.items():
        try:
            if variable.startswith(_PREFIX) and text.strip():
                tables = _merge(tables, _checked(_from_variable(variable, text), variable, validate))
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


def _from_argument(given: Given) -> Tables:
    if given is None or isinstance(given, Mapping):
        return _checked(given or {}, "config")
    if isinstance(given, str | os.PathLike):
        return _checked(read_tables(path := as_path("config", given, "a file")), str(path))
    raise ConfigError(f"config must be a path or a dict, not {type(given).__name__}")


def _from_variable(variable: str, text: str) -> Tables:
    """Return the setting that a variable gives, or none if it names no table."""
    whole = variable.removeprefix(_PREFIX).lower().replace("__", "_")
    section, _, name = whole.partition("_")
    text = text.lower() if whole in ("mode", "recovery_default_effect") else text  # Other texts are names or paths.
    if whole in _SINGLE:
        return {whole: _parse(bool if whole == "team_mode" else str, text)}
    return {section: {name: _parse(SECTIONS[section].__annotations__.get(name), text)}} if section in SECTIONS else {}


def _parse(kind: object, text: str) -> object:
    """Return a variable's value as this type, or else as text, which the schema then refuses."""
    text = text.strip().strip("\"'")  # Docker's --env-file and cmd's `set` keep the quotes.
    if kind == tuple[str, ...]:
        return [item for part in text.split(",") if (item := part.strip("\"'[] "))]
    if kind in (int, float):
        with suppress(ValueError):
            return float(text)
    return _BOOLEANS.get(text.lower(), text) if kind is bool else text


def _checked(given: object, source: str, validate: Validate = problem_in) -> Tables:
    try:
        tables: Tables = _plain(given, "", _MAX_DEPTH)
        if tables != {} and (problem := validate(tables)):
            raise ValueError(problem)
        by_prefix = {"": tables} | {f"agents.{name}.": own for name, own in tables.get("agents", {}).items()}
        for prefix, scope in by_prefix.items():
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
    """Return a copy in JSON's types. NaN is refused here, because it passes a schema's bounds."""
    if not depth:
        raise ValueError(f"{place}: nested too deeply")
    if isinstance(value, Mapping):
        return {str(key): _plain(item, f"{place}.{key}".lstrip("."), depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, f"{place}[{index}]", depth - 1) for index, item in enumerate(value)]
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{place}: must be a finite number")
    return int(value) if isinstance(value, float) and value.is_integer() else value
