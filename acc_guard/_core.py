"""All that a guard holds, as its layers see it."""

from dataclasses import dataclass
from pathlib import Path

from acc_guard._healing.healer import Healer
from acc_guard._patterns.ledger import Ledger


@dataclass(frozen=True, kw_only=True)
class Core(Healer):
    """What healing needs, and what the checks need besides."""

    ledger: Ledger
    workspace: Path
