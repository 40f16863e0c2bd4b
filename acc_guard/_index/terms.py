"""Text as the words that are indexed and searched for."""

import re
import unicodedata

UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003134f"
_WORD = re.compile(rf"([{UNSPACED}]+)|[^\W_{UNSPACED}]+")
_ASCII_WORD = re.compile("[a-z0-9]+")
_MAX_WORD = 64
_MAX_TERMS = 64
_STOP_WORDS = """
    a an and are as at be been but by did do does for from had has have i if in into is it its me my of on or our
    s so t than that the their them then there these they this to us was we were what when which while will
    with you your
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())


def terms(text: str) -> list[str]:
    """Words in lower case. Chinese, Japanese and Korean come as overlapping pairs, since no space marks their words."""
    if text.isascii():
        return [word[:_MAX_WORD] for word in _ASCII_WORD.findall(text.lower())]
    found: list[str] = []
    for match in _WORD.finditer(unicodedata.normalize("NFKC", text).casefold()):
        if run := match[1]:
            found += [run[index : index + 2] for index in range(len(run) - 1)] or [run]
        else:
            found.append(match[0][:_MAX_WORD])
    return found


def any_of(query: str) -> str:
    """An FTS5 expression for any of the query's first words, or "". Each is quoted, so none is an operator."""
    words = list(dict.fromkeys(terms(query)))
    # A stop word is in most entries, and ranking them all takes fifty times as long.
    telling = [word for word in words if word not in STOP_WORDS] or words
    return " OR ".join(f'"{word}"' for word in telling[:_MAX_TERMS])
