"""What a reader tells its caller on the way."""

from collections.abc import Sequence
from pathlib import Path


class Listener:
    """This one ignores it all."""

    total = 0
    """How many things were passed over, for one that counts."""

    def expect(self, paths: Sequence[Path]) -> None:
        """These files have been found, and are about to be read."""

    def passed_over(self, path: Path | str, place: str, reason: str) -> None:
        """Something was skipped. ``place`` is empty for a whole file; ``reason`` never quotes what the file holds."""

    def advanced(self, size: int, /) -> None:
        """So many more bytes of a file were read. Those that a mark spares are not counted."""
