"""What an imported state file counted beyond the patterns that it lists."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True, slots=True)
class Totals:
    """Added to the sums over the patterns, so that an import lowers no total."""

    id: str = "carried"
    errors: int = 0
    resolved: int = 0
    regressions: int = 0
    carried: Mapping[str, Any] = field(default_factory=dict)
    """The file's ``config``, other ``stats`` and unknown top-level fields, which are written back."""
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
