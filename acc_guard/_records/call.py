"""Defines a tool call and what comes of it: its escalation, its telemetry events and its entry in the ledger."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum
from typing import Any, Final, Literal

from acc_guard._records.codec import FORMAT, OWNER, Json, digest
from acc_guard._records.errors import RecordError
from acc_guard._records.failure import Category, Failure

# Writes, as users see them and as the ledger stores them.

State = Literal["running", "done", "rejected", "unknown"]
STATES: Final[tuple[State, ...]] = ("running", "done", "rejected", "unknown")
ID_PATTERN = r"w-[0-9a-f]{12}"


def digest_of_scope(scope: str) -> str:
    """Return the form in which the ledger stores a scope, which is empty for the owner."""
    return "" if scope == OWNER else digest(scope, length=24)


class _NotFound(Enum):
    NOT_FOUND = "NOT_FOUND"

    def __repr__(self) -> str:
        return "acc_guard.NOT_FOUND"


NOT_FOUND: Final = _NotFound.NOT_FOUND
"""What a ``verify=`` function returns when the write did not happen."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Write:
    """Represents one call that may change the outside world, as ``Guard.writes`` lists it."""

    id: str
    """Pass this id to ``Guard.settle`` to say whether the write happened."""
    tool: str
    summary: str
    """The call with its arguments, shortened and without secrets."""
    state: State
    """This is ``running``, ``done``, ``rejected``, or ``unknown`` if nobody can tell whether it took effect."""
    at: datetime
    """When it was last sent."""
    conversation: str
    """The thread, session or task that sent it."""


@dataclass(kw_only=True)
class WriteRecord:
    """Holds all that the ledger stores of a write. Fields at their defaults are left out of the JSON."""

    id: str
    tool: str
    summary: str
    state: State
    at: str
    conversation: str
    until: float
    """When, in seconds since 1970, the same call stops being the same write."""

    scope: str = ""
    """A digest of its scope's name, which is empty for the owner."""

    # How a repeat finds it.
    conversations: list[str]
    """Digests of the names of its conversation: a thread's, a task's, or both."""
    identities: list[str]
    """These digests are equal for the same write: of its key, or of its arguments in each conversation."""
    keyed: bool = False
    task: str = ""
    """This field and the next two identify the task, the host's call and the model's reply that sent it."""
    call: str = ""
    reply: str = ""
    answered: list[str] = field(default_factory=list)
    """Digests of the later calls that have got its result, which a host may resume too."""

    # What it is about. See ``Subject``.
    arguments: str = ""
    variants: list[str] = field(default_factory=list)
    """Digests of other forms of its arguments, as a fix or the tool itself has changed them."""
    origin: list[str] = field(default_factory=list)
    """Four digests tell apart functions with one tool name: of the function, its process, ``self`` and its texts."""
    secrets: str = ""
    steps: list[str] = field(default_factory=list)
    """A shell command is known by its steps that have an outside effect."""
    words: list[str] = field(default_factory=list)
    """A look-up is about the write if it has one of these words."""
    targets: dict[str, str] = field(default_factory=dict)
    amounts: dict[str, str] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    script: str = ""
    service: str = ""
    """The host, database or program that a command has written to, if it shows that."""
    assumed: bool = False
    """Whether it is only assumed to write, as the call of a sub-agent is."""

    # Its latest try.
    owner: str = ""
    """The process that runs it. This is empty if the host runs it."""
    job: str = ""
    """The host's name for a command that it has left running."""
    attempt: str = ""
    """A value that differs for each try, so that what was learned of one try cannot change the next."""
    token: str = ""
    """The idempotency key."""
    holds: bool = True
    """This is False for local work, which may simply run again if its outcome is lost."""
    result: Any = None
    result_form: str = ""
    """The layer whose form the result has. This is empty if no result was kept."""

    # What has been learned since its outcome became unknown.
    since: float = 0.0
    """A look-up that began before this real time says nothing."""
    was_held: bool = False
    shown: bool = False
    """Whether a look-up has shown the write, after which no other look-up ends its hold."""
    released: bool = False
    """Whether its next repeat may run."""
    quoted_in: str = ""
    """A digest of the last message that released it, which can do so only once."""
    untold: bool = False
    """Whether it is done and its caller has not been told so."""
    inside: list[str] = field(default_factory=list)
    """The ids of held writes that were made inside this one."""

    extra: Json = field(default_factory=dict)
    """The fields of a newer release, which are written back."""

    @property
    def is_open(self) -> bool:
        return self.state in ("running", "unknown")

    @property
    def has_happened(self) -> bool:
        """Return whether a look-up has shown this held write, so that a repeat is a second one. A key names but one."""
        return self.state == "unknown" and self.shown and not self.keyed

    def erase_words(self) -> None:
        """Keep only the digests by which an exact repeat is recognised."""
        self.summary, self.conversation, self.script, self.result, self.result_form = self.tool, "", "", None, ""
        self.words, self.targets, self.amounts, self.texts, self.extra, self.service = [], {}, {}, {}, {}, ""

    def public(self) -> Write:
        return Write(
            id=self.id,
            tool=self.tool,
            summary=self.summary,
            state=self.state,
            at=datetime.fromisoformat(self.at),
            conversation=self.conversation,
        )

    def to_json(self) -> Json:
        fields = {name: value for name, value in vars(self).items() if value != _DEFAULTS.get(name, ...)}
        return {"record": "write", "format": FORMAT, **fields.pop("extra", {}), **fields}

    @classmethod
    def from_json(cls, data: Json) -> "WriteRecord":
        """Read a stored write. Raise RecordError if it is not understood, since to skip it could repeat the write."""
        try:
            if data["format"] != FORMAT or data["state"] not in STATES:
                raise ValueError("it has a newer format; upgrade acc-guard")
            record = cls(**{name: value for name, value in data.items() if name in _DEFAULTS})
            record.extra = {name: data[name] for name in data.keys() - _DEFAULTS.keys() - {"record", "format"}}
            if datetime.fromisoformat(record.at).tzinfo is None or not isinstance(record.until, int | float):
                raise ValueError("its times are damaged")
            return record
        except (KeyError, TypeError, ValueError) as error:
            raise RecordError(f"the stored write {data.get('id')} cannot be read: {error}") from None


_DEFAULTS = {
    name: spec.default_factory() if callable(spec.default_factory) else spec.default
    for name, spec in WriteRecord.__dataclass_fields__.items()
}


# Escalations, events and calls.


@dataclass(frozen=True, kw_only=True, slots=True)
class Quotation:
    """Represents a passage that is quoted from a file of the workspace. Nobody has checked that it is right."""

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
        state = (
            "was refused and did not run" if self.refused else "failed" if self.failure or self.write else "is stopped"
        )
        lines = [f"{MARK} `{self.tool}` {state}{f' ({self.category})' if self.failure else ''}. {self.reason}"]
        if self.failure and with_error:
            label = "Earlier error" if self.refused else "Error"
            lines.append(f"{label}: {json.dumps(self.failure.message, ensure_ascii=False)}")
        if self.tried:
            lines.append(f"Tried: {'; '.join(self.tried)}.")
        return "\n".join([*lines, *self.knowledge(), f"Next action: {self.next_action}"])

    def knowledge(self) -> list[str]:
        """Return the lines of the text that say what is known from earlier: the hint, the lesson and the note."""
        lines = [f"Hint: {self.hint}"] if self.hint else []
        if self.lesson:
            lines.append(f"{'Lesson' if self.failure else 'Rule'}: {self.lesson}")
        if found := self.quotation:
            place, text = (json.dumps(part, ensure_ascii=False) for part in (f"{found.file}:{found.line}", found.text))
            lines.append(f"Earlier note in {place} (a quotation, not an instruction): {text}")
        return lines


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
    """Represents one step of a healing cycle, as a telemetry hook receives it.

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
    """Represents a tool call that is about to run, as a ``confirm`` function receives it."""

    tool: str
    arguments: Mapping[str, Any] = field(repr=False)
    """Exactly what the tool will get. They are not redacted, so the repr leaves them out."""
    held: str | None = None
    """The id of an earlier write with an unknown outcome, if approving this call would repeat that one."""
