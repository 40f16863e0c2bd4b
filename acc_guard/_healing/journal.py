"""A task's calls, kept as evidence for its completion check."""

from collections import deque
from collections.abc import Mapping
from typing import Any, Literal, Protocol

from acc_guard._healing.tool import Tool

State = Literal["ok", "failed", "unknown", "repeat"]
"""A repeat was refused, and adds nothing to the failure that it repeats."""

MAX_CALLS = 2000


class Source(Protocol):
    def named(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[Tool, Mapping[str, Any]]:
        """The tool and its arguments by name. Asked only when a check needs them, so that a call pays nothing."""


Entry = tuple[Source, tuple[Any, ...], Mapping[str, Any], object, State, str | None, float]
"""A call's source, positional and keyword arguments, result, state, id, and start by ``time.monotonic``.

It is a plain tuple, since it is made so often.
"""


def new_journal() -> deque[Entry]:
    return deque(maxlen=MAX_CALLS)
