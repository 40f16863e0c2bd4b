"""Defines the options that several commands share, and the files and streams that their arguments name."""

import os
import stat
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import IO, BinaryIO

from acc_guard._records.errors import InputError
from acc_guard._text import decode

STANDARD_STREAM = ("-", "/dev/stdout")
_DOCTYPE = b"<!doctype html"


def add_scope(parser: ArgumentParser, what: str = "only what this scope may read; default: all scopes") -> None:
    """Add ``--scope``, which makes the command's repository that scope's view."""
    parser.add_argument("--scope", metavar="SCOPE", type=_scope, help=what)


def add_run_scope(parser: ArgumentParser, what: str) -> None:
    """Add ``--scope`` to a command that agents run. A host names the scope of the run in the environment."""
    add_scope(parser, what)
    parser.set_defaults(scope=os.environ.get("ACC_RUN_SCOPE") or None)


def _scope(text: str) -> str:
    # Unlike a program, the operator may name an unscoped conversation, as the lists show it.
    if not text.strip():
        raise ArgumentTypeError("must not be empty")
    return text


def positive_int(text: str) -> int:
    """Parse a whole number that is 1 or more."""
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError("must be a whole number, 1 or more")
    return int(text)


def add_limit(parser: ArgumentParser, what: str, default: int | None = None) -> None:
    help_text = f"{what}; default: {default}" if default else what
    parser.add_argument("--limit", metavar="N", type=positive_int, default=default, help=help_text)


def add_repeated(parser: ArgumentParser, flag: str, metavar: str, what: str) -> None:
    parser.add_argument(flag, metavar=metavar, action="append", default=[], help=f"{what}; may be repeated")


def add_change_options(parser: ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="show the change, and make none")
    parser.add_argument("--remove", action="store_true", help="take out what this command has added; the store stays")


def standard_input() -> IO[bytes]:
    if sys.stdin is None:
        raise InputError("standard input: it is closed")
    return sys.stdin.buffer


def opened(name: str) -> AbstractContextManager[IO[bytes]]:
    return nullcontext(standard_input()) if name == "-" else path_of(name).open("rb")


def read_input(name: str, limit: int) -> bytes:
    """Return the content of a regular file, or of standard input for ``-``. More than ``limit`` bytes are refused."""
    with errors_named(name):
        if name != "-" and not stat.S_ISREG(path_of(name).stat().st_mode):
            raise InputError(f"{name}: not a regular file")
        with opened(name) as stream:
            data = stream.read(limit + 1)
    if len(data) > limit:
        raise InputError(f"{input_name(name)}: larger than {limit:,} bytes")
    return data


def read_text(name: str, limit: int) -> str:
    with errors_named(name, ValueError):
        return decode(read_input(name, limit))


def input_name(name: str) -> str:
    return "standard input" if name == "-" else name or '""'


@contextmanager
def errors_named(name: str, *also: type[Exception]) -> Iterator[None]:
    """Turn an error of the system, or one of the kinds ``also``, into one line that names the file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{input_name(name)}: {error.strerror}") from None
    except also as error:
        raise InputError(f"{input_name(name)}: {error}") from None


def expanded(name: str) -> str:
    """Return a file's name with its ``~`` expanded, which a shell omits in some places, and cmd everywhere."""
    return os.path.expanduser(name)  # noqa: PTH111  # Path.expanduser raises for an unknown user.


def path_of(name: str) -> Path:
    return Path(expanded(name)).absolute()


def is_stores_own(path: Path, store: Path) -> bool:
    """Return whether the path is one of the store's database files, which no output may replace."""
    target = Path(os.path.realpath(path))
    return target.parent.parent == store.resolve() and target.name.startswith("cache.db")


@contextmanager
def private_file(path: Path) -> Iterator[BinaryIO]:
    """Open a file that only its owner can read, and that replaces the path once it is written in full."""
    from acc_guard._workspace.writing import replacing

    with errors_named(str(path)):
        # A device or a pipe is written to, never replaced.
        is_device = path.exists() and not path.is_file()
        with path.open("wb") if is_device else replacing(path, mode=0o600) as file:
            yield file


def page_path(name: str, *, with_json: bool) -> Path | None:
    """Return where an HTML page may be written, or None for standard output."""
    if name in STANDARD_STREAM:
        if with_json:
            raise InputError("the page and --json cannot share standard output; name a file")
        return None
    path = path_of(name)
    if path.is_dir() or name.endswith(("/", os.sep)):
        raise InputError(f"{path}: a folder, not a file")
    if not path.parent.is_dir():
        raise InputError(f"{path.parent}: no such folder")
    # `audit --html logs/*` names a transcript here.
    if path.is_file() and path.resolve().suffix.lower() not in (".html", ".htm"):
        with path.open("rb") as file:
            if file.read(len(_DOCTYPE)).lower() not in (b"", _DOCTYPE):
                raise InputError(f"{path}: this file is no HTML page, so it is not replaced; name another")
    return path


def write_page(path: Path | None, page: str) -> None:
    if path is None:
        sys.stdout.write(page)
        return
    with private_file(path) as file:
        file.write(page.encode("ascii"))
