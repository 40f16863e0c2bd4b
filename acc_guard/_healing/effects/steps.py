"""What the judges of names, shell and SQL have in common."""

from collections.abc import Iterable
from typing import Final, TypeAlias

from acc_guard._records.effect import Effect, strictest

Step: TypeAlias = Effect | None
"""The effect of one command. None: it could do anything."""

UNREADABLE: Final[tuple[Step, ...]] = (None, None)
"""Text that cannot be parsed may hold any number of commands."""


def overall(steps: Iterable[Step]) -> Step:
    """The strictest effect; one unknown step spoils a repeatable one."""
    distinct = set(steps)
    known = [step for step in distinct if step is not None]
    if not known:
        return None
    effect = strictest(*known)
    return None if effect.repeatable and None in distinct else effect


def table(words: str) -> frozenset[str]:
    return frozenset(words.split())
