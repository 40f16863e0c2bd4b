"""Secrets that a Markdown table or heading names: in a column, beside a label, or alone under a title."""

import re
from collections.abc import Iterator

from acc_guard._failures.prose_secrets import is_value
from acc_guard._failures.secret_names import is_secret_name

_MAX_NAME = 60
_CELL = re.compile(r"(?:\\.|[^|\n])++")
_RULE = re.compile(r"[ :|-]++\r?")
_HEADING = re.compile(r" {0,3}#{1,6} (.*)")
_ALONE = re.compile(r"[\s*_`\"']*+(?:- [*_`\"']*+)?(\S++)\s*+")
_REMARK = re.compile(r" ?\([^()]*\)$")
_CHINESE = ("密码", "密碼", "口令", "密钥", "秘钥", "密鑰", "令牌")


def spans(text: str) -> Iterator[tuple[int, int]]:
    """Where the secrets are."""
    if "|" not in text and "# " not in text:
        return
    start, is_titled = 0, False
    columns: list[bool] = []
    above: list[bool] = []
    for line in text.split("\n"):
        end = start + len(line)
        if "|" not in line:
            columns = above = []
            if is_titled:
                yield from _value(text, start, end)
        elif _RULE.fullmatch(line):
            columns = above
        else:
            first = start + len(line) - len(line.lstrip(" \t>"))
            cells = list(_CELL.finditer(text, first, end))
            above = [_is_name(cell[0]) for cell in cells]
            for place, cell in enumerate(cells):
                if any(columns[place : place + 1]) or (place and above[place - 1]):
                    yield from _value(text, *cell.span())
        if line.strip():
            is_titled = bool((heading := _HEADING.match(line)) and _is_name(heading[1]))
        start = end + 1


def _is_name(label: str) -> bool:
    if len(label := label.strip(" \r*_`:\uff1a")) > _MAX_NAME:
        return False
    label = _REMARK.sub("", label)
    return label.endswith(_CHINESE) or is_secret_name(label) or is_secret_name(label.removesuffix("s"))


def _value(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    if (alone := _ALONE.fullmatch(text, start, end)) and is_value(value := alone[1].rstrip("*_`\"'")):
        yield alone.start(1), alone.start(1) + len(value)
