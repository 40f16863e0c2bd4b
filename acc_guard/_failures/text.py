"""Bounds and cleans text that came from a tool."""

import re

_ESCAPE = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]{0,40}[ -/]{0,4}[@-~]|\x1b\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|\x1b[(@-_]B?"
)
# Controls other than tab and newline, zero-width and bidi marks, and the tag characters that hide text from a reader.
_HIDDEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u061c\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e007f]"
)
_SURROGATE = re.compile("[\ud800-\udfff]")
_PARTIAL_WORD = re.compile(r"[!#-&(-+\--~]*")
_GAP = "\n[...]\n"


def clean(text: str) -> str:
    """The text without terminal escapes, invisible characters or lone surrogates. Lines stay."""
    if text.isascii() and text.isprintable():
        return text
    text = _ESCAPE.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _SURROGATE.sub("\ufffd", _HIDDEN.sub("", text))


def clip(text: str, limit: int) -> str:
    """At most ``limit`` characters: the head and the tail.

    A word that is cut in two is dropped, because half a secret is no longer recognised as one.
    """
    if len(text) <= limit:
        return text
    half = (limit - len(_GAP)) // 2
    if half <= 0:
        return ""
    head = _without_first_word(text[half - 1 :: -1])[::-1]
    return head + _GAP + _without_first_word(text[-half:])


def shortened(text: str, limit: int) -> str:
    """Its start, where the whole is too long. Redact first: a cut may leave half a secret."""
    return text if len(text) <= limit else text[: limit - 3].rstrip() + "..."


def _without_first_word(text: str) -> str:
    return _PARTIAL_WORD.sub("", text, count=1)
