"""A scope says whose data a record is: a user's, a tenant's, a team's, or one conversation's."""

from acc_guard._records.codec import digest
from acc_guard._records.errors import ConfigError

MAX_LENGTH = 200
_OF_A_CONVERSATION = "~"
ANONYMOUS = _OF_A_CONVERSATION
"""This stands for each conversation's own scope, when a ``scope=`` function names nobody and no default may apply."""
UNATTRIBUTED = _OF_A_CONVERSATION + "?"
"""This holds the words of threads that may work for anyone. Only the operator reads it, and it goes with any scope."""


def of_conversation(name: str) -> str:
    """Return the scope of a conversation that was given none."""
    return _OF_A_CONVERSATION + digest(name, length=24)


def is_of_conversation(scope: str) -> bool:
    return scope.startswith(_OF_A_CONVERSATION)


def checked(scope: object) -> str:
    """Return a scope that a program has named. Raise ConfigError for anything else."""
    if not (isinstance(scope, str) and scope.strip() and len(scope) <= MAX_LENGTH):
        raise ConfigError(f"scope must be text of 1 to {MAX_LENGTH} characters")
    if is_of_conversation(scope):
        raise ConfigError(f"scope must not begin with {_OF_A_CONVERSATION!r}, which marks an unscoped conversation")
    return scope
