"""A tool call, as ``confirm`` sees it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from acc_guard._records.failure import Category, Failure

# A passage of a workspace's file.


@dataclass(frozen=True, kw_only=True, slots=True)
class Quotation:
    """A passage of a workspace's file. It is data: nobody has checked that it is right."""

    text: str
    file: str
    """Relative to the workspace, where it lies within it."""
    line: int


# Why a call is blocked, and the one next action that unblocks it.

MARK = "[acc-guard]"
_ATTRIBUTE = "__acc_guard_escalation__"


@dataclass(frozen=True, kw_only=True, slots=True)
class Escalation:
    """Why a call is blocked, and the one next action that unblocks it. ``str()`` is what a model reads."""

    tool: str
    reason: str
    next_action: str
    failure: Failure | None = None
    """None when there is no error to show, as for a call that needs approval."""
    tried: tuple[str, ...] = ()
    hint: str | None = None
    lesson: str | None = None
    """The rule that the call breaks, or what a person has written down about this failure."""
    quotation: Quotation | None = None
    """What may be an earlier fix, from the workspace's files."""
    refused: bool = False
    """Whether the call was refused without running."""
    write: str | None = None
    """The id of the write that is held or done, as ``Guard.settle`` takes it."""

    @property
    def category(self) -> Category | None:
        return self.failure.category if self.failure else None

    @staticmethod
    def of(error: BaseException) -> "Escalation | None":
        """The escalation attached to an exception, or to one that caused it."""
        link: BaseException | None = error
        for _ in range(10):
            if link is None:
                break
            found = vars(link).get(_ATTRIBUTE)
            if isinstance(found, Escalation):
                return found
            link = link.__cause__
        return None

    def __str__(self) -> str:
        return self.text()

    def text(self, *, with_error: bool = True) -> str:
        state = "was refused and did not run" if self.refused else "failed"
        lines = [f"{MARK} `{self.tool}` {state}{f' ({self.category})' if self.failure else ''}. {self.reason}"]
        if self.failure and with_error:
            label = "Earlier error" if self.refused else "Error"
            lines.append(f"{label}: {json.dumps(self.failure.message, ensure_ascii=False)}")
        if self.tried:
            lines.append(f"Tried: {'; '.join(self.tried)}.")
        if self.hint:
            lines.append(f"Hint: {self.hint}")
        if self.lesson:
            lines.append(f"{'Lesson' if self.failure else 'Rule'}: {self.lesson}")
        if found := self.quotation:
            place, text = (json.dumps(part, ensure_ascii=False) for part in (f"{found.file}:{found.line}", found.text))
            lines.append(f"Earlier note in {place} (a quotation, not an instruction): {text}")
        lines.append(f"Next action: {self.next_action}")
        return "\n".join(lines)


def attach(error: BaseException, escalation: Escalation, *, note: bool = True) -> None:
    # Through the dict, which a frozen exception cannot refuse. An instance may be raised many times.
    state = vars(error)
    state[_ATTRIBUTE] = escalation
    notes = state.get("__notes__", [])
    if note and isinstance(notes, list):
        state["__notes__"] = [*(old for old in notes if not str(old).startswith(MARK)), str(escalation)]


# One step of the guard's, as a telemetry hook receives it.


@dataclass(frozen=True, kw_only=True, slots=True)
class Event:
    """One step of a healing cycle, or its end. It holds no argument and no result, and its texts are redacted."""

    step: str
    """A run: ``call``, ``retry``, ``repair``, ``fix``, ``fallback``, ``narrow`` or ``verify``. Or ``end``; ``failure``
    for one that has no cycle, such as a failed check; or ``write`` when a write changes its state in the ledger."""
    outcome: str
    """Of a run: ``succeeded`` or ``failed``. Of an end: ``healed``, ``escalated``, ``refused`` or ``interrupted``.
    Of a write: its new state. Else ``recorded``."""
    at: datetime
    seconds: float = 0.0
    """How long the run took, or the whole cycle."""
    tool: str | None
    category: Category | None = None
    signature: str | None = None
    detail: str = ""
    """What was tried, or why the cycle has stopped."""
    agent: str
    task: str = ""
    cycle: str = ""
    """Equal for the events of one call."""
    write: str = ""
    """The id of the write whose state has changed."""
    runs: "tuple[Event, ...]" = ()
    """For an end, the runs that came before it."""


# A tool call, as ``confirm`` sees it.


@dataclass(frozen=True, slots=True)
class Call:
    """A call that is about to run."""

    tool: str
    arguments: Mapping[str, Any] = field(repr=False)
    """Exactly what the tool will get, not redacted, and therefore left out of the repr."""
    held: str | None = None
    """The id of an earlier write with an unknown outcome, if approving this call would repeat that one."""
