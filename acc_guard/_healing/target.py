"""Defines what a layer (a decorator, or a host's adapter) gives the healing cycle, and what it gets back.

A layer describes one call as a ``Target``. Each run of the tool has an ``Outcome``, which the layer may diagnose as a
``RawFailure``. The whole call ends in a ``CallResult``.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from acc_guard._failures.secret_names import is_secret_name
from acc_guard._failures.untrusted import text_of
from acc_guard._functions import signature_of
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.policy import Step
from acc_guard._healing.tool import Fallback, Tool
from acc_guard._healing.writes.conversation import Past
from acc_guard._records.call import Escalation, attach
from acc_guard._records.errors import Blocked, GuardError
from acc_guard._records.failure import Failure

_RESULT_ATTRIBUTE = "__acc_guard_ending__"


@dataclass(frozen=True, slots=True)
class Outcome:
    """Holds what a run returned or raised."""

    value: Any = None
    error: Exception | None = None


class HostSignal(BaseException):
    """Carries a host's own signal, such as a request for approval, past the cycle uncounted."""

    def __init__(self, signal: Any) -> None:
        self.signal = signal


@dataclass(frozen=True, slots=True)
class RawFailure:
    """Holds a layer's finding that a run failed."""

    evidence: object
    """The exception or result to classify."""
    invalid: bool = False
    """The arguments were turned away before the tool's body ran."""
    failure: Failure | None = None
    """The classified failure, if the layer knows better than the classifier."""
    is_inferred: bool = False
    """Nothing flagged the result: it only reads like an error."""
    exit_code: int | None = None
    """A command's exit code, if the host gives that apart from its output."""


@dataclass(frozen=True, kw_only=True, slots=True)
class CallResult:
    """Says how a whole call ended, after all its runs."""

    outcome: Outcome | None
    """The run whose value or error stands. It is None when the call was refused."""
    escalation: Escalation | None = None
    output: str = ""
    """The failure's redacted text, where the escalation shows only a part of it."""
    notes: tuple[str, ...] = ()
    """What a model must know about a successful result."""
    holds: frozenset[str] = frozenset()
    """The ids of the writes with an unknown outcome: its own, and those of the calls inside it."""
    is_quiet: bool = False
    """The guard knows no more than the error says, so a model reads only that."""
    is_done: bool = False
    """The call was refused only because its write is done, and the first result was not kept."""
    ends_run: bool = False
    aborts_run: bool = False
    """The host should have ended the agent's run several refusals ago, so the layer must raise."""
    is_enforced: bool = False
    """It is a refusal, of this call or of one inside it. Any that is made while the guard observes must stand."""
    made: float = field(default_factory=time.monotonic)

    @property
    def text(self) -> str:
        """Return what a model reads in place of a failed result."""
        assert self.escalation is not None
        if self.is_quiet and self.escalation.failure:
            return self.output or self.escalation.failure.message
        advice = self.escalation.text(with_error=not self.output)
        return "\n\n".join(filter(None, (self.output, advice, *self.notes)))

    def as_exception(self) -> Exception:
        """Return the tool's own exception, or else one of ours, with the escalation attached."""
        assert self.escalation is not None
        original = self.outcome.error if self.outcome else None
        error = original if original is not None else (GuardError if self.outcome else Blocked)(self.text)
        attach(error, self.escalation, note=original is not None)
        self.mark(error)
        return error

    def mark(self, error: Exception) -> None:
        """Let the guarded calls around this one know that its failure is recorded."""
        vars(error)[_RESULT_ATTRIBUTE] = replace(self, outcome=None)


def result_behind(error: BaseException, since: float) -> CallResult | None:
    """Return the result of a guarded call that ended after ``since``, if this exception passes its failure on."""
    link, caused = error, True
    for _ in range(10):
        found = vars(link).get(_RESULT_ATTRIBUTE)
        if isinstance(found, CallResult) and found.made >= since:
            # An exception raised while another was being handled may be news of its own.
            return found if caused or found.holds or _quotes(error, link) else None
        if (earlier := link.__cause__ or link.__context__) is None:
            break
        link, caused = earlier, caused and link.__cause__ is not None
    return None


def _quotes(outer: BaseException, inner: BaseException) -> bool:
    quoted = text_of(inner)[:200]
    return bool(quoted) and quoted in text_of(outer)[:4000]


class Origin(NamedTuple):
    """Tells apart functions and instances that share a tool's name."""

    function: object
    receiver: object


class Listener(Protocol):
    """Is told of a call's failures once the call has ended."""

    def note_failures(self, failures: Sequence[Failure], escalation: Escalation | None) -> None: ...


class Target(ABC):
    """Defines one call as a layer presents it.

    Each host has a subclass, which says how to run the tool and read its result.
    """

    tool: Tool
    arguments: Arguments

    origin: Origin | None = None
    host_name: str | None = None
    """The tool's name in the host, by which an inner layer recognises the call that an outer one opened."""
    call_id: str | None = None
    batch: object = None
    """The calls of one model reply share this object in memory, while ``reply`` names them in the ledger."""
    thread: str | None = None
    """The host's name for the conversation."""
    may_rename_thread: bool = False
    """The host makes up a new name for a history that has lost its old one."""
    label: str | None = None
    """What an operator reads in place of the thread's name, where that must not be stored."""
    reply: str | None = None
    """A name that is equal for the calls of one model reply."""
    keeps_replies: bool = False
    """A reply keeps that name when its run resumes in another process."""
    hold_seconds: float = 0.0
    """How long its writes keep their identity, if not as long as all others."""
    folder: Path | None = None
    """The folder in which its commands run, if that is not the workspace."""
    is_anonymous: bool = False
    """Its thread may belong to several people, so none of them may read what it stores."""
    is_decorated: bool = False
    has_own_test: bool = False
    """The author says which results have failed."""
    must_escalate: bool = False
    """The author says what a failure becomes, so not even feedback may pass as it is."""
    listeners: Sequence[Listener] = ()
    for_model: bool = False
    """A model reads the result, so notes reach someone."""
    can_end_run: bool = True
    drops_unknown: bool = False
    """The host silently leaves out an argument that the tool does not have."""
    observes: bool = False
    """The layer can neither refuse nor run the call."""
    expects_inner_call: bool = False
    """A decorator further in will take the cycle over, and ask for any approval."""
    inner_function: object = None
    """That decorator's function, in a host that has no other way to tell the tool's body from its helper."""

    @property
    def is_found_by_calls(self) -> bool:
        """Return whether the calls in the host's history identify the conversation."""
        return not self.thread or self.may_rename_thread

    @abstractmethod
    def diagnose(self, outcome: Outcome, arguments: Arguments) -> RawFailure | None:
        """Return how a run has failed, or None if it succeeded."""

    def run(self, arguments: Arguments) -> Any:
        """Run the tool; an async layer returns an awaitable."""
        raise NotImplementedError

    def run_fallback(self, fallback: Fallback, arguments: Arguments) -> Any:
        raise NotImplementedError

    def known_mistake(self) -> RawFailure | None:
        """Return a mistake that only this host knows of, and that running the call would hide."""
        return None

    def secrets(self) -> Arguments:
        """Return the secrets that the tool may echo though they are not among its arguments, for redaction."""
        parameters = self.tool.parameters
        return secret_named(parameters.defaults) if parameters else {}

    def values_to_redact(self, arguments: Arguments) -> Arguments:
        """Return all the named values that redaction should look through."""
        # In `set_env(name="API_KEY", value=...)` one argument says what the other is.
        labels = (label for label in arguments.values() if isinstance(label, str) and is_secret_name(label[:80]))
        labelled = {label[:80]: arguments[name] for label in labels for name in ("value", "text") if name in arguments}
        return {**self.secrets(), **labelled, **arguments}

    def as_written(self, arguments: Arguments) -> Arguments:
        """Return the arguments that say which write this is, without time limits or values that the host filled in."""
        return arguments

    def past(self) -> Past:
        return Past()

    def offered(self) -> Iterable[Tool]:
        """Return the tools that the model can call."""
        return ()

    def binds(self, arguments: Arguments) -> bool:
        """Return whether the tool's body could start with these arguments."""
        return True

    def call_by_name(self, function: Callable[..., Any], arguments: Arguments) -> Any:
        """Call the author's ``key`` or ``verify`` function with those of the tool's arguments that it takes."""
        takes = signature_of(function).parameters
        takes_all = any(each.kind is each.VAR_KEYWORD for each in takes.values())
        own = {**(self.tool.parameters.defaults if self.tool.parameters else {}), **arguments}
        injected = {name: value for name, value in self.injected().items() if name in takes}
        return function(**injected, **{name: value for name, value in own.items() if takes_all or name in takes})

    def injected(self) -> Arguments:
        """Return what the tool is given besides the model's arguments, such as ``self``."""
        return {}

    def stored(self, value: object) -> tuple[str, object]:
        """Return the name of a result's form (empty if it has none), and the data that ``restored`` needs."""
        return "value", value

    def restored(self, form: str, data: Any) -> Outcome | None:
        return Outcome(data) if form == "value" else None

    def as_result(self, found: object) -> object:
        """Return what ``verify`` has found in the form in which the tool would have returned it."""
        return found

    def as_received(self, arguments: Arguments) -> Arguments | None:
        """Return the arguments as the host converts and completes them, or None if it does not or they are invalid."""
        return None

    def to_remember(self, arguments: Arguments) -> Arguments:
        """Return the arguments in a form that the task may keep, to compare a later call with."""
        return arguments

    def bypasses_approval(self, step: Step) -> bool:
        """Return whether the host would have asked a person before this step."""
        return False

    def content(self, value: object) -> object:
        """Return the part of a result that stays equal when nothing has changed."""
        return value


def secret_named(*sources: object) -> dict[str, Any]:
    """Return the entries of some mappings, or the attributes of some objects, that are named like secrets."""
    tables = (source if isinstance(source, Mapping) else getattr(source, "__dict__", {}) for source in sources)
    entries = (entry for table in tables for entry in islice(list(table.items()), 200))
    return {name: value for name, value in entries if isinstance(name, str) and is_secret_name(name)}
