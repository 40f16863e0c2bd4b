"""Rules and their conditions."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from acc_guard._records.codec import digest

EVERY_TOOL = "*"
WHOLE_RUN = ""
"""This stands in for the tool's name when a mistake belongs to no tool."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Condition:
    """Describes the calls that break a rule.

    Without ``contains`` or ``schema``, it matches every call of the tool, or every call that sets ``argument``.
    """

    tool: str
    action: str
    """What the guard does with a matching call: ``warn`` or ``block``."""
    argument: str | None = None
    """The only argument that is looked at."""
    contains: str | None = None
    schema: Mapping[str, Any] | None = None
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)

    def __str__(self) -> str:
        calls = "calls of any tool" if self.tool == EVERY_TOOL else f"calls of `{self.tool}`"
        whose = f"whose `{self.argument}`" if self.argument else "whose arguments"
        contains, matches = ("contains", "matches") if self.argument else ("contain", "match")
        tests = []
        if self.contains is not None:
            tests.append(f"{contains} {json.dumps(self.contains, ensure_ascii=False)}")
        if self.schema is not None:
            tests.append(f"{matches} {json.dumps(self.schema, ensure_ascii=False)}")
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
    """The tool that it is about. Together with ``signature``, this names the pattern that it was hardened from."""
    signature: str | None = None
    condition: Condition | None = None
    created_at: datetime
    """When it was last worded or changed."""
    passes: int = 0
    """How many tasks since then have passed where the pattern used to fail."""
    verified_at: datetime | None = None
    flagged_at: datetime | None = None
    """When the pattern last came back in spite of the rule."""
    blocked: int = 0
    """How many calls it has blocked."""
    matched_at: datetime | None = None
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @property
    def status(self) -> str:
        """Whether it is ``active``, ``verified`` by later runs, or ``flagged`` because its pattern came back."""
        return "flagged" if self.flagged_at else "verified" if self.verified_at else "active"

    def __str__(self) -> str:
        return self.text


def rule_id(pattern: str) -> str:
    """Return the id of a pattern's one rule, so that hardening the pattern again changes that rule."""
    return digest("rule", pattern)


def is_blocking(rule: Rule) -> bool:
    return rule.condition is not None and rule.condition.action == "block"


def verifying_tools(rule: Rule) -> set[str]:
    """Return the tools whose successes count towards verifying a rule. A rule that is not active has none."""
    if rule.signature is None or rule.status != "active":
        return set()
    guarded = rule.condition.tool if rule.condition else None
    return {tool for tool in (rule.tool, guarded) if tool and tool != EVERY_TOOL} or {WHOLE_RUN}
