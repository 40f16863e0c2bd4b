"""One call as a layer presents it to the healing cycle. Every host is a translation onto this."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from acc_guard._failures.redact import is_secret_name
from acc_guard._healing.outcome import Outcome, Trouble
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.policy import Step
from acc_guard._healing.tool import Fallback, Tool
from acc_guard._healing.writes.conversation import Past
from acc_guard._records.escalation import Escalation
from acc_guard._records.failure import Failure


class Origin(NamedTuple):
    """Tells apart functions and instances that share a tool's name."""

    function: object
    receiver: object


class Listener(Protocol):
    def hear(self, failures: Sequence[Failure], escalation: Escalation | None) -> None: ...


class Target(ABC):
    tool: Tool
    arguments: Arguments

    origin: Origin | None = None
    host_name: str | None = None
    """The tool's name in the host, by which an inner layer recognises the call that an outer one opened."""
    call_id: str | None = None
    batch: object = None
    thread: str | None = None
    """The host's name for the conversation."""
    may_rename_thread: bool = False
    """The host makes up a new name for a history that has lost its old one."""
    label: str | None = None
    """What an operator reads in its place, where it must not be stored."""
    reply: str | None = None
    """Equal for the calls of one model reply."""
    keeps_replies: bool = False
    """A reply keeps that name when its run resumes in another process."""
    hold_seconds: float = 0.0
    """How long its writes keep their identity, if not as long as all others."""
    folder: Path | None = None
    """Where its commands run, if not in the workspace."""
    is_anonymous: bool = False
    """Its thread may be several people's, so what it stores is for none of them to read."""
    is_decorated: bool = False
    listeners: Sequence[Listener] = ()
    for_model: bool = False
    """A model reads the result, so notes reach someone."""
    can_end_run: bool = True
    drops_unknown: bool = False
    """The host silently leaves out an argument that the tool does not have."""
    observes: bool = False
    """The layer can neither refuse nor run the call."""
    expects_heir: bool = False
    """A decorator further in will take the cycle over, and ask for any approval."""
    heir_function: object = None
    """That decorator's function, in a host that has no other way to tell the tool's body from its helper."""

    @property
    def is_found_by_calls(self) -> bool:
        """Whether the calls in its history identify its conversation."""
        return not self.thread or self.may_rename_thread

    @abstractmethod
    def diagnose(self, outcome: Outcome, arguments: Arguments) -> Trouble | None:
        """None when the run succeeded."""

    def run(self, arguments: Arguments) -> Any:
        """Run the tool; an async layer returns an awaitable."""
        raise NotImplementedError

    def run_fallback(self, fallback: Fallback, arguments: Arguments) -> Any:
        raise NotImplementedError

    def foresee(self) -> Trouble | None:
        """A mistake that only this host knows of, and that running the call would hide."""
        return None

    def secrets(self) -> Arguments:
        """Values that the tool may echo though they are not among its arguments, for redaction only."""
        parameters = self.tool.parameters
        return secret_named(parameters.defaults) if parameters else {}

    def private(self, arguments: Arguments) -> Arguments:
        """All that redaction should look through."""
        # In `set_env(name="API_KEY", value=...)` one argument says what the other is.
        labels = (label for label in arguments.values() if isinstance(label, str) and is_secret_name(label[:80]))
        labelled = {label[:80]: arguments[name] for label in labels for name in ("value", "text") if name in arguments}
        return {**self.secrets(), **labelled, **arguments}

    def as_written(self, arguments: Arguments) -> Arguments:
        """The arguments that say which write this is: without time limits, or values that the host has filled in."""
        return arguments

    def past(self) -> Past:
        return Past()

    def offered(self) -> Iterable[Tool]:
        """The tools that the model has."""
        return ()

    def binds(self, arguments: Arguments) -> bool:
        """Whether the tool's body could start with these arguments."""
        return True

    def call_by_name(self, function: Callable[..., Any], arguments: Arguments) -> Any:
        """Call the author's ``key`` or ``verify`` function with those of the tool's arguments that it takes."""
        takes = inspect.signature(function).parameters
        takes_all = any(each.kind is each.VAR_KEYWORD for each in takes.values())
        own = {**(self.tool.parameters.defaults if self.tool.parameters else {}), **arguments}
        injected = {name: value for name, value in self.injected().items() if name in takes}
        return function(**injected, **{name: value for name, value in own.items() if takes_all or name in takes})

    def injected(self) -> Arguments:
        """What the tool is given besides the model's arguments, such as ``self``."""
        return {}

    def stored(self, value: object) -> tuple[str, object]:
        """The name of a result's form, and the data from which ``restored`` makes it again. No name, if it cannot."""
        return "value", value

    def restored(self, form: str, data: Any) -> Outcome | None:
        return Outcome(data) if form == "value" else None

    def as_result(self, found: object) -> object:
        """What ``verify`` has found, as the tool would have returned it."""
        return found

    def as_received(self, arguments: Arguments) -> Arguments | None:
        """The arguments after the host has converted them and filled them in, where it does and they are valid."""
        return None

    def to_remember(self, arguments: Arguments) -> Arguments:
        """The arguments as the task may keep them, to compare a later call with."""
        return arguments

    def bypasses_approval(self, step: Step) -> bool:
        """Whether the host would have asked a person before this step."""
        return False

    def content(self, value: object) -> object:
        """The part of a result that is equal when nothing has changed."""
        return value


def secret_named(*sources: object) -> dict[str, Any]:
    """The entries with a secret's name, of each mapping or of each object's attributes."""
    tables = (source if isinstance(source, Mapping) else getattr(source, "__dict__", {}) for source in sources)
    entries = (entry for table in tables for entry in islice(list(table.items()), 200))
    return {name: value for name, value in entries if isinstance(name, str) and is_secret_name(name)}
