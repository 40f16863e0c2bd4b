"""A file that a command was told to write."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from acc_guard._records.errors import InputError
from acc_guard._workspace.writing import replacing

STANDARD = ("-", "/dev/stdout")
_DOCTYPE = b"<!doctype html"


def path_of(name: str) -> Path:
    # A shell leaves ~ alone in some places, and cmd everywhere.
    return Path(os.path.expanduser(name)).absolute()  # noqa: PTH111  # Path's raises for an unknown user.


def is_stores_own(path: Path, store: Path) -> bool:
    target = Path(os.path.realpath(path))
    return target.parent.parent == store.resolve() and target.name.startswith("cache.db")


@contextmanager
def private_file(path: Path) -> Iterator[BinaryIO]:
    """It takes the path's place once it is whole, and only its owner can read it."""
    try:
        # A device or a pipe is written to, never replaced.
        with path.open("wb") if path.exists() and not path.is_file() else replacing(path, mode=0o600) as file:
            yield file
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def page_path(name: str, *, with_json: bool) -> Path | None:
    """Where a page may go. None is standard output."""
    if name in STANDARD:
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
