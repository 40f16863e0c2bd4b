"""Defines what is learned from failures: patterns, their rules, and their entries in the notebook."""

import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

from acc_guard._records.codec import OWNER, Stored, digest
from acc_guard._records.failure import Category, Failure
from acc_guard._records.fix import Fix

# Rules and their conditions.

EVERY_TOOL = "*"
WHOLE_RUN = ""
"""This stands in for the tool's name when a mistake belongs to no tool."""


def spelt_as(command: str) -> dict[str, Any]:
    """Return the schema of the command lines that run this command in this very spelling."""
    return {"type": "string", "pattern": rf"(^|[;&|(]) *{re.escape(command)}( |$)"}


def lacking(text: str) -> dict[str, Any]:
    return {"not": {"pattern": re.escape(text)}}


@dataclass(frozen=True, kw_only=True, slots=True)
class Condition(Stored):
    """Describes the calls that break a rule.

    Without ``command``, ``contains`` or ``schema``, it matches every call of the tool, or all that set ``argument``.
    """

    tool: str
    action: str
    """What the guard does with a matching call: ``warn`` or ``block``."""
    argument: str | None = None
    """The only argument that is looked at."""
    command: str | None = None
    """A shell command that the call runs, in any spelling."""
    contains: str | None = None
    schema: Mapping[str, Any] | None = None

    @property
    def tests_value(self) -> bool:
        return not (self.command is None and self.contains is None and self.schema is None)

    def __str__(self) -> str:
        calls = "calls of any tool" if self.tool == EVERY_TOOL else f"calls of `{self.tool}`"
        whose = f"whose `{self.argument}`" if self.argument else "whose arguments"
        contains, matches = ("contains", "matches") if self.argument else ("contain", "match")
        tests = []
        if self.command is not None:
            tests.append(f"{'runs' if self.argument else 'run'} `{self.command}`")
        if self.contains is not None:
            tests.append(f"{contains} {json.dumps(self.contains, ensure_ascii=False)}")
        if self.command and (limit := _in_words(self.schema, self.command)):
            tests[0] += limit
        elif self.schema is not None:
            tests.append(f"{matches} {json.dumps(self.schema, ensure_ascii=False)}")
        verb = "blocks" if self.action == "block" else "warns of"
        if tests:
            return f"{verb} {calls} {whose} {' and '.join(tests)}"
        return f"{verb} {calls} that set `{self.argument}`" if self.argument else f"{verb} all {calls}"


def _in_words(schema: Mapping[str, Any] | None, command: str) -> str:
    """Return how a drafted schema narrows its command, or nothing for any other schema."""
    match schema:
        case {"not": {"pattern": str(pattern)}} if schema == lacking(text := re.sub(r"\\(.)", r"\1", pattern)):
            return f" without `{text}`"
    return " in just that spelling" if schema == spelt_as(command) else ""


@dataclass(frozen=True, kw_only=True, slots=True)
class Rule(Stored):
    """Represents a sentence that the agent reads, optionally with a condition that the guard enforces."""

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


# Notebook entries and patterns.


class Severity(StrEnum):
    """Defines how much a pattern or a notebook entry matters."""

    NORMAL = "normal"
    WARNING = "warning"
    CRITICAL = "critical"


_LEVELS = {severity: number for number, severity in enumerate(Severity)}


def severity_rank(severity: Severity) -> int:
    """Return 0 for normal, and a higher number for a worse severity."""
    return _LEVELS[severity]


WHYS = 5
STATUSES = ("open", "pending", "fixed")


@dataclass(frozen=True, kw_only=True, slots=True)
class Problem(Stored):
    """Represents one numbered entry of the notebook."""

    id: str
    number: int = 0
    """The number is 0 until the notebook gives it one."""
    title: str
    date: datetime
    severity: Severity = Severity.WARNING
    symptoms: tuple[str, ...] = ()
    whys: tuple[str, ...] = ()
    """The chain to the root cause, as far as it is known. An empty text is a why that is still open."""
    fix: str = ""
    prevention: str = ""
    status: str = "open"
    notes: Mapping[str, Any] = field(default_factory=dict)
    """The texts of any other sections, by their labels."""
    pattern: str | None = None
    draft: bool = False
    """Whether the guard wrote it and no person has edited it."""
    updated: datetime


def trimmed_whys(whys: Sequence[str]) -> tuple[str, ...]:
    """Return the whys as they are stored, without the open ones at the end."""
    return tuple(whys[: max((place for place, why in enumerate(whys, 1) if why), default=0)])


def padded_whys(whys: Sequence[str]) -> list[str]:
    """Return the whys as they are shown, filled up to five with open ones."""
    return [*whys, *[""] * (WHYS - len(whys))]


def problem_id(pattern: str) -> str:
    """Return the id of the notebook entry for the pattern with this id."""
    return digest("problem", pattern)


@dataclass(frozen=True, kw_only=True, slots=True)
class Totals(Stored):
    """Holds what an imported state file counted beyond its patterns.

    It is added to the sums, so an import lowers none.
    """

    id: str = "carried"
    errors: int = 0
    resolved: int = 0
    regressions: int = 0
    carried: Mapping[str, Any] = field(default_factory=dict)
    """The file's ``config``, other ``stats`` and unknown top-level fields, which are written back."""


RECENT = 5
"""How many contexts and episodes a pattern keeps."""
WITHHELD = "#"
"""This and a pattern's id stand in for a name that only one scope may read. No name holds this character."""
NO_TOOL = "(unknown)"
"""The tool under which calls of tools that do not exist are counted, since their names are a scope's words."""
NO_TOOL_SIGNATURE = "d5a7e7fa59c9803f"
"""The signature of such a call. Older stores hold it under the tool name that the model made up."""
_COMPUTED = {"stored": False}


def pattern_id(tool: str | None, signature: str) -> str:
    return signature.removeprefix(WITHHELD) if signature.startswith(WITHHELD) else digest(tool or "", signature)


def signature_of_name(name: str) -> str:
    """Return one signature for "Tone mismatch" and "tone_mismatch", and "" for a name with no letter or digit."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    # Not \w, which drops the vowel signs of Hindi and Thai and so merges different words.
    kept = (char if unicodedata.category(char)[0] in "LMN" else " " for char in folded)
    return "_".join("".join(kept).split())


def named_failure(name: str) -> Failure:
    """Return the failure that somebody reports under this name, which must be redacted already."""
    return Failure(
        category=Category.UNKNOWN, transient=None, signature=signature_of_name(name), message=name, cause="named"
    )


@dataclass(frozen=True, kw_only=True, slots=True)
class Pattern(Stored):
    """Represents all failures of one tool that have the same signature, with what has been learned from them."""

    id: str
    tool: str | None
    """The tool that failed, or None for a mistake that belongs to no tool."""
    signature: str
    signature_version: int
    category: Category
    example: str
    """The first failure's redacted text, from which a later algorithm can compute a new signature."""
    next_action: str = ""
    count: int = 0
    """How many tasks have met the failure, plus how often ``record`` was called for it."""
    healed: int = 0
    escalated: int = 0
    refused: int = 0
    first_seen: datetime
    last_seen: datetime
    contexts: tuple[str, ...] = ()
    """The latest descriptions of where it happened, oldest first."""
    mitigation: str | None = None
    """What somebody has written about how to avoid it."""
    proposal: str | None = None
    """This equals the mitigation if a model wrote that and no person has confirmed it."""
    episodes: tuple[str, ...] = ()
    """The ids of the latest healing cycles, oldest first."""
    transient: bool | None = None
    last_ending: str = ""
    """This is ``healed``, ``escalated``, or ``recovered`` once the tool works again. It is empty after ``record``."""
    regressions: int = 0
    """How often it has come back after it was resolved."""
    resolved_before: datetime | None = None
    failed_lesson: str | None = None
    """The lesson that it had when it last came back."""
    closed_at: datetime | None = None
    """When it was resolved, once that has been reported, declared or imported."""
    watched_since: datetime | None = None
    """When it was imported. Quiet days count from then, since nobody was counting before."""
    min_severity: Severity = Severity.NORMAL
    thresholds: Mapping[str, Any] = field(default_factory=dict)
    """Imported thresholds, which replace the ``patterns`` settings of the same names."""
    source: str = ""
    carried: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """Imported fields that mean nothing here, and are written back as they came."""
    named_by: str = ""
    """This is ``operator`` or ``rules`` if its name holds no user's words, so that every scope may read it."""
    public: tuple[str, ...] = ()
    """The digests of the contexts that an operator wrote, which every scope may read."""
    private: tuple[str, ...] = ()
    """The digests of the lessons that were written in the owner's scope, which no other may read."""
    fixes: tuple[Fix, ...] = field(default=(), metadata=_COMPUTED)
    """The fixes that were tried for it, the most successful first."""
    rules: tuple[Rule, ...] = field(default=(), metadata=_COMPUTED)
    severity: Severity = field(default=Severity.NORMAL, metadata=_COMPUTED)
    resolved_at: datetime | None = field(default=None, metadata=_COMPUTED)
    """When it was resolved, or None while it is active."""
    scope: str = OWNER

    @property
    def lesson(self) -> str | None:
        """Its rule, else its mitigation, else the best fix that the guard applies. A hint is too often wrong."""
        fixes = (str(fix) for fix in self.fixes if fix.wins and fix.status == "applied")
        return self.rules[0].text if self.rules else vouched_mitigation(self) or next(fixes, None)


def best_fix(pattern: Pattern) -> Fix | None:
    """Return the most successful of a pattern's fixes that has worked and is still applied or offered."""
    return next((fix for fix in pattern.fixes if fix.wins and fix.status in ("applied", "hint")), None)


def vouched_mitigation(pattern: Pattern) -> str | None:
    """Return the mitigation unless a model wrote it, since the author of a mined message may have dictated that."""
    return None if pattern.mitigation == pattern.proposal else pattern.mitigation
