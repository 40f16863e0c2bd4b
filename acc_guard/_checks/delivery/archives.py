"""Opens zip, tar, gzip, bzip2 and xz archives and mails, and unpacks their files into memory.

An archive must be whole, and not built to exhaust whoever opens it. All that is unpacked is charged to the artifact's
``Budget``, which the archives inside it share.
"""

import copy
import io
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from acc_guard._checks.delivery.artifact import HEAD, MEDIA_SUFFIXES, Artifact, Unfit, reading_as, shown_name

_MAX_DIRECTORY = 5_000_000
_MAX_RATIO = 200
_HARMLESS_SIZE = 100_000_000
_CHUNK = 1 << 20
_COMPRESSORS = {b"\x1f": "gzip", b"B": "bz2", b"\xfd": "lzma"}
# macOS packs a file's attributes as a second file with the same suffix.
_APPLE_ATTRIBUTES = b"\0\5\x16\7"
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, ValueError, NotImplementedError, OSError)


class _BoundedStream(io.RawIOBase):
    """Bounds each read, because zipfile reads an archive's whole directory at once, whatever size it claims."""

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
def _noticing_damage(*others: type[Exception]) -> Iterator[None]:
    damage: tuple[type[Exception], ...] = (*_DAMAGE, *others)
    try:
        yield
    except damage:
        raise Unfit("cut_short", "the archive is cut short or damaged") from None


@contextmanager
def opened_zip(artifact: Artifact) -> Iterator[zipfile.ZipFile]:
    """Open the artifact as a zip archive. Raises Unfit, also for a member that later turns out to be damaged."""
    stream: Any = _BoundedStream(artifact)
    with _noticing_damage(), zipfile.ZipFile(stream) as archive:
        members = archive.infolist()
        if not members:
            raise Unfit("malformed", "the archive holds no file")
        # A file that is cut just after a stored archive inside it ends in that one's directory.
        if min(member.header_offset for member in members) != 0:
            raise Unfit("cut_short", "the archive's directory does not fit its content")
        _require_plausible(artifact, sum(member.file_size for member in members))
        yield archive


def _require_plausible(artifact: Artifact, unpacked: int) -> None:
    if unpacked > max(_HARMLESS_SIZE, _MAX_RATIO * artifact.size):
        raise Unfit("unsafe_content", f"its {artifact.size:,} bytes would unpack to at least {unpacked:,}")


def unpacked_chunks(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """Yield a member's content. Once this has ended without an error, any library may safely read the member whole."""
    if member.flag_bits & 1:
        raise Unfit("not_checkable", f"{shown_name(member.filename)} in it is locked with a password")
    # zipfile unpacks other methods without a bound.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Unfit("not_checkable", f"{shown_name(member.filename)} in it is packed by another method than deflate")
    # zipfile stops at the stated size, so one byte more is asked for to see whether that size is true.
    longer, size = copy.copy(member), 0
    longer.file_size += 1
    with archive.open(longer) as part:
        while chunk := part.read(_CHUNK):
            if (size := size + len(chunk)) > member.file_size:
                raise Unfit("unsafe_content", "a file in it is larger than the archive states")
            yield chunk


def zip_members(artifact: Artifact, names: set[str] | None = None) -> Iterator[Artifact]:
    """Yield the files of a zip archive, or only those with the given names."""
    with opened_zip(artifact) as archive:
        for member in archive.infolist():
            if not member.is_dir() and (names is None or member.filename in names):
                chunks = unpacked_chunks(archive, member)
                data = next(chunks, b"")
                # Sound and video are large, and their first bytes are enough to tell what they are.
                is_media = member.filename.lower().endswith(MEDIA_SUFFIXES) and b"\0" in data[:HEAD]
                artifact.budget.charge(len(data) if is_media else member.file_size, files=1)
                data = data if is_media else b"".join((data, *chunks))
                if not data.startswith(_APPLE_ATTRIBUTES):
                    yield artifact.member(member.filename, data)


def compressed_members(artifact: Artifact) -> Iterator[Artifact]:
    """Yield the one file of a gzip, bzip2 or xz archive, or the files of the tar archive that it holds."""
    name = _COMPRESSORS[artifact.read(0, 1)]
    try:
        module = import_module(name)
    except ImportError:
        raise Unfit("not_checkable", f"this Python was built without the {name} module") from None
    artifact.stream.seek(0)
    data = io.BytesIO()
    with _noticing_damage(getattr(module, "LZMAError", OSError)), module.open(artifact.stream) as packed:
        while chunk := packed.read(_CHUNK):
            artifact.budget.charge(data.write(chunk))
            _require_plausible(artifact, data.tell())
    inner = artifact.member(artifact.path.stem if artifact.path else "its content", data.getvalue())
    yield from tar_members(inner) if inner.read(257, 5) == b"ustar" else [inner]


def mail_parts(artifact: Artifact) -> Iterator[Artifact]:
    """Yield the subject, bodies and attachments of a mail, which its own text shows only in an encoding."""
    from email import message_from_bytes, policy

    with reading_as("a mail"):
        message = message_from_bytes(artifact.read(0, artifact.size), policy=policy.default)
        yield artifact.member("subject.txt", message.get("subject", "").encode(errors="replace"))
        for part in message.walk():
            if isinstance(data := part.get_payload(decode=True), bytes):
                artifact.budget.charge(len(data), files=1)
                # The suffix has a body read as prose, in which placeholders are sought.
                suffix = {"text/plain": ".txt", "text/html": ".html"}.get(part.get_content_type(), "")
                yield artifact.member(part.get_filename() or f"body{suffix}", data)


def tar_members(artifact: Artifact) -> Iterator[Artifact]:
    """Yield the regular files of a tar archive."""
    artifact.stream.seek(0)
    with _noticing_damage(), tarfile.open(fileobj=artifact.stream, mode="r:") as archive:
        for member in archive:
            artifact.budget.charge(max(member.size, 0), files=1)
            if member.isfile() and (part := archive.extractfile(member)):
                data = part.read()
                if not data.startswith(_APPLE_ATTRIBUTES):
                    yield artifact.member(member.name, data)
        # tarfile takes a missing or broken header for the end, while a whole archive ends in a block of zeros.
        if any(artifact.exactly(archive.offset, tarfile.BLOCKSIZE)):
            raise Unfit("cut_short", "the archive is cut short or damaged")
