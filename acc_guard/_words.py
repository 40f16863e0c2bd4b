"""Splits text into the words that are indexed, searched for and compared, and reduces them to their stems.

Search indexes store these words, so a change here must raise ``FORMAT`` in ``_store/index.py``.
"""

import re
import unicodedata
from functools import lru_cache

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
    write:wrote,written add:added,adding
"""
_IRREGULAR = {form: row.split(":")[0] for row in _FORMS.split() for form in row.split(":")[1].split(",")}
_ACCENT = re.compile("(?<=[a-z])[\u0300-\u036f]+")
UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003134f"
_WORD = rf"([{UNSPACED}]+)|[^\W_{UNSPACED}]+"  # It is slow to compile, and most texts never need it.
_NO_JOINERS = dict.fromkeys((0x200C, 0x200D))
_ASCII_WORD = re.compile("[a-z0-9]+")
_MAX_WORD = 64
_STOP_WORDS = """
    a an and are as at be been but by did do does for from had has have i if in into is it its me my of on or our
    s so t than that the their them then there these they this to us was we were what when which while will
    with you your
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())


def terms(text: str) -> list[str]:
    """Return the words in lower case. Chinese, Japanese and Korean mark no words, so they become overlapping pairs."""
    if text.isascii():
        return [word[:_MAX_WORD] for word in _ASCII_WORD.findall(text.lower())]
    found: list[str] = []
    for match in re.finditer(_WORD, unicodedata.normalize("NFKC", text).casefold().translate(_NO_JOINERS)):
        if run := match[1]:
            found += [run[index : index + 2] for index in range(len(run) - 1)] or [run]
        else:
            found.append(match[0][:_MAX_WORD])
    return found


@lru_cache(maxsize=65536)
def stem(word: str) -> str:
    """Return the stem of a word in lower case, by Porter's algorithm. Latin letters lose their accents.

    FTS5 has the same algorithm, but does not reveal its stems.
    """
    if not word.isascii():
        word = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFD", word)))
    word = _IRREGULAR.get(word, word)
    if len(word) < 3 or not (word.isascii() and word.isalpha()):
        return word
    from snowballstemmer.porter_stemmer import PorterStemmer

    # A stemmer holds the word that it works on, so threads cannot share one.
    return str(PorterStemmer().stemWord(word))


def is_irregular(word: str) -> bool:
    """Return whether a word in lower case is an irregular form, such as "sent"."""
    return word in _IRREGULAR
