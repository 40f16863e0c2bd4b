"""What one agent did on one day. EXP, level, quests and the profile are computed from these on reading."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

MAX_AMOUNT = 1e12


@dataclass(frozen=True, kw_only=True, slots=True)
class Growth:
    id: str
    """The day, such as ``2026-04-01``."""
    agent: str
    activity: Mapping[str, float] = field(default_factory=dict)
    """How often, for activities that leave no record of their own."""
    counted: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For the other activities, one receipt for each record. It outlives the record."""
    carried: Mapping[str, float] = field(default_factory=dict)
    """Imported EXP by dimension, which no cap lowers."""
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)


def is_amount(value: object) -> bool:
    """The codec does not look inside a table, so its readers do."""
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= MAX_AMOUNT


def receipts_in(growth: Growth) -> Iterator[tuple[str, list[str]]]:
    for label, receipts in growth.counted.items():
        if isinstance(receipts, list):
            yield label, [receipt for receipt in receipts if isinstance(receipt, str)]
