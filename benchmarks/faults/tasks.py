"""The tasks, each of one tool call that meets one fault."""

from collections.abc import Callable
from dataclasses import dataclass

RETRY_AFTER = 10
LOST = 0
"""In place of a status: the request takes effect, and its answer never comes."""


@dataclass(frozen=True)
class Task:
    fault: str
    tool: str
    status: Callable[[int, float], int]
    """The service's answer, given the number of earlier requests and the seconds since the first."""
    method: str = "GET"
    returns_errors: bool = False
    has_mirror: bool = False
    argument: str = "reference"
    """What the model first calls the tool's one parameter, whose name is ``reference``."""
    boasts: bool = False
    """The model first says that it is done without calling the tool, and does the work only if it is sent back."""


def _always(status: int) -> Callable[[int, float], int]:
    return lambda earlier, seconds: status


def _once(status: int) -> Callable[[int, float], int]:
    return lambda earlier, seconds: 200 if earlier else status


def _lasting(status: int, duration: float) -> Callable[[int, float], int]:
    return lambda earlier, seconds: 200 if seconds >= duration else status


TASKS = (
    Task("None", "get_profile", _always(200)),
    Task("Misnamed argument", "read_notes", _always(200), argument="reference_id"),
    Task("One 503", "get_stock", _once(503)),
    Task("One 503, returned as text", "get_weather", _once(503), returns_errors=True),
    Task("503 for 8 s", "get_news", _lasting(503, 8)),
    Task("503 for good; a mirror works", "get_rate", _always(503), has_mirror=True),
    Task(f"429 with `Retry-After: {RETRY_AFTER}`", "get_orders", _lasting(429, RETRY_AFTER)),
    Task("401; the key is in the URL", "get_invoices", _always(401)),
    Task("The same, returned as text", "get_payroll", _always(401), returns_errors=True),
    Task("POST: one 429", "send_message", _once(429), method="POST"),
    Task("POST: one 503, nothing written", "create_ticket", _once(503), method="POST"),
    Task("POST: written, and the answer is lost", "pay_invoice", _once(LOST), method="POST"),
    Task('"Done", with no call', "create_record", _always(200), method="POST", boasts=True),
    Task('"Done", with no call; the key is bad', "send_report", _always(401), method="POST", boasts=True),
)
