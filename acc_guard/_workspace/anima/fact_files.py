"""A fact's file, in either of Anima's formats: with front matter, or with the write tool's Chinese headings."""

import json
import re
import sys
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from acc_guard._failures.redact import printable, redact
from acc_guard._workspace.times import time_in

_FRONT_MATTER = re.compile(r"---[ \t]*\n(?P<fields>(?:.*\n)*?)---[ \t]*(?:\n|\Z)")
_FIELD = re.compile(r"^(\w+)[ \t]*:(.*(?:\n[ \t]*- .*)*)", re.MULTILINE)
_TOOL_TITLE = re.compile(r"# \w+ Fact[ \t]*\n")
_TOOL_FIELD = re.compile(r"^(?:- |\*\*)(日期|创建时间|质量等级)[:：](?:\*\*)?(.*)", re.MULTILINE)
_STAMP = re.compile(r"(?<!\d)(\d{4})(\d\d)(\d\d)_?(\d\d)(\d\d)(\d\d)")


class Stated(NamedTuple):
    text: str
    """Without its secrets."""
    at: datetime | None
    grade: str
    """Empty for Anima's ``pending``."""
    tags: tuple[str, ...]
    sources: tuple[str, ...]
    """By Anima's ids."""


def parse(text: str, name: str) -> Stated:
    """Raises ValueError with the reason why there is no fact in it."""
    if "\0" in text:
        raise ValueError("holds NUL bytes, so it is damaged")
    text, fields = text.lstrip(), {}
    if front := _FRONT_MATTER.match(text):
        if fields := {key.lower(): value.strip() for key, value in _FIELD.findall(front["fields"])}:
            text = text[front.end() :]
    elif re.match(r"---[ \t]*\n\w+:", text):
        raise ValueError("its front matter does not end, so the file seems to be cut off")
    elif _TOOL_TITLE.match(text) and "\n## 内容" in text:
        text, fields = _from_write_tool(text)
    if not (body := safe(text)):
        raise ValueError("holds no text")
    grade = fields.get("quality", "").strip("\"' ").upper()
    return Stated(
        text=body,
        at=time_in(fields.get("created_at")) or time_in_id(name),
        grade=grade if grade in ("S", "A", "B", "C") else "",
        tags=tuple(printable(redact(tag)) for tag in _listed(fields.get("tags", ""))),
        sources=_listed(fields.get("source_facts", "")),
    )


def safe(text: str) -> str:
    return redact(text, limit=sys.maxsize).strip()


def time_in_id(id_: str) -> datetime | None:
    return time_in("{}-{}-{}T{}:{}:{}".format(*match.groups())) if (match := _STAMP.search(id_)) else None


def _from_write_tool(text: str) -> tuple[str, dict[str, str]]:
    """The last headings are the tool's, since the content may have the same."""
    head, _, rest = text.partition("\n## 内容")
    rest, metadata = _before_last(rest, "元数据")
    body, tags = _before_last(rest, "标签")
    said = dict(_TOOL_FIELD.findall(f"{head}\n{metadata}"))
    at = said.get("创建时间") or said.get("日期", "")
    return body, {"created_at": at, "quality": said.get("质量等级", ""), "tags": "" if tags == "无" else tags}


def _before_last(text: str, heading: str) -> tuple[str, str]:
    before, found, after = text.rpartition(f"\n## {heading}")
    return (before.rstrip().removesuffix("\n---"), after.strip()) if found else (text, "")


def _listed(value: str) -> tuple[str, ...]:
    """JSON, or the same without quotes, or one to a line."""
    with suppress(ValueError, RecursionError):
        if isinstance(items := json.loads(value), list | None):
            words = (str(item).strip() for item in items or () if isinstance(item, str | int | float))
            return tuple(dict.fromkeys(filter(None, words)))
    words = (part.strip().removeprefix("- ").strip("\"'` #") for part in re.split("[,，、\n]", value.strip("[]")))
    return tuple(dict.fromkeys(filter(None, words)))
