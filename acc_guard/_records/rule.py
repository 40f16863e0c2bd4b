"""A sentence that the agent reads, optionally with a condition that the guard enforces."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from acc_guard._records.codec import digest

EVERY_TOOL = "*"
WHOLE_RUN = ""
"""Where a mistake that belongs to no tool is made."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Condition:
    """The calls that break a rule. With no test, all of the tool's do, or all that set ``argument``."""

    tool: str
    action: str
    """``warn`` or ``block``."""
    argument: str | None = None
    """The only argument that is looked at."""
    contains: str | None = None
    schema: Mapping[str, Any] | None = None
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)

    def __str__(self) -> str:
        calls = "calls of any tool" if self.tool == EVERY_TOOL else f"calls of `{self.tool}`"
        whose, s = (f"whose `{self.argument}`", True) if self.argument else ("whose arguments", False)
        tests = []
        if self.contains is not None:
            tests.append(f"{'contains' if s else 'contain'} {json.dumps(self.contains, ensure_ascii=False)}")
        if self.schema is not None:
            tests.append(f"{'matches' if s else 'match'} {json.dumps(self.schema, ensure_ascii=False)}")
        verb = "blocks" if self.action == "block" else "warns of"
        if tests:
            return f"{verb} {calls} {whose} {' and '.join(tests)}"
        return f"{verb} {calls} that set `{self.argument}`" if self.argument else f"{verb} all {calls}"


@dataclass(frozen=True, kw_only=True, slots=True)
class Rule:
    """A sentence that the agent reads, optionally with a condition that the guard enforces."""

    id: str
    text: str
    tool: str | None = None
    """The tool that it is about. With ``signature``, the pattern that it was hardened from."""
    signature: str | None = None
    condition: Condition | None = None
    created_at: datetime
    """When it was last worded or changed."""
    passes: int = 0
    """Tasks since then that passed where the pattern used to fail."""
    verified_at: datetime | None = None
    flagged_at: datetime | None = None
    """When the pattern last came back in spite of it."""
    blocked: int = 0
    matched_at: datetime | None = None
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @property
    def status(self) -> str:
        """``active``, ``verified`` by later runs, or ``flagged`` because its pattern came back."""
        return "flagged" if self.flagged_at else "verified" if self.verified_at else "active"

    def __str__(self) -> str:
        return self.text


def rule_id(pattern: str) -> str:
    """A pattern has one rule, so that hardening it again amends that."""
    return digest("rule", pattern)


def is_blocking(rule: Rule) -> bool:
    return rule.condition is not None and rule.condition.action == "block"


def proving_grounds(rule: Rule) -> set[str]:
    """The tools whose success speaks for a rule that is still to be verified."""
    if rule.signature is None or rule.status != "active":
        return set()
    guarded = rule.condition.tool if rule.condition else None
    return {tool for tool in (rule.tool, guarded) if tool and tool != EVERY_TOOL} or {WHOLE_RUN}
