"""That some content was sent, and nothing of the content itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Delivery:
    id: str
    """The content's SHA-256."""
    at: datetime
    """When it was first sent."""
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
