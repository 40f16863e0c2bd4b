"""acc-guard stops an AI agent from making the same mistake twice."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from acc_guard._failures.classify import classify
    from acc_guard._guard.check_decorators import guard_cron, guard_delivery
    from acc_guard._guard.decorator import self_heal
    from acc_guard._guard.guard import Guard
    from acc_guard._guard.memory import Memory
    from acc_guard._guard.own_loops import Reply
    from acc_guard._guard.tasks import Task
    from acc_guard._healing.writes.claims import idempotency_key
    from acc_guard._records.call import NOT_FOUND, Call, Escalation, Event, Write
    from acc_guard._records.episode import Episode, Hit
    from acc_guard._records.errors import Blocked, CheckFailed, ConfigError, GuardError, StoreError
    from acc_guard._records.failure import Category, Failure
    from acc_guard._records.fix import Fix
    from acc_guard._records.pattern import Pattern, Rule
    from acc_guard._records.turn import MiningResult
    from acc_guard._records.verdict import Finding, Text, Verdict
    from acc_guard._transcripts.corrections import detect_correction

__all__ = [
    "NOT_FOUND",
    "Blocked",
    "Call",
    "Category",
    "CheckFailed",
    "ConfigError",
    "Episode",
    "Escalation",
    "Event",
    "Failure",
    "Finding",
    "Fix",
    "Guard",
    "GuardError",
    "Hit",
    "Memory",
    "MiningResult",
    "Pattern",
    "Reply",
    "Rule",
    "StoreError",
    "Task",
    "Text",
    "Verdict",
    "Write",
    "classify",
    "detect_correction",
    "guard_cron",
    "guard_delivery",
    "idempotency_key",
    "self_heal",
]

# Each name loads on first use, so that importing the package costs a hook or a command nothing.
_HOMES = {
    "NOT_FOUND": "_records.call",
    "Blocked": "_records.errors",
    "Call": "_records.call",
    "Category": "_records.failure",
    "CheckFailed": "_records.errors",
    "ConfigError": "_records.errors",
    "Episode": "_records.episode",
    "Escalation": "_records.call",
    "Event": "_records.call",
    "Failure": "_records.failure",
    "Finding": "_records.verdict",
    "Fix": "_records.fix",
    "Guard": "_guard.guard",
    "GuardError": "_records.errors",
    "Hit": "_records.episode",
    "Memory": "_guard.memory",
    "MiningResult": "_records.turn",
    "Pattern": "_records.pattern",
    "Reply": "_guard.own_loops",
    "Rule": "_records.pattern",
    "StoreError": "_records.errors",
    "Task": "_guard.tasks",
    "Text": "_records.verdict",
    "Verdict": "_records.verdict",
    "Write": "_records.call",
    "classify": "_failures.classify",
    "detect_correction": "_transcripts.corrections",
    "guard_cron": "_guard.check_decorators",
    "guard_delivery": "_guard.check_decorators",
    "idempotency_key": "_healing.writes.claims",
    "self_heal": "_guard.decorator",
}

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return list(__all__)
