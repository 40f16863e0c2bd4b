"""Every setting with its default. ``schemas/config.schema.json`` describes the same tables.

The tables are named tuples, which a hook's process defines five times faster than dataclasses.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from acc_guard._failures.user_rules import UserRule
from acc_guard._records.effect import Effect
from acc_guard._records.failure import Category, Reach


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


SECTIONS: Mapping[str, Any] = {
    "recovery": Recovery,
    "writes": Writes,
    "loops": Loops,
    "learning": Learning,
    "patterns": Patterns,
    "rules": Rules,
    "briefing": Briefing,
    "evidence": Evidence,
    "mining": Mining,
    "models": Models,
    "storage": Storage,
    "checks": Checks,
    "hooks": Hooks,
    "openclaw": OpenClaw,
    "mcp": Mcp,
    "memory": Memory,
    "weights": Weights,
    "caps": Caps,
    "growth": Growth,
}


@dataclass(frozen=True)
class Settings:
    recovery: Recovery = field(default_factory=Recovery)
    writes: Writes = field(default_factory=Writes)
    loops: Loops = field(default_factory=Loops)
    learning: Learning = field(default_factory=Learning)
    patterns: Patterns = field(default_factory=Patterns)
    rules: Rules = field(default_factory=Rules)
    briefing: Briefing = field(default_factory=Briefing)
    evidence: Evidence = field(default_factory=Evidence)
    mining: Mining = field(default_factory=Mining)
    models: Models = field(default_factory=Models)
    checks: Checks = field(default_factory=Checks)
    hooks: Hooks = field(default_factory=Hooks)
    openclaw: OpenClaw = field(default_factory=OpenClaw)
    mcp: Mcp = field(default_factory=Mcp)
    storage: Storage = field(default_factory=Storage)
    memory: Memory = field(default_factory=Memory)
    weights: Weights = field(default_factory=Weights)
    caps: Caps = field(default_factory=Caps)
    growth: Growth = field(default_factory=Growth)
    rooms: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    team_mode: bool = False
    scope: str | None = None
    tools: Mapping[str, ToolSettings] = field(default_factory=dict)
    failure_rules: tuple[UserRule, ...] = ()

    @classmethod
    def from_tables(cls, tables: Mapping[str, Any]) -> "Settings":
        """Build from tables that the schema has accepted."""
        return cls(
            **{name: section(**_frozen(tables.get(name, {}))) for name, section in SECTIONS.items()},
            rooms=_frozen(tables.get("rooms", {})),
            scope=tables.get("scope"),
            team_mode=tables.get("team_mode", False),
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
