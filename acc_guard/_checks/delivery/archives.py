"""Zip archives: whole, and not built to exhaust whoever opens them."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from acc_guard._checks.delivery.artifact import Artifact, Unfit

_MAX_DIRECTORY = 5_000_000
_MAX_RATIO = 200
_HARMLESS_SIZE = 100_000_000


class _Metered(io.RawIOBase):
    """zipfile reads an archive's whole directory at once, whatever size it claims."""

    def __init__(self, artifact: Artifact) -> None:
        self._stream, self._size = artifact.stream, artifact.size

    def read(self, size: int = -1) -> bytes:
        if size > _MAX_DIRECTORY:
            raise Unfit("too_large", "the archive lists too many files")
        return self._stream.read(size if size >= 0 else min(self._size, _MAX_DIRECTORY))

    def seek(self, *where: Any) -> int:
        return self._stream.seek(*where)

    def seekable(self) -> bool:
        return True


@contextmanager
def opened_archive(artifact: Artifact) -> Iterator[zipfile.ZipFile]:
    """Raises Unfit, also for a member that turns out to be damaged."""
    stream: Any = _Metered(artifact)
    try:
        with zipfile.ZipFile(stream) as archive:
            members = archive.infolist()
            if not members:
                raise Unfit("malformed", "the archive holds no file")
            # A file that is cut just after a stored archive inside it ends in that one's directory.
            if min(member.header_offset for member in members) != 0:
                raise Unfit("cut_short", "the archive's directory does not fit its content")
            unpacked = sum(member.file_size for member in members)
            if unpacked > max(_HARMLESS_SIZE, _MAX_RATIO * artifact.size):
                raise Unfit("unsafe_content", f"its {artifact.size:,} bytes would unpack to {unpacked:,}")
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, OSError):
        raise Unfit("cut_short", "the archive is cut short or damaged") from None
