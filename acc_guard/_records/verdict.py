"""What every check returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from acc_guard._errors import CheckFailed
from acc_guard._records.checklist import Checklist

Level = Literal["error", "warning"]


@dataclass(frozen=True, slots=True)
class Finding:
    level: Level
    code: str
    """Stable: programs may rely on it, unlike the wording."""
    message: str
    remedy: str
    fixed: Mapping[str, Any] | None = field(default=None, kw_only=True, hash=False)
    """The checked object rewritten without this fault, where the check can do that."""

    def __str__(self) -> str:
        return f"{self.level} {self.code}: {self.message} {self.remedy}"


@dataclass(frozen=True, slots=True)
class Verdict:
    check: Literal["done", "delivery", "cron"]
    findings: tuple[Finding, ...] = ()
    outcome: Literal["verified", "blocked", "unverified"] | None = None
    """Of a completion check; None when nothing was claimed or expected."""
    checklist: Checklist | None = field(default=None, repr=False)
    """The block that a completion check found in the answer."""

    @property
    def ok(self) -> bool:
        """Whether no finding is an error."""
        return all(finding.level != "error" for finding in self.findings)

    def __bool__(self) -> bool:
        return self.ok

    def raise_if_failed(self) -> None:
        if not self.ok:
            raise CheckFailed(self)

    def __str__(self) -> str:
        head = f"The {self.check} check {'passed' if self.ok else 'failed'}."
        return "\n".join([head, *(f"- {finding}" for finding in self.findings)])


def error(code: str, message: str, remedy: str) -> Finding:
    return Finding("error", code, message, remedy)


def warning(code: str, message: str, remedy: str) -> Finding:
    return Finding("warning", code, message, remedy)
