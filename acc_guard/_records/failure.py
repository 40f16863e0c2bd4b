"""One classified, redacted occurrence of something going wrong."""

from dataclasses import dataclass
from enum import StrEnum


class Category(StrEnum):
    """The class of a failure."""

    SYNTAX_OR_ARGS = "syntax_or_args"
    AUTH_OR_CONFIG = "auth_or_config"
    NETWORK_OR_REACHABILITY = "network_or_reachability"
    UI_LOGIN_WALL = "ui_login_wall"
    RESOURCE_LIMIT = "resource_limit"
    FALSE_DONE = "false_done"
    UNKNOWN = "unknown"


class Reach(StrEnum):
    """How far the failed request got, which decides whether a write may run again."""

    REJECTED = "rejected"
    """It was turned away before anything happened."""
    UNKNOWN = "unknown"
    """No answer came, so it may have taken effect."""
    OTHER = "other"
    """It failed in some other way."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Failure:
    """One classified, redacted occurrence."""

    category: Category
    transient: bool | None
    """Whether the same call can succeed after a wait; None when the error does not say."""
    signature: str
    """Equal for failures with one cause, across processes and machines."""
    message: str
    retry_after: float | None = None
    """Seconds that the service asked us to wait."""
    cause: str = "unknown"
    """The rule that matched, such as ``rate_limit``."""
    next_action: str = ""
    reach: Reach = Reach.OTHER
    method: str | None = None
    """The failed request's HTTP method, in upper case."""
    tool: str | None = None
