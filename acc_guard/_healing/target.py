"""One call as a layer presents it to the healing cycle. Every host is a translation onto this."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol

from acc_guard._healing.outcome import Outcome, Trouble
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.policy import Step
from acc_guard._healing.tool import Fallback, Tool
from acc_guard._records.escalation import Escalation
from acc_guard._records.failure import Failure


class Listener(Protocol):
    def hear(self, failures: Sequence[Failure], escalation: Escalation | None) -> None: ...


class Target(ABC):
    tool: Tool
    arguments: Arguments

    origin: object = None
    """Tells apart functions and instances that share a name."""
    host_name: str | None = None
    """The tool's name in the host, by which an inner layer recognises the call that an outer one opened."""
    call_id: str | None = None
    batch: object = None
    listeners: Sequence[Listener] = ()
    for_model: bool = False
    """A model reads the result, so notes reach someone."""
    observes: bool = False
    """The layer can neither refuse nor run the call."""
    expects_heir: bool = False
    """A decorator further in will take the cycle over, and ask for any approval."""

    @abstractmethod
    def diagnose(self, outcome: Outcome, arguments: Arguments) -> Trouble | None:
        """None when the run succeeded."""

    def run(self, arguments: Arguments) -> Any:
        """Run the tool; an async layer returns an awaitable."""
        raise NotImplementedError

    def run_fallback(self, fallback: Fallback, arguments: Arguments) -> Any:
        raise NotImplementedError

    def foresee(self) -> Trouble | None:
        """A mistake that running the call would hide."""
        return None

    def bypasses_approval(self, step: Step) -> bool:
        """Whether the host would have asked a person before this step."""
        return False

    def content(self, value: object) -> object:
        """The part of a result that is equal when nothing has changed."""
        return value
