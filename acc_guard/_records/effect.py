"""Defines what a tool call does to the world. It stands alone because a hook loads it before most calls."""

from enum import StrEnum


class Effect(StrEnum):
    """Defines what a tool call does to the world. The members are listed from the least strict to the strictest."""

    READ = "read"
    IDEMPOTENT = "idempotent"
    ATOMIC = "atomic"
    """The tool makes one request or one transaction, so a rejection shows that nothing happened."""
    WRITE = "write"
    DESTRUCTIVE = "destructive"

    @property
    def repeatable(self) -> bool:
        """Whether running the call twice does no harm."""
        return self in (Effect.READ, Effect.IDEMPOTENT)


_ORDER = list(Effect)


def strictest(*effects: Effect) -> Effect:
    return max(effects, key=_ORDER.index)
