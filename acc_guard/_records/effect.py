"""What a tool call does to the world."""

from enum import StrEnum


class Effect(StrEnum):
    """Members are in order of strictness."""

    READ = "read"
    IDEMPOTENT = "idempotent"
    ATOMIC = "atomic"
    """It makes one request or one transaction, so a rejection shows that nothing happened."""
    WRITE = "write"
    DESTRUCTIVE = "destructive"

    @property
    def repeatable(self) -> bool:
        """Whether running the call twice does no harm."""
        return self in (Effect.READ, Effect.IDEMPOTENT)


def strictest(*effects: Effect) -> Effect:
    return max(effects, key=list(Effect).index)
