"""A tool call, as ``confirm`` sees it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Call:
    """A call that is about to run."""

    tool: str
    arguments: Mapping[str, Any] = field(repr=False)
    """Exactly what the tool will get, not redacted, and therefore left out of the repr."""
    held: str | None = None
    """The id of an earlier write with an unknown outcome, if approving this call would repeat that one."""
