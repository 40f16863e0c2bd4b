"""What becomes of a file that cannot be read."""

import os
from collections.abc import Iterable
from pathlib import Path

from acc_guard._errors import InputError
from acc_guard._transcripts.reading.listener import Listener


class Unreadable:
    """A file that was named must be readable. One that was only found is passed over."""

    def __init__(self, named: Iterable[str], listener: Listener) -> None:
        self._named = {os.path.realpath(os.path.expanduser(path)) for path in named}  # noqa: PTH111  # Path's may raise.
        self._listener = listener

    def pass_over(self, file: Path, error: InputError) -> bool:
        """False for a named one, whose error stands."""
        if os.path.realpath(file) in self._named:
            return False
        self._listener.passed_over(file, "", str(error).removeprefix(f"{file}: "))
        return True
