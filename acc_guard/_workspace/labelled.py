"""Labelled values in Markdown, as agents write them: ``**Fix**: ...``, ``**Fix:** ...`` or ``- Fix: ...``."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from acc_guard._records.pattern import signature_of_name
from acc_guard._workspace.outline import fenced_lines

_LABEL = re.compile(
    r" ?(?P<bullet>[-*+][ \t]+)?(?:[^\w\s*`#|>\[(\"'-]{1,3} ?)?"
    r"(?:(?:\*\*|__)(?P<bold>[^*\n]{1,120}?)(?:(?:\*\*|__) ?[:：]|[:：] ?(?:\*\*|__)|(?P<alone>\*\*$))"
    r"|(?P<plain>[^\W\d][\w /()'’#-]{0,40})(?::(?=\s|$|[^\x00-\x7f])|：))[ \t]*"
)
_RULE = re.compile(r" {0,3}(?:-{3,}|\*{3,}|_{3,})")
_COMMENT = re.compile(r" {0,3}<!--")
_REMARK = re.compile(r"[(（][^()（）]*[)）]")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_FENCE = re.compile(r"\s*(`+|~{3,})[\w+-]*")


class Field(NamedTuple):
    role: str
    """Empty for a label that the reader does not know."""
    label: str
    """Empty for text that has none."""
    text: str


class Vocabulary:
    def __init__(self, labels: Mapping[str, str]) -> None:
        """``labels`` gives each role's labels, with commas between them."""
        self._roles = {signature_of_name(one): role for role, many in labels.items() for one in many.split(",")}
        self.role = lru_cache(maxsize=1024)(self._role)

    def _role(self, label: str) -> str:
        """Whatever its case, emoji, number and remarks: "2. Fix (tried twice) ✅ APPLIED" is "Fix"."""
        bare = _REMARK.sub("", label[:200]).lstrip("0123456789.、 ")
        names = (signature_of_name(part) for part in (bare, *re.split(r"[^\w\s'’-]| - | and ", bare)))
        whole, first = next(names), next(filter(None, names), "")
        return self._roles.get(whole) or self._roles.get(first, "")


def plain(text: str) -> str:
    """Without what a paste from a terminal or a web page leaves in a line, where it hides a heading or a label."""
    return unicodedata.normalize("NFC", _COLOUR.sub("", text)).replace("\xa0", " ")


def fields(body: str, role_of: Callable[[str], str], *, one_line: Iterable[str] = ()) -> list[Field]:
    """A value runs to the next label, but for the roles in ``one_line``. ``body`` is :func:`tidy` already."""
    found: list[tuple[str, str, list[str]]] = [("", "", [])]
    fenced, in_list, short = fenced_lines(body), True, set(one_line)
    for number, line in enumerate(body.split("\n")):
        match = None if number in fenced else _LABEL.match(line)
        label = (match["bold"] or match["plain"]).strip() if match else ""
        role = role_of(label) if label else ""
        if match and _starts_field(match, role, in_list or found[-1][0] in short):
            found.append((role, label, [line[match.end() :]]))
            in_list = bool(match["bullet"])
        elif found[-1][0] in short and line.strip() and any(found[-1][2]):
            found.append(("", "", [line]))
        else:
            found[-1][2].append(line)
    made = (Field(role, label, "\n".join(lines).strip()) for role, label, lines in found)
    return [field for field in made if field.label or field.text]


def _starts_field(match: re.Match[str], role: str, in_list: bool) -> bool:
    if match["bullet"] and not in_list:
        return False  # A list under a label is that label's value.
    if match["alone"]:
        return bool(role)
    return bool(role or match["bold"] or (match["bullet"] and len(match["plain"].split()) <= 3))


def tidy(body: str) -> str:
    """Without trailing blanks, and outside fences without comments and horizontal rules."""
    kept, fenced, in_comment = [], fenced_lines(body), False
    for number, line in enumerate(body.split("\n")):
        if in_comment or (number not in fenced and _COMMENT.match(line)):
            _, end, line = line.partition("-->")
            in_comment = not end
        kept.append("" if number not in fenced and _RULE.fullmatch(line.rstrip()) else line.rstrip())
    return "\n".join(kept).strip("\n")


def unfenced(text: str) -> str:
    """The text without the marks of a fence that it starts with, or of a code span that is all of it."""
    first, *rest = text.split("\n")
    if rest and (fence := _FENCE.fullmatch(first)):
        end = next((number for number, line in enumerate(rest) if line.strip() == fence[1]), len(rest))
        return "\n".join(rest[:end] + rest[end + 1 :]).strip("\n")
    return text[1:-1] if text.count("`") == 2 and text[0] == text[-1] == "`" else text


def by_label(found: Iterable[Field]) -> dict[str, str]:
    """For keeping what has no place of its own. A label that repeats keeps each value."""
    texts: dict[str, list[str]] = {}
    for field in found:
        if field.text:
            texts.setdefault(field.label or "Text", []).append(field.text)
    return {label: "\n".join(each) for label, each in texts.items()}
