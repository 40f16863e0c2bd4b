"""What the command line asked for."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    quick: bool = False
    labelled: tuple[Path, ...] = ()
    trajectories: Path | None = None
