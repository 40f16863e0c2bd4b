"""Turns bytes into text, and has two small helpers for opening files and wording counts.

Bytes that are mostly valid UTF-8 are never guessed at. chardet names the code page of the rest, and is imported only
then, so hooks do not pay for it.
"""

import codecs
import os

# UTF-32 comes first, since its little-endian mark starts with UTF-16's.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# GBK, Big5, Shift-JIS and Western text, as Windows saves them. With all code pages, short texts are often misread.
_CODE_PAGES = ["gb18030", "cp950", "cp932", "cp1252"]
_AS_CP1252 = "acc_guard.cp1252"


def encoding_of(head: bytes) -> str:
    """Return the Unicode encoding that a file's first bytes declare. Its codec drops any byte-order mark.

    This is for streams, which are decoded before their end is known.
    """
    for mark, encoding in _BYTE_ORDER_MARKS:
        if head.startswith(mark):
            return encoding
    if head[1:2] == b"\0":
        return "utf-16-le"
    return "utf-16-be" if head[:1] == b"\0" else "utf-8-sig"


def detect_encoding(data: bytes) -> str:
    """Return the encoding in which :func:`decode_prose` reads these bytes."""
    encoding = encoding_of(data)
    if encoding != "utf-8-sig" or _is_mostly_utf8(data):
        return encoding
    # Only the lines that are not ASCII tell anything, and the library reads no more than the start of what it is given.
    sample = b"\n".join(line for line in data.split(b"\n") if not line.isascii())
    if sum(byte > 127 for byte in set(sample)) == 1:  # One sign, such as a row of bullets, is no Asian text.
        return "cp1252"
    import chardet

    return chardet.detect(sample, include_encodings=_CODE_PAGES, compat_names=False)["encoding"] or "cp1252"


def decode(data: bytes) -> str:
    """Return the text, with plain line ends, of a format that must be Unicode, such as TOML or JSON.

    Raises ValueError, naming the line, for anything else: a misread setting is worse than a refused one.
    """
    try:
        return _with_plain_line_ends(data.decode(encoding_of(data)))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        raise ValueError(f"line {line}: not UTF-8 or UTF-16 text; save the file as UTF-8") from None


def decode_prose(data: bytes) -> str:
    """Return the text, with plain line ends, of whatever a person or an agent has saved. It never raises.

    A byte that does not fit into UTF-8 is read as Western Windows text, alone or in the midst of UTF-8.
    """
    encoding = detect_encoding(data)
    return _with_plain_line_ends(data.decode(encoding, _AS_CP1252 if encoding == "utf-8-sig" else "replace"))


def _is_mostly_utf8(data: bytes) -> bool:
    """Return whether the bytes are UTF-8 but for a stray byte or a cut character, which must not spoil the rest."""
    if data.isascii():
        return True
    text = data.decode("utf-8", "ignore")
    invalid_bytes = len(data) - len(text.encode())
    return invalid_bytes < len(text) - len(text.encode("ascii", "ignore"))


def _as_cp1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_AS_CP1252, _as_cp1252)


def _with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def open_without_waiting(path: str, flags: int) -> int:
    """Open a file, as the ``opener`` of ``open``, without waiting for the other end of a named pipe."""
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))


def counted(count: int, one: str, many: str | None = None) -> str:
    """Return a count with its noun, such as "1 file" or "2,000 files"."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"
