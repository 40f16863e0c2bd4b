"""Turns bytes into text, and has two small helpers for opening files and wording counts.

Bytes that are valid Unicode are never guessed at, since charset-normalizer reads even the UTF-8 text "£5" as Chinese.
The library names the code page of the rest. It is imported only then, so hooks do not pay for it.
"""

import codecs
import os
import re

# UTF-32 comes first, since its little-endian mark starts with UTF-16's.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# With big5 or cp932 in this list, the library misreads short texts in simplified Chinese.
_CODE_PAGES = ["gb18030", "cp1252"]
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
    if encoding != "utf-8-sig" or not _may_be_gbk(data):
        return encoding
    from charset_normalizer import from_bytes

    match = from_bytes(data, cp_isolation=_CODE_PAGES, threshold=100, preemptive_behaviour=False).best()
    return match.encoding if match else encoding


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


def _may_be_gbk(data: bytes) -> bool:
    """Return whether the bytes could be GBK: they hold a word of high bytes, and are mostly not UTF-8.

    The library is asked about nothing else. It takes "São Paulo" for Chinese, and one stray byte makes it misread a
    whole UTF-8 file.
    """
    if data.isascii():
        return False
    text = data.decode("utf-8", "ignore")
    invalid_bytes = len(data) - len(text.encode())
    valid_characters = len(text) - len(text.encode("ascii", "ignore"))
    return invalid_bytes >= valid_characters and re.search(rb"[\xa1-\xfe]{4}", data) is not None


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
