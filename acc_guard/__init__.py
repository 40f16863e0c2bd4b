"""acc-guard stops an AI agent from making the same mistake twice."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from acc_guard._classify import classify
    from acc_guard._decorators.guard_cron import guard_cron
    from acc_guard._decorators.guard_delivery import guard_delivery
    from acc_guard._decorators.self_heal import self_heal
    from acc_guard._errors import Blocked, CheckFailed, ConfigError, GuardError, StoreError
    from acc_guard._guard import Guard, Task
    from acc_guard._healing.writes.tokens import idempotency_key
    from acc_guard._records.call import Call
    from acc_guard._records.episode import Episode
    from acc_guard._records.escalation import Escalation
    from acc_guard._records.event import Event
    from acc_guard._records.failure import Category, Failure
    from acc_guard._records.fix import Fix
    from acc_guard._records.hit import Hit
    from acc_guard._records.mining_result import MiningResult
    from acc_guard._records.pattern import Pattern
    from acc_guard._records.rule import Rule
    from acc_guard._records.text import Text
    from acc_guard._records.verdict import Finding, Verdict
    from acc_guard._records.write import NOT_FOUND, Write
    from acc_guard._remembering.memory import Memory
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
    "NOT_FOUND": "_records.write",
    "Blocked": "_errors",
    "Call": "_records.call",
    "Category": "_records.failure",
    "CheckFailed": "_errors",
    "ConfigError": "_errors",
    "Episode": "_records.episode",
    "Escalation": "_records.escalation",
    "Event": "_records.event",
    "Failure": "_records.failure",
    "Finding": "_records.verdict",
    "Fix": "_records.fix",
    "Guard": "_guard",
    "GuardError": "_errors",
    "Hit": "_records.hit",
    "Memory": "_remembering.memory",
    "MiningResult": "_records.mining_result",
    "Pattern": "_records.pattern",
    "Rule": "_records.rule",
    "StoreError": "_errors",
    "Task": "_guard",
    "Text": "_records.text",
    "Verdict": "_records.verdict",
    "Write": "_records.write",
    "classify": "_classify",
    "detect_correction": "_transcripts.corrections",
    "guard_cron": "_decorators.guard_cron",
    "guard_delivery": "_decorators.guard_delivery",
    "idempotency_key": "_healing.writes.tokens",
    "self_heal": "_decorators.self_heal",
}

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return list(__all__)
