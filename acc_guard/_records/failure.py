"""Defines a failure, and the classes into which failures are sorted."""

from dataclasses import dataclass
from enum import StrEnum


class Category(StrEnum):
    """Defines the class of a failure, which says what kind of remedy it needs."""

    SYNTAX_OR_ARGS = "syntax_or_args"
    AUTH_OR_CONFIG = "auth_or_config"
    NETWORK_OR_REACHABILITY = "network_or_reachability"
    UI_LOGIN_WALL = "ui_login_wall"
    RESOURCE_LIMIT = "resource_limit"
    FALSE_DONE = "false_done"
    UNKNOWN = "unknown"


ACCESS_CATEGORIES = (Category.AUTH_OR_CONFIG, Category.UI_LOGIN_WALL)
"""Only a person can mend a failure of these classes."""


class Reach(StrEnum):
    """Says how far the failed request got, which decides whether a write may run again."""

    REJECTED = "rejected"
    """The request was rejected before anything happened."""
    UNKNOWN = "unknown"
    """No answer came, so the request may have taken effect."""
    OTHER = "other"
    """The request failed in some other way."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Failure:
    """Represents one failure of a tool or a check, or one correction by a user.

    It is classified, and its texts are redacted.
    """

    category: Category
    transient: bool | None
    """Whether the same call can succeed after a wait, or None if the error does not say."""
    signature: str
    """A string that is equal for failures with one cause, in every process and on every machine."""
    message: str
    retry_after: float | None = None
    """How many seconds the service asked its caller to wait."""
    cause: str = "unknown"
    """The name of the classification rule that matched, such as ``rate_limit``."""
    next_action: str = ""
    """What a person or a model should do about it."""
    reach: Reach = Reach.OTHER
    """How far the request got, which decides whether a write may run again."""
    method: str | None = None
    """The failed request's HTTP method, in upper case."""
    tool: str | None = None
    is_feedback: bool = False
    """Whether it is the work's own feedback, such as a failing test. The guard neither counts nor remarks on that."""
