"""Writes to the standard streams, which may be closed, full or unable to encode what is printed."""

import io
import os
import sys
from contextlib import suppress
from typing import TextIO


def prepare_streams() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:
            setattr(sys, name, io.StringIO())
        elif isinstance(stream, io.TextIOWrapper):
            # With plain line ends an export has the same bytes on every system.
            stream.reconfigure(errors="backslashreplace", newline="\n")


def tell(message: str) -> None:
    """Print one line on standard error."""
    from acc_guard._failures.redact import printable

    with suppress(OSError):
        print(f"acc-guard: {printable(message)}", file=sys.stderr)
    flush(sys.stderr)


def flush(stream: TextIO) -> None:
    """Flush a stream and drop what cannot be written, or Python would try again at exit and print a traceback."""
    try:
        stream.flush()
    except OSError:
        with suppress(OSError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123  # Help need not load pathlib.
            os.dup2(nowhere.fileno(), stream.fileno())
