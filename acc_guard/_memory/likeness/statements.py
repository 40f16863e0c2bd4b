"""A text, read as the words that carry its meaning, its values, and what it denies."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

from acc_guard._memory.likeness import vocabulary as known

_HAN = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_CURRENCIES = "$¢£¥₩₪₫€₱₴₹₺₽₿"
_CROSSES = "❌❎✗✘🚫⛔👎"
_LETTERS = rf"[^\W{_HAN}]+"
_TOKEN = re.compile(
    rf"[.,;:!?](?=\s|$|[{_HAN}])|[。\n#]|(?<=[{_HAN}])[,;:]|(?<![\w.])-?\d+(?:[.:,/-]\d+)*(?:%|(?=[a-z]{{1,3}}\b))"
    rf"|(?<!\S)(?:--?|[~.]?/|\.)?{_LETTERS}(?:[./:@]+{_LETTERS})*[+#]*|{_LETTERS}(?:[./:@]+{_LETTERS})*|[<>]=?|[!=]="
    rf"|[{_CURRENCIES}](?= ?\d)|(?:(?<=\d)|(?<=\d ))[{_CURRENCIES}]|[{_CROSSES}]"
    rf"|[零一二两三四五六七八九十百千]+(?=[次天秒分点个条台倍份位年月号小])(?<!一(?=个))"
    rf"|(?=[{_HAN}])(?:每(?=周[一二三四五六日])|{'|'.join(known.CHINESE)}|.)"
)
_CONTRACTION = re.compile(r"(?i)\b(?:can|won|shan)['’]t\b|n['’]t\b|\bno longer\b|\bstop(?= \w+ing\b)")
_SWITCH = re.compile(r"(?i)\b(?:turn|switch)(?:ed|s)? (on|off)\b|(?<=\bis )(on|off)(?=\W*$| by| in| for)")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
_NUMBER = re.compile(r"v?-?\d[\d.:,/%t-]*z?|[零一二两三四五六七八九十百千]+")
_DIGITS = dict(zip("零一二两三四五六七八九十", map(str, (0, 1, 2, 2, 3, 4, 5, 6, 7, 8, 9, 10)), strict=True))
_BREAKS = frozenset([*".,;:!?。\n", "but", "because", "但", "而", "因为"])
_IS_VERB = re.compile(r"is|was|has|had|were|\w+ed|[:已的]")
_PAST = re.compile(r"(?i)\b(?:was|were|had|did|ran|took|got|went|sent|paid|met|spent|sold|\w{2,}[^\We]ed)\b|了")
_STANDING = re.compile(
    r"(?i)\b(?:is|are|has|must|should|always|never|now|use|uses|decided|agreed|(?:set|changed|moved|raised|lowered"
    r"|increased|reduced|upgraded|pinned|rescheduled)\b.{0,60}\bto)\b|改|必须|设"
)


@dataclass(frozen=True, slots=True)
class Statement:
    order: tuple[str, ...]
    """Its telling words, as stems. Both of two opposites stand under one name."""
    words: frozenset[str]
    values: tuple[str, ...]
    """Numbers, versions, days and times."""
    labels: tuple[str, ...]
    """The numbers that say which thing is meant, as in "invoice 1041"."""
    names: tuple[str, ...]
    """The words that narrow it: proper names, paths and conditions."""
    denied: tuple[str, ...]
    denials: int
    sides: tuple[tuple[str, int], ...]
    leads: tuple[tuple[str, str], ...]
    """Words, each with the preposition before it."""
    persons: int
    """1 if it speaks of me, 2 of you, 3 of both."""
    is_event: bool
    """It tells of one occasion, and so rules no other out."""


def statement(text: str) -> Statement:
    tokens = _TOKEN.findall(_plain(text))
    order: list[str] = []
    values: list[str] = []
    labels: list[str] = []
    names: list[str] = []
    denied: list[str] = []
    sides: list[tuple[str, int]] = []
    leads: list[tuple[str, str]] = []
    lead, persons = "", 0
    denials, denying, before, after_value = 0, False, ".", False
    for place, token in enumerate(tokens):
        kind, word = ("name", "a") if token == "A" and _is_a_name(before, tokens, place) else _meaning(token)
        if kind == "break":
            denying = False
        elif kind == "negator":
            denials, denying = denials + 1, not denying
        elif kind == "value" or (after_value and (word in known.UNITS or token == "am")):
            is_subject = len(order) == 1 and place <= 2 and order[0] == before and not (values or labels)
            is_label = token[0].isdigit() and _is_label(before, tokens[place + 1 : place + 2], is_subject)
            (labels if is_label else values).append(word)
        elif kind == "light":
            lead, persons = word if word in known.LEADS else lead, persons | known.PERSONS.get(word, 0)
        else:
            if side := known.SIDES.get(word):
                sides.append(side)
                word = side[0]
            order.append(word)
            if lead:
                leads.append((word, lead))
            if denying:
                denied.append(word)
            if kind == "name" or (token[0].isupper() and before not in _BREAKS):
                names.append(word)
        before, after_value, lead = word, kind == "value", lead if kind == "light" else ""
    if not (order or values or labels):
        order = [text.strip()]
    return Statement(
        tuple(order),
        frozenset(order),
        tuple(values),
        tuple(labels),
        tuple(names),
        tuple(denied),
        denials,
        tuple(sides),
        tuple(leads),
        persons,
        is_event=bool(values and _PAST.search(text) and not _STANDING.search(text)),
    )


def _plain(text: str) -> str:
    text = _CONTRACTION.sub(" not ", _THOUSANDS.sub("", unicodedata.normalize("NFKC", text)))
    text = _SWITCH.sub(lambda match: "enable" if (match[1] or match[2]).lower() == "on" else "disable", text)
    return text.replace("`", " ")


@lru_cache(maxsize=65536)
def _meaning(token: str) -> tuple[str, str]:
    """Its kind, and the form in which it is compared."""
    lower = token.casefold()
    if lower in _BREAKS:
        return "break", lower
    if lower in known.NEGATORS:
        return "negator", lower
    if (lower in known.LIGHT or lower == "每") and token != "US":
        return "light", lower
    if token in _CURRENCIES or token in ("Kb", "Mb", "Gb", "Tb"):  # Bits, which are not the bytes of "MB".
        return "value", token
    if _NUMBER.fullmatch(lower):
        return "value", _DIGITS.get(lower, lower.removeprefix("v"))
    word = known.stem(lower)
    if word in known.VALUES:
        return "value", known.VALUES[word]
    word = known.SYNONYMS.get(word, word)
    if not lower.isalnum() and lower != "#":
        return "name", token
    return "name" if word in known.QUALIFIERS or not (lower.isalpha() or lower == "#") else "word", word


def _is_a_name(before: str, tokens: list[str], place: int) -> bool:
    """As in "plan A" and "A depends on B"."""
    return before not in _BREAKS or any(token.endswith("s") for token in tokens[place + 1 : place + 2])


def _is_label(before: str, following: list[str], is_subject: bool) -> bool:
    if before in known.SETTINGS or any(_meaning(token)[1] in known.UNITS or token == "times" for token in following):
        return False
    return before in known.LABELS or (is_subject and any(map(_IS_VERB.fullmatch, following)))
