"""Learning an MCP result's ``isError``, which the SDK shows only to a server's ``custom_data_extractor``."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any


@dataclass(slots=True)
class Flag:
    """What the server has said of one run of a tool."""

    context: object
    is_error: bool = False


_awaited: ContextVar[Flag | None] = ContextVar("acc_guard_mcp_flag", default=None)


@dataclass(frozen=True, slots=True)
class _Extractor:
    """Notes the flag, and returns what the author's own extractor does."""

    theirs: Any

    def __call__(self, result: Any) -> Any:
        # A tool's body may start a run of its own, whose results are not this call's.
        if (flag := _awaited.get()) and flag.context is result.run_context:
            flag.is_error = bool(result.is_error)
        return self.theirs(result) if self.theirs else None


def listen_to(server: Any) -> None:
    """Outside a guarded call this changes nothing, so a server can be shared with a plain ``Runner``."""
    if not isinstance(theirs := getattr(server, "custom_data_extractor", None), _Extractor):
        server.custom_data_extractor = _Extractor(theirs)


@contextmanager
def flag_of(context: object) -> Iterator[Flag]:
    token = _awaited.set(flag := Flag(context))
    try:
        yield flag
    finally:
        _awaited.reset(token)
