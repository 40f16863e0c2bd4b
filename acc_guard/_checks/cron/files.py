"""Reading a file that may be anything."""

import os
import stat
import sys

from acc_guard._checks.cron.documents import MAX_BYTES, TOO_LARGE
from acc_guard._textfile import decode, without_waiting


def read(file: str) -> str:
    """``-`` is standard input. Raises OSError or ValueError, and never waits for a pipe that has a name."""
    if file == "-":
        if sys.stdin is None:
            raise ValueError("it is closed")
        data = sys.stdin.buffer.read(MAX_BYTES + 1)
    else:
        with open(os.path.expanduser(file), "rb", opener=without_waiting) as stream:  # noqa: PTH111  # Path's raises.
            if not stat.S_ISREG(os.fstat(stream.fileno()).st_mode):
                raise ValueError("not a regular file; to read a pipe, give - and send it to standard input")
            data = stream.read(MAX_BYTES + 1)
    if data.startswith(b"SQLite format 3"):
        raise ValueError("a database; give the output of `openclaw cron list --all --json` instead")
    if len(data) > MAX_BYTES:
        raise ValueError(TOO_LARGE)
    return decode(data)
