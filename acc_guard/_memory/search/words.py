"""What an item is found by, and what a query asks for."""

import re
from datetime import UTC, datetime

from acc_guard._index.stems import stem
from acc_guard._index.terms import STOP_WORDS, UNSPACED, terms

# No text gives a word that mixes Chinese with ASCII, so these match only what they are meant to.
ARCHIVED = "藏0"
_DATE = "日{}"
LABEL = "签{}"

MAX_QUERY = 4000
_MAX_TERMS = 32
_MORE_STOP_WORDS = """
    about after again all also am any because before being both can could d doing done during each ever he her here
    hers herself him himself his how just kind kinds ll m many might more most much must no nor not other out own re
    same shall she should some such those through too type types ve very where who whom whose why would yours
"""
_STOP_WORDS = STOP_WORDS | frozenset(_MORE_STOP_WORDS.split())
_CHINESE_STOP_WORDS = re.compile("为什么|什么|怎么样?|如何|哪[里个些]?|我们|是否|[的了吗呢吧啊是在和我你]")
_CHARACTER = re.compile(f"[{UNSPACED}]")
_LABEL = re.compile(r"\W{0,3}((?:\w{1,30} ){0,2}\w{1,30})\W{0,2}(?:: |\uff1a)")
_LANGUAGE = re.compile(r"(?ai)\b([cf])(#|\+\+)")
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_DAY = r"(?<!\d)(\d\d?)(?:st|nd|rd|th)?\b"
# "May" is a month beside a number or after a preposition.
_MONTH = (
    "|".join(name for name in _MONTHS if name != "may") + r"|may(?=,? \d)|(?:(?<=\d )|(?<=\b(?:in|of) )|(?<=th ))may"
)
_MODAL = re.compile(r"\bmay(?= [a-z])")
_NAMED_DATE = re.compile(rf"(?:{_DAY} (?:of )?)?\b({_MONTH})\b(?: {_DAY})?")
_NUMBERED_DATE = re.compile(r"(?<!\d)(?:\d{4}[-/](\d\d?)(?:[-/](\d\d?))?(?!\d)|(\d\d?)月(?:(\d\d?)[日号])?)")
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")


def of_item(text: str, tags: tuple[str, ...], at: datetime) -> list[str]:
    """Its tags, and a label that opens it ("Ann: ...", "Deploys: ..."), also say whose or what it is."""
    whole = _spelt("\n".join([text, *tags]))
    label = match[1] if (match := _LABEL.match(text)) else ""
    day = at.astimezone(UTC)
    return [
        *map(stem, terms(whole)),
        *([] if whole.isascii() else _CHARACTER.findall(whole)),
        *(LABEL.format(stem(word)) for word in terms(" ".join([label, *tags]))),
        *map(_DATE.format, (day.year, f"m{day.month}", f"m{day.month}d{day.day}")),
    ]


def of_query(query: str) -> list[str]:
    """Stop words count only in a query that has nothing else."""
    found = terms(_spelt(query))
    if not query.isascii():
        # What stands alone between Chinese stop words is a word of one character.
        found += terms(_CHINESE_STOP_WORDS.sub(" ", query))
    telling = [word for word in found if word not in _STOP_WORDS and not _CHINESE_STOP_WORDS.fullmatch(word)]
    return list(dict.fromkeys([*_dates(query)[:6], *map(stem, telling or found)]))[: 4 * _MAX_TERMS]


def rarest(weights: dict[str, float]) -> dict[str, float]:
    return dict(list(weights.items())[:_MAX_TERMS])


def is_date(word: str) -> bool:
    return word[0] == _DATE[0] and len(word) > 1 and word[1:].isascii()


def _spelt(text: str) -> str:
    """C# and C++ are not C."""
    if "#" not in text and "++" not in text:
        return text
    return _LANGUAGE.sub(lambda match: match[1] + ("sharp" if match[2] == "#" else "pp"), text)


def _dates(query: str) -> list[str]:
    query = _MODAL.sub("", query).lower()
    days = [(_MONTHS.index(month) + 1, before or after) for before, month, after in _NAMED_DATE.findall(query)]
    days += [(int(a or c), b or d) for a, b, c, d in _NUMBERED_DATE.findall(query)]
    found = _YEAR.findall(query)
    for month, day in days:
        found += [f"m{month}", f"m{month}d{int(day)}"] if day else [f"m{month}"]
    return list(map(_DATE.format, found))
