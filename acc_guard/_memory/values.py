"""Reads the values in a text by their kind, and whether it tells of a change. Conflicts and the search both go by it.

Search indexes store what is read here, so a change must raise ``FORMAT`` in ``_store/index.py``.
"""

import re

from acc_guard._words import stem, terms

_WORDS = "one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_N = r"\d+(?:[.,]\d+)*"
_SPELT = f"(?:{'|'.join(_WORDS)})"
_MONTH = "(?:January|February|March|April|May|June|July|August|September|October|November|December)"
_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "second": 1, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_SECONDS |= {"day": 86400, "week": 7 * 86400, "fortnight": 14 * 86400, "month": 30 * 86400, "year": 360 * 86400}
_UNIT = f"(?:{'|'.join(_SECONDS)})"
VALUE = re.compile(
    rf"""(?<![\w.#-])(?:
    (?P<address>https?://\S*[\w/]|[\w.+-]+@[\w.-]*\w|~?/[\w.-]+/[\w./-]*\w|\#[a-z][\w-]+|\d+(?:\.\d+){{3}})
    |(?P<money>[$£¥€₹]\ ?{_N}k?|{_N}\ ?(?:[$£¥€₹元円]|USD|EUR|GBP|CHF|dollars|euros|pounds)|(?:USD|EUR|GBP|CHF)\ {_N})
    |(?P<share>{_N}\ ?(?:%|percent))
    |(?P<clock>\d\d?(?::\d\d)?\ ?(?i:[ap]m)|\d\d?:\d\d|noon|midnight|(?:{_SPELT}|\d\d?)(?=\ o['’]clock)
        |(?:(?<=\bat\ )|(?<=\btill\ )|(?<=\buntil\ )){_SPELT}(?=[.,;]|$|\ (?:on|in|now|every|sharp)\b))
    |(?P<date>\d{{4}}-\d\d-\d\d|{_MONTH}\ \d\d?(?:st|nd|rd|th)?|\d\d?(?:st|nd|rd|th)?\ {_MONTH}|\d\d?(?:st|nd|rd|th))
    |(?P<weekday>(?i:(?:mon|tues|wednes|thurs|fri|satur|sun)day)|(?:周|星期)[一二三四五六日天])s?
    |(?P<period>(?:{_N}|{_SPELT}(?=[ -]))[ -]?(?:working\ |business\ )?{_UNIT}s?
        |an?\ (?:(?:full|whole)\ {_UNIT}|{_UNIT}(?=['’]s))|(?:(?<=\bfor\ )|(?<=\bto\ )|(?<=\bwithin\ ))an?\ {_UNIT})
    |(?P<size>{_N}\ ?[KMGT]i?B)
    |(?P<port>(?<=[Pp]ort\ )\d+)
    |(?P<version>v\d+(?:\.\d+)*|\d+(?:\.\d+){{2}})
    |(?P<number>{_N})
    )(?![\w-])""",
    re.VERBOSE | re.ASCII,
)
_CLOCK = re.compile(r"(\d\d?)(?::(\d\d))?(?: ?[ap]m)?")
_PERIOD = re.compile(rf"(\d{{1,9}}(?:\.\d+)?|an?)[ -]?(?:full |whole )?({_UNIT})s?")
_IN_WORDS = re.compile(rf"^(?:{_SPELT}|noon|midnight)\b")

VERBS = frozenset(map(stem, terms("run listen cost sell live come go take use start last happen meet expire buy pay")))
"""These verbs tie any subject to its value, so they say nothing of which subject is meant."""
TAKES_OVER = r"(?:takes?|took|taken|taking) (?:over|charge)"
_ANNOUNCES = (
    r"(?<!for )(?<!right )now|no longer|any ?more|instead|henceforth|effective|going forward|as of|starting"
    r"|beginning (?:this|next|today|tomorrow)"
    rf"|from (?:today|tomorrow|here on|(?:this|next) \w+)|{TAKES_OVER}|replac(?:e[sd]|ing)"
    r"|with (?:immediate )?effect|new (?:\w+ ){1,2}is|(?:tighten|loosen|relax)\w+|put(?=\b[^.;]{1,40} (?:up|down) to\b)"
    r"|(?:is|are|went|gone|rolled) back(?= (?:to|on port)\b)|reverted(?= (?:back )?to\b)"
)
_MOVES = (
    r"(?:chang|mov|rais|increas|reduc|decreas|reschedul|upgrad|downgrad|migrat|renam|revis|updat)e[sd]"
    r"|(?:lower|lift|switch|shift|bump|push|extend|shorten|dropp)ed|cut|rose|risen|fell|(?:went|goes|gone) (?:up|down)"
)
CHANGE = re.compile(rf"(?i)\b(?:{_ANNOUNCES}|(?:{_MOVES})(?=\b[^.;]{{0,60}}\bto\b))\b")
"""Matches the words that bring in a new value."""
_MAY_CHANGE = re.compile(
    rf"(?i)\b(?:{_ANNOUNCES}|{_MOVES}|(?:chang|mov|switch|rais|lower)ing|go (?:up|down)"
    r"|turns out|handed over)\b|\bnew \w+:|现在|改[为成到用]|换[成到]|不再|调整|[涨降]到|起[,，]"
)


def tells_of_change(text: str) -> bool:
    """Return whether a text says that something has changed, though perhaps not into what."""
    return _MAY_CHANGE.search(text) is not None


def plain_value(kind: str, written: str) -> str:
    """Return a form that is equal for the spellings of one value, such as "two weeks" and "14 days"."""
    value = written.casefold()
    if kind in ("clock", "period"):
        value = _IN_WORDS.sub(lambda word: str(_WORDS.index(word[0]) + 1 if word[0] in _WORDS else 12), value)
    # "Three" does not say which half of the day is meant.
    if kind == "clock" and (clock := _CLOCK.fullmatch(value)):
        return f"{int(clock[1]) % 12}:{clock[2] or '00'}"
    if kind == "period" and (period := _PERIOD.fullmatch(value)):
        return f"{(1 if period[1].isalpha() else float(period[1])) * _SECONDS[period[2]]:g}s"
    return re.sub(r"[ ,]|\.00$|s$", "", value)
