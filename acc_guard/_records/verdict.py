"""Defines what the checks take and return: verdicts, findings, the completion checklist, and deliveries."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from acc_guard._records.codec import Stored
from acc_guard._records.errors import CheckFailed

_MARKER = "DONE_CHECKLIST"
LABELS = {
    "objective_met": "Objective met",
    "artifact": "Artifact",
    "validation": "Validation",
    "blocker": "Remaining blocker",
}
_PLACEHOLDERS = {
    "objective_met": "<yes or no>",
    "artifact": "<path, URL or command output>",
    "validation": "<how you checked it>",
    "blocker": "<none, or what you need>",
}


@dataclass(frozen=True, kw_only=True, slots=True)
class Checklist:
    """Represents the DONE_CHECKLIST block of an answer. ``str()`` renders it."""

    objective_met: bool | None = None
    artifact: str | None = None
    validation: str | None = None
    blocker: str | None = None
    unfilled: tuple[str, ...] = ()
    """The fields that are absent, or still hold the template's placeholder."""
    remark: str | None = None
    """What was added after saying that no blocker remains."""

    def __str__(self) -> str:
        met = {True: "yes", False: "no", None: None}[self.objective_met]
        values = {name: getattr(self, name) for name in LABELS} | {"objective_met": met}
        lines = (
            f"- {label}: {_PLACEHOLDERS[name] if name in self.unfilled else values[name] or 'none'}"
            for name, label in LABELS.items()
        )
        return "\n".join([_MARKER, *lines])


TEMPLATE = str(Checklist(unfilled=tuple(LABELS)))


@dataclass(frozen=True, slots=True)
class Text:
    """Wraps text that is to be delivered, because a delivery check takes a plain ``str`` for a path."""

    content: str

    def __str__(self) -> str:
        return self.content


@dataclass(frozen=True, slots=True, kw_only=True)
class Delivery(Stored):
    """Records that some content was sent, and holds nothing of the content itself."""

    id: str
    """The content's SHA-256."""
    at: datetime
    """When it was first sent."""


Level = Literal["error", "warning"]


@dataclass(frozen=True, slots=True)
class Finding:
    """Represents one thing that a check found, with its remedy.

    An ``error`` fails the check, and a ``warning`` does not.
    """

    level: Level
    code: str
    """A stable name for the finding. Programs may rely on it, but not on the wording of the message."""
    message: str
    remedy: str
    fixed: Mapping[str, Any] | None = field(default=None, kw_only=True, hash=False)
    """The checked object, rewritten without this fault, if the check can do that."""
    claim: str | None = field(default=None, kw_only=True)
    """The words of the answer that a completion check judged, if the finding is about a claim."""
    evidence: str | None = field(default=None, kw_only=True)
    """The call or the file with which that claim was compared."""

    def __str__(self) -> str:
        return f"{self.level} {self.code}: {self.message} {self.remedy}"


@dataclass(frozen=True, slots=True)
class Verdict:
    """Holds the result of a check. It is true if the check passed, and ``str()`` lists its findings."""

    check: Literal["done", "delivery", "cron"]
    findings: tuple[Finding, ...] = ()
    outcome: Literal["verified", "blocked", "unverified"] | None = None
    """What a completion check concluded, or None if nothing was claimed or the evidence does not decide."""
    checklist: Checklist | None = field(default=None, repr=False)
    """The block that a completion check found in the answer."""

    @property
    def ok(self) -> bool:
        """Whether no finding is an error."""
        return all(finding.level != "error" for finding in self.findings)

    def __bool__(self) -> bool:
        return self.ok

    def raise_if_failed(self) -> None:
        """Raise :class:`CheckFailed` if any finding is an error."""
        if not self.ok:
            raise CheckFailed(self)

    def raise_unless_verified(self) -> None:
        """Raise :class:`CheckFailed` unless the work is proven. An honest stop and an unproven claim raise too.

        The delivery and cron checks have no outcome, so for them this is :meth:`raise_if_failed`.
        """
        if not self.ok or (self.check == "done" and self.outcome != "verified"):
            raise CheckFailed(self)

    def __str__(self) -> str:
        head = f"The {self.check} check {'passed' if self.ok else 'failed'}."
        if self.check == "done" and self.ok and self.outcome != "verified":
            head = f"The done check found no fault, but the work is {'blocked' if self.outcome else 'not proven'}."
        return "\n".join([head, *(f"- {finding}" for finding in self.findings)])


def error(code: str, message: str, remedy: str) -> Finding:
    return Finding("error", code, message, remedy)


def warning(code: str, message: str, remedy: str) -> Finding:
    return Finding("warning", code, message, remedy)
