"""Standard streams that may be closed, full or unable to spell what we print."""

import io
import os
import sys
from contextlib import suppress
from typing import TextIO


def prepare() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:
            setattr(sys, name, io.StringIO())
        elif isinstance(stream, io.TextIOWrapper):
            # Plain line ends, so that an export has the same bytes on every system.
            stream.reconfigure(errors="backslashreplace", newline="\n")


def tell(message: str) -> None:
    """One line on standard error."""
    from acc_guard._failures.redact import printable

    with suppress(OSError):
        print(f"acc-guard: {printable(message)}", file=sys.stderr)
    settle(sys.stderr)


def settle(stream: TextIO) -> None:
    """Drop what cannot be written, or Python would try again at exit and print a traceback."""
    try:
        stream.flush()
    except OSError:
        with suppress(OSError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123  # Help need not load pathlib.
            os.dup2(nowhere.fileno(), stream.fileno())
