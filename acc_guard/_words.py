"""Text as the words that are indexed and searched for."""

import re
import unicodedata
from functools import lru_cache

# Words without their endings, after Porter's algorithm.
# FTS5 has a stemmer, but does not tell its stems, and ranking with neighbours must compare them.

_FORMS = """
    become:became begin:began,begun break:broke,broken bring:brought build:built buy:bought catch:caught
    child:children choose:chose,chosen come:came draw:drew,drawn drink:drank,drunk drive:drove,driven eat:ate,eaten
    fall:fell,fallen feed:fed feel:felt fight:fought find:found fly:flew,flown,flies foot:feet
    forget:forgot,forgotten freeze:froze,frozen get:got,gotten give:gave,given go:went,gone,goes grow:grew,grown
    hang:hung hear:heard hide:hid,hidden hold:held keep:kept know:knew,known lead:led learn:learnt lose:lost
    make:made man:men mean:meant meet:met mouse:mice pay:paid person:people ride:rode,ridden run:ran say:said
    see:saw,seen sell:sold send:sent shoot:shot show:shown sing:sang,sung sit:sat sleep:slept speak:spoke,spoken
    spend:spent stand:stood steal:stole,stolen swim:swam take:took,taken teach:taught tell:told think:thought
    throw:threw,thrown try:tried,tries understand:understood wake:woke wear:wore,worn win:won woman:women
    write:wrote,written
"""
_IRREGULAR = {form: row.split(":")[0] for row in _FORMS.split() for form in row.split(":")[1].split(",")}
_STEPS = (
    (
        0,
        "ational:ate tional:tion enci:ence anci:ance izer:ize bli:ble alli:al entli:ent eli:e ousli:ous ization:ize "
        "ation:ate ator:ate alism:al iveness:ive fulness:ful ousness:ous aliti:al iviti:ive biliti:ble logi:log",
    ),
    (0, "icate:ic ative: alize:al iciti:ic ical:ic ful: ness:"),
    (1, "al: ance: ence: er: ic: able: ible: ant: ement: ment: ent: sion:s tion:t ou: ism: ate: iti: ous: ive: ize:"),
)
"""For each step, the syllables that must be exceeded, and the endings with what replaces them. The first decides."""
_ENDINGS = [(syllables, [pair.split(":") for pair in pairs.split()]) for syllables, pairs in _STEPS]
_ACCENT = re.compile("(?<=[a-z])[\u0300-\u036f]+")


@lru_cache(maxsize=65536)
def stem(word: str) -> str:
    """Of a word in lower case. Latin letters lose their accents."""
    if not word.isascii():
        word = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFD", word)))
    word = _IRREGULAR.get(word, word)
    if len(word) < 3 or not (word.isascii() and word.isalpha()):
        return word
    word = _uninflected(word)
    for syllables, endings in _ENDINGS:
        for ending, replacement in endings:
            if word.endswith(ending):
                base = word.removesuffix(ending)
                if _syllables(base + replacement if syllables else base) > syllables:
                    word = base + replacement
                break
    if word.endswith("e") and _syllables(word[:-1]) > _ends_short(word[:-1]):
        word = word[:-1]
    return word[:-1] if word.endswith("ll") and _syllables(word) > 1 else word


def _uninflected(word: str) -> str:
    if word.endswith(("sses", "ies")):
        word = word[:-2]
    elif word.endswith("s") and not word.endswith("ss"):
        word = word[:-1]
    if word.endswith("eed"):
        return word[:-1] if _syllables(word[:-3]) else word
    base = word.removesuffix("ed" if word.endswith("ed") else "ing")
    if base != word and "v" in _shape(base):
        word = base
        if word.endswith(("at", "bl", "iz")) or (_syllables(word) == 1 and _ends_short(word)):
            word += "e"
        elif len(word) > 3 and word[-1] == word[-2] and word[-1] not in "aeioulsz":
            word = word[:-1]
    return word[:-1] + "i" if word.endswith("y") and "v" in _shape(word[:-1]) else word


def _shape(word: str) -> str:
    shape = ""
    for letter in word:
        shape += "v" if letter in "aeiou" or (letter == "y" and shape.endswith("c")) else "c"
    return shape


def _syllables(word: str) -> int:
    return _shape(word).count("vc")


def _ends_short(word: str) -> bool:
    return _shape(word).endswith("cvc") and word[-1] not in "wxy"


# Text as the words that are indexed and searched for.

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
