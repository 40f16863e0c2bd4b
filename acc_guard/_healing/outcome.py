"""How one run, and one whole call, came out."""

import time
from dataclasses import dataclass, field, replace
from typing import Any

from acc_guard._errors import Blocked, GuardError
from acc_guard._failures.foreign import text_of
from acc_guard._records.escalation import Escalation, attach
from acc_guard._records.failure import Failure

_ATTRIBUTE = "__acc_guard_ending__"


@dataclass(frozen=True, slots=True)
class Outcome:
    """What a run returned or raised."""

    value: Any = None
    error: Exception | None = None


class Passing(BaseException):
    """Carries a host's own signal, such as a request for approval, past the cycle uncounted."""

    def __init__(self, signal: Any) -> None:
        self.signal = signal


@dataclass(frozen=True, slots=True)
class Trouble:
    """A layer's finding that a run failed."""

    evidence: object
    """The exception or result to classify."""
    invalid: bool = False
    """The arguments were turned away before the tool's body ran."""
    failure: Failure | None = None
    """Set when the layer knows better than the classifier."""
    by_looks: bool = False
    """Nothing flagged the result: it only reads like an error."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Ending:
    outcome: Outcome | None
    """None when the call was refused."""
    escalation: Escalation | None = None
    output: str = ""
    """The failure's redacted text, where the escalation shows only a part of it."""
    notes: tuple[str, ...] = ()
    """What a model must know about a successful result."""
    holds: frozenset[str] = frozenset()
    """The ids of the writes with an unknown outcome: its own, and those of the calls inside it."""
    is_done: bool = False
    """It was refused only because it has been done, and its result was not kept."""
    ends_run: bool = False
    aborts_run: bool = False
    """The run should have ended long ago, and nothing has ended it."""
    made: float = field(default_factory=time.monotonic)

    @property
    def text(self) -> str:
        """What a model reads in place of a failed result."""
        assert self.escalation is not None
        advice = self.escalation.text(with_error=not self.output)
        return "\n\n".join(filter(None, (self.output, advice)))

    def as_exception(self) -> Exception:
        """The tool's own exception where there is one, with the escalation attached."""
        assert self.escalation is not None
        original = self.outcome.error if self.outcome else None
        error = original if original is not None else (GuardError if self.outcome else Blocked)(self.text)
        attach(error, self.escalation, note=original is not None)
        vars(error)[_ATTRIBUTE] = replace(self, outcome=None)
        return error


def ending_behind(error: BaseException, since: float) -> Ending | None:
    """How a guarded call ended, if this exception passes its failure on. ``since`` rules out a reused exception."""
    link, caused = error, True
    for _ in range(10):
        found = vars(link).get(_ATTRIBUTE)
        if isinstance(found, Ending) and found.made >= since:
            # An exception raised while another was being handled may be news of its own.
            return found if caused or found.holds or _quotes(error, link) else None
        if (earlier := link.__cause__ or link.__context__) is None:
            break
        link, caused = earlier, caused and link.__cause__ is not None
    return None


def _quotes(outer: BaseException, inner: BaseException) -> bool:
    quoted = text_of(inner)[:200]
    return bool(quoted) and quoted in text_of(outer)[:4000]
