"""Defines a tool call and what comes of it: its escalation, its telemetry events and its entry in the ledger."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from acc_guard._records.failure import Category, Failure


@dataclass(frozen=True, kw_only=True, slots=True)
class Quotation:
    """A passage that is quoted from a file of the workspace. Nobody has checked that it is right."""

    text: str
    file: str
    """The path is relative to the workspace if the file lies within it."""
    line: int


MARK = "[acc-guard]"
_ATTRIBUTE = "__acc_guard_escalation__"


@dataclass(frozen=True, kw_only=True, slots=True)
class Escalation:
    """Says why a call was stopped, and names the one next action. ``str()`` gives the text that a model reads."""

    tool: str
    reason: str
    next_action: str
    failure: Failure | None = None
    """The error that led to it, or None if there is none, as for a call that needs approval."""
    tried: tuple[str, ...] = ()
    """What the guard has tried already, in order."""
    hint: str | None = None
    """A change that may make the call work, which the guard has not applied by itself."""
    lesson: str | None = None
    """The rule that the call breaks, or what a person has written down about this failure."""
    quotation: Quotation | None = None
    """A passage from the workspace's files that may describe an earlier fix."""
    refused: bool = False
    """Whether the call was refused without running."""
    write: str | None = None
    """The id of the write that is held or done, as ``Guard.settle`` takes it."""

    @property
    def category(self) -> Category | None:
        return self.failure.category if self.failure else None

    @staticmethod
    def of(error: BaseException) -> "Escalation | None":
        """Return the escalation that is attached to an exception or to one of its causes, or None."""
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
        """Return the message for a model. Pass ``with_error=False`` if the model sees the error anyway."""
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
    """Attach an escalation to an exception. With ``note``, it also shows in the traceback."""
    # Through the dict, which a frozen exception cannot refuse. An instance may be raised many times.
    state = vars(error)
    state[_ATTRIBUTE] = escalation
    notes = state.get("__notes__", [])
    if note and isinstance(notes, list):
        state["__notes__"] = [*(old for old in notes if not str(old).startswith(MARK)), str(escalation)]


@dataclass(frozen=True, kw_only=True, slots=True)
class Event:
    """One step of a healing cycle, as a telemetry hook receives it.

    It holds no argument and no result, and its texts are redacted.
    """

    step: str
    """For a run of the tool, this is ``call``, ``retry``, ``repair``, ``fix``, ``fallback``, ``narrow`` or ``verify``.

    It is ``end`` when the cycle ends, ``failure`` for a failure without a cycle, such as a failed check, and ``write``
    when a write changes its state in the ledger.
    """
    outcome: str
    """A run has ``succeeded`` or ``failed``, and a cycle ends ``healed``, ``escalated``, ``refused`` or
    ``interrupted``.

    For a write this is its new state, and for any other step it is ``recorded``.
    """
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
    """An id that all events of one call share."""
    write: str = ""
    """The id of the write whose state has changed."""
    runs: "tuple[Event, ...]" = ()
    """The runs of the cycle, if this event is its end."""


@dataclass(frozen=True, slots=True)
class Call:
    """A tool call that is about to run, as a ``confirm`` function receives it."""

    tool: str
    arguments: Mapping[str, Any] = field(repr=False)
    """Exactly what the tool will get. They are not redacted, so the repr leaves them out."""
    held: str | None = None
    """The id of an earlier write with an unknown outcome, if approving this call would repeat that one."""
