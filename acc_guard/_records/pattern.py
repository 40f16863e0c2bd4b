"""All failures with one signature."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

from acc_guard._records.codec import OWNER, digest
from acc_guard._records.failure import Category, Failure
from acc_guard._records.fix import Fix
from acc_guard._records.rule import Rule

# How much a pattern or a problem matters.


class Severity(StrEnum):
    NORMAL = "normal"
    WARNING = "warning"
    CRITICAL = "critical"


def level(severity: Severity) -> int:
    """0 for normal, and higher for worse."""
    return _LEVELS[severity]


_LEVELS = {severity: number for number, severity in enumerate(Severity)}


# One numbered entry of the notebook.

WHYS = 5
STATUSES = ("open", "pending", "fixed")


@dataclass(frozen=True, kw_only=True, slots=True)
class Problem:
    """One numbered entry of the notebook."""

    id: str
    number: int = 0
    """0 until the notebook gives it one."""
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
    """The guard wrote it, and no person has edited it."""
    updated: datetime
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)


def chain(whys: Sequence[str]) -> tuple[str, ...]:
    """The whys as they are stored: without the open ones at the end."""
    return tuple(whys[: max((place for place, why in enumerate(whys, 1) if why), default=0)])


def padded(whys: Sequence[str]) -> list[str]:
    """The whys as they are shown: at least five."""
    return [*whys, *[""] * (WHYS - len(whys))]


def problem_id(pattern: str) -> str:
    """Of a pattern's own entry."""
    return digest("problem", pattern)


# What an imported state file counted beyond the patterns that it lists.


@dataclass(frozen=True, kw_only=True, slots=True)
class Totals:
    """Added to the sums over the patterns, so that an import lowers no total."""

    id: str = "carried"
    errors: int = 0
    resolved: int = 0
    regressions: int = 0
    carried: Mapping[str, Any] = field(default_factory=dict)
    """The file's ``config``, other ``stats`` and unknown top-level fields, which are written back."""
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)


# All failures with one signature.

RECENT = 5
"""How many contexts and episodes a pattern keeps."""
WITHHELD = "#"
"""Followed by a pattern's id, it stands in for a name that is one scope's words. No name holds this character."""
NO_TOOL = "(unknown)"
"""The tool under which calls of tools that do not exist are counted, since their names are a scope's words."""
NO_TOOL_SIGNATURE = "d5a7e7fa59c9803f"
"""Of such a call. Older stores hold patterns with this signature under the name that the model made up."""
_COMPUTED = {"stored": False}


def pattern_id(tool: str | None, signature: str) -> str:
    return signature.removeprefix(WITHHELD) if signature.startswith(WITHHELD) else digest(tool or "", signature)


def signature_of_name(name: str) -> str:
    """Equal for "Tone mismatch" and "tone_mismatch". Empty for a name with no letter or digit."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    # Not \w, which drops the vowel signs of Hindi and Thai and so merges different words.
    kept = (char if unicodedata.category(char)[0] in "LMN" else " " for char in folded)
    return "_".join("".join(kept).split())


def named_failure(name: str) -> Failure:
    """``name`` must be redacted already."""
    return Failure(
        category=Category.UNKNOWN, transient=None, signature=signature_of_name(name), message=name, cause="named"
    )


@dataclass(frozen=True, kw_only=True, slots=True)
class Pattern:
    """All failures of one tool with one signature."""

    id: str
    tool: str | None
    signature: str
    signature_version: int
    category: Category
    example: str
    """The first failure's redacted text, from which a later algorithm can compute a new signature."""
    next_action: str = ""
    count: int = 0
    """Tasks that met the failure, plus explicit ``record`` calls."""
    healed: int = 0
    escalated: int = 0
    refused: int = 0
    first_seen: datetime
    last_seen: datetime
    contexts: tuple[str, ...] = ()
    mitigation: str | None = None
    proposal: str | None = None
    """The mitigation, if a model wrote it and no person has."""
    episodes: tuple[str, ...] = ()
    """The ids of the latest healing cycles, oldest first."""
    transient: bool | None = None
    last_ending: str = ""
    """``healed``, ``escalated``, or ``recovered`` once its tool works again; empty after a failure that was logged."""
    regressions: int = 0
    """How often it has come back after it was resolved."""
    resolved_before: datetime | None = None
    failed_lesson: str | None = None
    """The lesson that it had when it last came back."""
    closed_at: datetime | None = None
    """A resolution that has been reported, declared or imported."""
    watched_since: datetime | None = None
    """When it was imported. Quiet days count from then, since nobody was counting before."""
    min_severity: Severity = Severity.NORMAL
    thresholds: Mapping[str, Any] = field(default_factory=dict)
    """Those of its source, in place of the ``patterns`` settings of the same names."""
    source: str = ""
    carried: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """Fields of its source that mean nothing here, and are written back as they came."""
    named_by: str = ""
    """``operator`` or ``rules``, where its name is no scope's words."""
    public: tuple[str, ...] = ()
    """The digests of the contexts that an operator wrote, which every scope may read."""
    private: tuple[str, ...] = ()
    """The digests of the lessons that were written in the owner's scope, which no other may read."""
    fixes: tuple[Fix, ...] = field(default=(), metadata=_COMPUTED)
    rules: tuple[Rule, ...] = field(default=(), metadata=_COMPUTED)
    severity: Severity = field(default=Severity.NORMAL, metadata=_COMPUTED)
    resolved_at: datetime | None = field(default=None, metadata=_COMPUTED)
    """None while it is active."""
    scope: str = OWNER
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @property
    def lesson(self) -> str | None:
        """Its rule, else its mitigation, else the best fix that the guard applies. A mere hint is too often wrong."""
        fixes = (str(fix) for fix in self.fixes if fix.wins and fix.status == "applied")
        return self.rules[0].text if self.rules else vouched_mitigation(self) or next(fixes, None)


def vouched_mitigation(pattern: Pattern) -> str | None:
    """A model's is no lesson yet: whoever wrote the mined message may have dictated it."""
    return None if pattern.mitigation == pattern.proposal else pattern.mitigation
