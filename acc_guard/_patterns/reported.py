"""Making what a person or an agent reports fit to be stored."""

from acc_guard._failures.redact import printable, redact
from acc_guard._records.failure import Failure
from acc_guard._records.pattern import named_failure

MAX_TEXT = 1000


def tidy(text: str | None) -> str:
    return redact(text, limit=MAX_TEXT).strip() if text else ""


def one_line(text: str | None) -> str:
    return printable(tidy(text))


def failure_named(name: str) -> Failure | None:
    """None for a name with no letter or digit."""
    failure = named_failure(one_line(name))
    return failure if failure.signature else None
