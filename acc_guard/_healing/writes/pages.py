"""Tells whether a look-up has seen only a part of a list, which cannot show that something is missing."""

import re
from collections.abc import Mapping

from acc_guard._failures.untrusted import leaves, text_of
from acc_guard._healing.effects.names import words_of
from acc_guard._healing.parameters import fold

# An argument, an option, a URL's query and SQL all give a name and then its value. Each "~" may join two words.
_GIVEN = r"""(?i)(?<![a-z\d])(?:{})\]?["']?(?: ?[=:]{{1,2}} ?| )["']?{}"""
_WHOLE = r"(\d{1,7})(?:\.0)?(?![\w./:-])"
_PAGE = _GIVEN.format("(?<!per.)page(?:~(?:index|no|num|number))?", _WHOLE)
_OFFSET = _GIVEN.format("from|offset|skip|start(?:~(?:at|index|line))?", _WHOLE)
# After "after" and "before" may come a date, which is no place in the list.
_CURSOR = _GIVEN.format(
    "(?:after|before|since)~id|after|before|cursor|marker|start~key\\w{0,40}"
    "|(?:continuation|next|page|skip|starting)~token",
    r"""(?!\d{4}[-/]\d\d|(?:none|null|false|0)\b)[\w{]""",
)
_LIMIT = _GIVEN.format(
    "count|first|last|limit|(?:max|num)~(?:count|items|records|results|rows)|per~page|(?:page~)?size|take|top(?:~k)?"
    "|[kn](?==)|(?-i:(?<=-)L)",
    _WHOLE,
)
_HEAD = r"\| ?head(?: -(?:n ?)?(\d{1,7})|(?!\S))"
_FILTER = r"\| *(?:[ef]?grep|rg|awk|wc|jq .{0,200}select)\b"
_NONE = r"(?im)\A(?:no|none|nothing|empty)\b|^\(0 rows\)"

_MORE = r"(?:has|is)?(?:more|truncated|next(?:page)?(?:cursor|link|marker|offset|token|ur[il])?)|lastevaluatedkey"
_EARLIER = r"(?:has)?prev(?:ious)?(?:page)?(?:link|ur[il])?"
_TOTAL = r"total(?:count|elements|items|records|results|size)"


def is_partial(arguments: Mapping[str, object], defaults: Mapping[str, object], data: object) -> bool:
    """Return whether the call asked for a later page, or its result ends before the list does."""
    given = leaves({**defaults, **arguments})
    asked = "\n".join(f"{'_'.join(words_of(' '.join(path)))}={text_of(value)[:2000]}" for path, value in given)
    fields, entries = _fields(data), _count(data)
    first_page = 0 if defaults.get("page") == 0 else 1
    if any(int(each[1]) > first_page for each in _find(_PAGE, asked)) or _find(_CURSOR, asked):
        return True
    if any(int(each[1]) for each in _find(_OFFSET, asked)) or _says_so(fields, entries):
        return True
    if fields.get("hasmore", fields.get("hasnextpage")) is False:
        return False
    limits = [(int(each[1] or 10), each.end()) for each in (*_find(_LIMIT, asked), *_find(_HEAD, asked))]
    # A filter after the limit hides how many entries there were.
    return any(0 < limit <= entries or re.search(_FILTER, asked[end:]) for limit, end in limits)


def _find(pattern: str, text: str) -> list[re.Match[str]]:
    return list(re.finditer(pattern.replace("~", r"[_\[-]?"), text))


def _fields(data: object) -> dict[str, object]:
    parts = (data, *data.values()) if isinstance(data, dict) else ()
    items = (item for part in parts if isinstance(part, dict) for item in part.items())
    return {fold(name.rpartition(".")[2]): value for name, value in items}


def _says_so(fields: dict[str, object], entries: int) -> bool:
    """Return whether a result tells of other pages. A bare "total" may be a price."""
    numbers = {name: value for name, value in fields.items() if type(value) is int}
    is_paged = not {"limit", "offset", "page", "perpage", "startat"}.isdisjoint(numbers)
    totals = [n for name, n in numbers.items() if re.fullmatch(_TOTAL, name) or (name == "total" and is_paged)]
    if max(numbers.get(name, 0) for name in ("page", "totalpages")) > 1 or any(n > entries for n in totals):
        return True
    return any(value and re.fullmatch(f"{_MORE}|{_EARLIER}", name) for name, value in fields.items())


def _count(data: object) -> int:
    """Return the number of entries in a result's longest list, or in its text."""
    if isinstance(data, str):
        return len(re.split("\n" if "\n" in data else "[,;]", data)) if data and not re.search(_NONE, data) else 0
    if isinstance(data, dict):
        parts = [value for value in data.values() if isinstance(value, dict | list) or "\n" in str(value)]
        return max(map(_count, parts), default=0)
    return len(data) if isinstance(data, list) else 0
