"""Writes the fields of a notebook entry, and reads them however a person or an agent has laid them out.

No text is lost: what belongs to no field is kept as a note.
"""

import re
import textwrap
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any, NamedTuple

from acc_guard import _dates
from acc_guard._records.pattern import Problem, Severity, padded_whys, trimmed_whys
from acc_guard._workspace.markdown import (
    escape,
    escape_first,
    fenced_lines,
    open_fence,
    reference,
    tidied,
    unescape,
    whole_fields,
)

# What people call the fields, and how they spell the short ones.

_SEVERITY_SIGNS = {Severity.CRITICAL: "🔴 High", Severity.WARNING: "🟡 Medium", Severity.NORMAL: "🟢 Low"}
_STATUS_SIGNS = {"fixed": "✅ Fixed", "pending": "⚠️ Pending", "open": "❌ Not fixed"}

_LABELS = {
    "date": "date|when|date (found|logged|noted)|(发现|发生|记录)?(日期|时间)",
    "severity": "severity( level)?|priority|严重(程度|性|级别|等级|度)|优先级|级别|等级",
    "symptoms": "symptoms?|what happened|(problem )?description|problem"
    "|(问题|错误|故障)?(现象|症状|表现|描述)(描述)?|问题",
    "whys": "(root cause )?(5|five) ?whys?( analysis| chain)?|whys|why chain|(5|五) ?(whys?|个为什么|问) ?(分析)?法?",
    "cause": "(root )?causes?( analysis)?|why|rca|(根本原因|根因|原因)(分析)?",
    "fix": "fix(es)?( applied)?|solutions?|resolution|remedy|(修复|解决)(方案|方法|办法|措施)?",
    "prevention": "preventions?( rules?| measures?)?|preventive (measures?|actions?)|how to (prevent|avoid)"
    "|(预防|防范|防止)(措施|规则|机制|方法|再犯|复发)?",
    "status": "(current )?status|state|(当前|修复|处理)?状态",
}
_FIELD = re.compile("|".join(f"(?P<{name}>{words})" for name, words in _LABELS.items()))
_ASIDE = re.compile(r"[(（][^()（）]*[)）]")
_WORD = re.compile(r"[^\W_]+")

# Words outrank signs, and a denial outranks the word that it denies.
_SEVERITIES = (
    ("critical", r"\b(?:high|critical|severe|urgent|major|blocker|p0|p1)\b|高|(?<!不)严重|紧急"),
    ("warning", r"\b(?:medium|moderate|warning|p2)\b|中等?|一般"),
    ("normal", r"\b(?:low|minor|normal|trivial|p3|p4)\b|低|轻微"),
    ("critical", "🔴"),
    ("warning", "[🟡🟠]"),
    ("normal", "🟢"),
)
_STATUSES = (
    (
        "open",
        r"\b(?:(?:not (?:yet )?|un)(?:fixed|resolved|solved|done)|(?:re)?open(?:ed)?)\b|[未没](?:修复|解决|完成|处理)",
    ),
    (
        "pending",
        r"\b(?:pending|in[-_ ]progress|investigating|monitoring|(?:partly|partially|being|to be) (?:fixed|resolved))\b"
        r"|待(?:验证|修复|解决|处理|观察|定)|(?:进行|处理|修复|观察)中|部分(?:修复|解决)",
    ),
    ("fixed", r"\b(?:fixed|resolved|solved|done|closed)\b|已(?:修复|解决|完成|关闭)"),
    ("open", "❌"),
    ("pending", "[⚠⏳🔄]"),
    ("fixed", "[✅✔]"),
)
_DENIED = re.compile(r"(?:\bnot|\bnever|n['’]t)\b[\w ]{0,12}\Z", re.IGNORECASE)
_PLACEHOLDER = re.compile(
    r"[\W_]*(?:open|unknown|tbd|todo|n/a|none(?: yet)?|未知|待定|待补充|暂无|无)[\W_]*|[-?？.…—]+", re.I
)


def field_of(label: str) -> str | None:
    """Return the field that a label names, whatever its emoji, case, remarks or second language after a slash."""
    for part in _ASIDE.sub(" ", label).casefold().split("/"):
        if match := _FIELD.fullmatch(" ".join(_WORD.findall(part))):
            return match.lastgroup
    return None


def is_placeholder(text: str) -> bool:
    """Return whether the text only holds the place of an answer, as "TBD" does."""
    return len(text) < 30 and bool(_PLACEHOLDER.fullmatch(text))


def short_value(field: str, text: str) -> tuple[datetime | str | None, bool]:
    """Return the date, severity or status that the text gives, or None, and whether it says nothing more."""
    if field == "date":
        if not ((date := _dates.find(text)) and date.at):
            return None, not text
        return date.at, not date.doubt and not _WORD.search(text[: date.start] + text[date.end :])
    rows = _SEVERITIES if field == "severity" else _STATUSES
    for group in (rows[:3], rows[3:]):
        found = [(match, value) for value, words in group if (match := re.search(words, text, re.IGNORECASE))]
        found = [(match, value) for match, value in found if not _DENIED.search(text[: match.start()])]
        if found:
            match, value = min(found, key=lambda each: each[0].start())
            return value, not _WORD.search(text[: match.start()] + text[match.end() :])
    return None, not text


# A section's lines as its items: bullets with what hangs under them, paragraphs and code fences.

_BULLET = re.compile(r"(?:[-+*•]|(?P<number>\d{1,3})[.)])(?:[ \t]+|\Z)|(?P<chinese>\d{1,3})、 ?")
_RULE = re.compile(r"([-*_])(?: ?\1){2,}")


class Line(NamedTuple):
    text: str
    is_code: bool = False


@dataclass
class _Item:
    number: int | None
    lines: list[Line]
    indent: int = 0

    @property
    def text(self) -> str:
        return "\n".join(line.text if line.is_code else unescape(line.text) for line in self.lines)


def lines_of(text: str) -> list[Line]:
    code = fenced_lines(text + "\n")
    return [
        Line(line if index in code else line.rstrip(), index in code) for index, line in enumerate(text.split("\n"))
    ]


def _items_in(lines: Sequence[Line], *, numbered: bool = True) -> list[_Item]:
    """Group lines into items. Unless the list is ``numbered``, a number is part of its item's text."""
    items: list[_Item] = []
    blanks: list[Line] = []
    is_joinable = False
    for line in _dedented(lines):
        if not line.is_code and (not line.text or _RULE.fullmatch(line.text)):
            blanks.append(Line(""))
            continue
        opens_fence = not (items and items[-1].lines[-1].is_code) and line.text.lstrip("-+* ")[:3] in ("```", "~~~")
        bullet = _BULLET.match(line.text) if not line.is_code or opens_fence else None
        if bullet:
            number = bullet["number"] or bullet["chinese"]
            start = 0 if number and not numbered else bullet.end()
            items.append(_Item(int(number) if number else None, [line._replace(text=line.text[start:])], start))
            is_joinable = True
        elif items and (line.text[:1] in " \t" or line.is_code or (is_joinable and not blanks)):
            last = items[-1]
            if line.is_code and line.text[:1] not in " \t":
                last.indent = 0
            cut = min(last.indent, len(line.text) - len(line.text.lstrip(" ")))
            last.lines += [*blanks, line._replace(text=line.text[cut:])]
        else:
            items.append(_Item(None, [line]))
            is_joinable = False
        blanks = []
    return items


def _prose_in(lines: Sequence[Line]) -> str:
    texts = [item.text for item in _items_in(lines, numbered=False)]
    filled = [index for index, text in enumerate(texts) if text]
    return "\n".join(texts[filled[0] : filled[-1] + 1]) if filled else ""


def _dedented(lines: Sequence[Line]) -> Sequence[Line]:
    """Remove the common indentation of all lines but the first, which is the label's own."""
    if not next((line.text for line in lines[1:] if line.text), "").startswith((" ", "\t")):
        return lines
    texts = textwrap.dedent("\n".join(line.text for line in lines[1:])).split("\n")
    return [lines[0], *(line._replace(text=text) for line, text in zip(lines[1:], texts, strict=True))]


# From labels and items to fields.

SHORT = ("date", "severity", "status")
_REASONS = ("cause", "whys")
_NUMBERED_LABEL = re.compile(r"\d\d?[.)] +(?=\W{0,4}([^:：*]{1,40})\**[:：])")
_HEADING_OR_ROW = re.compile(
    r"#{1,6}[ \t]+(?:\d\d?[.)、] ?(?!why))?([^:：]+)[:：]?(.*)|\|([^|]{1,40})\|([^|]*)\|", re.IGNORECASE
)
_NEXT_ON_LINE = re.compile(r"[ \t　|·,;]{1,9}\*\*([^*]{1,40})(?:\*\*[:：]|[:：]\*\*) ?")
_WHY = re.compile(
    r"[*_]{0,2}(?:(?:why|为什么) ?#?(?P<after>\d\d?)|(?P<before>\d\d?)(?:st|nd|rd|th) why)(?![^\W_]|-)[*_]{0,2}[?？]?"
    r"(?: ?[:：.)→—–-])?(?:\*\*(?= |\Z))?[ \t]*|(?:\*\*)?(?:why|为什么)[?？:：]+(?:\*\*)?[ \t]*(?:(?:→|->) *)?",
    re.IGNORECASE,
)


def fields_in(body: str, *, ours: bool = False) -> dict[str, Any]:
    """Return the fields that the body states, and under ``notes`` all text that belongs to none."""
    values: dict[str, Any] = {}
    notes: list[tuple[str, str]] = []
    reasons: dict[str, list[_Item]] = {"cause": [], "whys": []}
    for name, label, lines, _ in _parts(body, SHORT):
        if name in SHORT:
            notes += _take_short(name, _prose_in(lines), values, ours)
        elif name in reasons:
            values["whys"] = ()
            reasons[name] += _items_in(lines)
        elif name == "symptoms":
            values[name] = (*values.get(name, ()), *filter(None, (item.text for item in _items_in(lines))))
        elif name:
            written = [line.text for item in _items_in(lines) for line in item.lines]
            is_open = len(written) == 1 and is_placeholder(written[0])
            values[name] = "\n".join(filter(None, (values.get(name), "" if is_open else _prose_in(lines))))
        elif (text := _prose_in(lines)) or label:
            notes.append((unescape(label) or "Notes", text))
    if "whys" in values:
        values["whys"], conclusion = _chain(reasons["cause"], reasons["whys"])
        notes += [("Conclusion", conclusion)] * bool(conclusion)
    values["notes"] = {}
    for label, text in notes:
        values["notes"][label] = "\n".join(filter(None, (values["notes"].get(label), text)))
    return values


def sections_in(body: str) -> list[tuple[str, str]]:
    """Cut the body before each label, and name each part's field."""
    starts = [(start, "whys" if name == "cause" else name) for name, _, _, start in _parts(body, ())]
    raw = body.split("\n")
    spans = pairwise([*starts, (len(raw), "")])
    return [(name, "\n".join(raw[start:end])) for (start, name), (end, _) in spans if start < end]


def _parts(body: str, short: Container[str]) -> Iterator[tuple[str, str, list[Line], int]]:
    """Yield each section's field, its label, its lines from after the label on, and where it starts."""
    lines = [line if line.is_code else Line(_with_bold_label(line.text)) for line in lines_of(body)]
    bold = {field_of(line.text.split("**")[1]) for line in lines if not line.is_code and line.text.startswith("**")}

    def ends_list(name: str, value: str) -> bool:
        """A bullet such as "Status: 500" under the symptoms is a symptom."""
        is_due = name not in ("", "why", *_REASONS, *bold) or (name in _REASONS and bold.isdisjoint(_REASONS))
        return is_due and (name not in SHORT or short_value(name, value)[0] is not None)

    for start, (name, label, text) in whole_fields("\n".join(line.text for line in lines), _role, short, ends_list):
        own = [lines[index]._replace(text=line) for index, line in enumerate(text.split("\n"), start)]
        if name == "why":
            yield "whys", label, [Line(f"- {label}: {own[0].text}"), *own[1:]], start
        else:
            yield name, label, own if label else [Line(""), *own], start


def _with_bold_label(line: str) -> str:
    """Return a subheading, a numbered label or a table's row of two cells as a labelled line."""
    if (match := _NUMBERED_LABEL.match(line)) and field_of(match[1]) and not _WHY.match(line[match.end() :]):
        return f"- {line[match.end() :]}"
    if not (match := _HEADING_OR_ROW.fullmatch(line)):
        return line
    label, value = (part.strip() for part in match.groups() if part is not None)
    label = label.replace("*", "").strip()
    return f"**{label}**: {value.removeprefix('**').strip()}" if field_of(label) or match[1] else line


def _role(label: str) -> str:
    return field_of(label) or ("why" if _WHY.fullmatch(label) else "")


def _take_short(name: str, text: str, values: dict[str, Any], ours: bool) -> Iterator[tuple[str, str]]:
    """Put a date, severity or status into ``values``, and yield a note if its line says more."""
    if "`" not in text and (more := _NEXT_ON_LINE.search(text)):
        text, rest = text[: more.start()], text[more.end() :]
        if (following := field_of(more[1])) in SHORT:
            yield from _take_short(following, rest, values, ours)
        else:
            yield more[1], rest
    value, is_all = short_value(name, text)
    if ours and name == "status" and len(text) > 1 and text[0] == text[-1] == "`":
        value, is_all = text[1:-1], True
    if value is not None:
        value = Severity(str(value)) if name == "severity" else value
        is_all &= values.setdefault(name, value) == value
    if not is_all:
        yield f"{name.capitalize()} as written", text


def _chain(causes: list[_Item], whys: list[_Item]) -> tuple[tuple[str, ...], str]:
    """Return the whys, each in the place that it names, and a root cause that is stated beside them."""
    if not whys and any(_WHY.match(item.lines[0].text) for item in causes):
        whys = [item for item in causes if item.number or _WHY.match(item.lines[0].text)]
        causes = [item for item in causes if not (item.number or _WHY.match(item.lines[0].text))]
    found: list[str] = []
    for item in whys or causes:
        first, *rest = item.lines
        named = _WHY.match(first.text)
        text = first.text[named.end() :] if named else first.text
        place = int((named and (named["after"] or named["before"])) or item.number or 0)
        answer = _Item(None, [first._replace(text=text), *rest] if text and not is_placeholder(text) else rest).text
        if 0 < place <= len(found) and not found[place - 1]:
            found[place - 1] = answer
        else:
            found += [*[""] * (place - len(found) - 1 if place <= 20 else 0), answer]
    return trimmed_whys(found), "\n".join(filter(None, (item.text for item in causes))) if whys else ""


# Writing a field in the template's shape.

# Our own marks, and a fence that would bring a quotation with it.
_NEVER_RAW = re.compile(r"acc-guard:|\[\s*(?:/\s*)?acc-guard|>[-+*\d.) \t]*(?:```|~~~)", re.IGNORECASE)


def render_field(problem: Problem, name: str) -> str:
    match name:
        case "date":
            return f"**Date**: {problem.date.astimezone(UTC).date()}"
        case "severity":
            return f"**Severity**: {_SEVERITY_SIGNS[problem.severity]}"
        case "status":
            return "**Status**: " + (_STATUS_SIGNS.get(problem.status) or f"`{escape(problem.status)}`")
        case "symptoms":
            return _section("Symptoms", name, tuple(filter(None, problem.symptoms)))
        case "whys":
            return _section("Root Cause", name, trimmed_whys(problem.whys))
    return _section(name.capitalize(), name, getattr(problem, name))


def render_note(label: str, text: object) -> str:
    return _section(_label(label), label, str(text), is_note=True)


def _label(label: str) -> str:
    """Return a label that reads back as a note's, whatever it says."""
    redacted = re.sub(r"[*:：]", lambda match: reference(match[0]), escape(label))
    if field_of(redacted) or re.match(r"(?i)[\W\d]*(?:\w\w )?(?:why|为什么)", redacted):
        return "".join(map(reference, label))
    return redacted


def _section(label: str, name: str, value: str | tuple[str, ...], *, is_note: bool = False) -> str:
    """Write a field in several lines if that reads back as it was, and otherwise with its line ends escaped."""
    if isinstance(value, str):
        leads, texts = [""], [value] if value else []
    else:
        texts = padded_whys(value) if name == "whys" else list(value)
        leads = [f"Why {place}: " if name == "whys" else "" for place in range(1, len(texts) + 1)]
    pairs = list(zip(leads, texts, strict=False))
    if any("\n" in text for text in texts):
        lines = [line for lead, text in pairs for line in _laid_out(lead, text, as_steps=isinstance(value, str))]
        section = "\n".join([f"**{label}**:", *lines])
        expected: object = {"notes": {name: value}} if is_note else {name: value, "notes": {}}
        if fields_in(section + "\n\n") == expected and open_fence(section) is None and _is_escaped(section):
            return section
    return "\n".join([f"**{label}**:", *(f"- {lead}{_line(text)}" for lead, text in pairs)])


def _line(text: str) -> str:
    return (escape_first(escape(text)) if is_placeholder(text) else escape(text)) or "(open)"


def _laid_out(lead: str, text: str, *, as_steps: bool) -> Iterable[str]:
    """Yield a text as the lines of a list item. A closed code fence and a list's indentation stay as they are."""
    is_plain = open_fence(text) is not None or _NEVER_RAW.search(text) or tidied(text) != text
    lines = [Line(line) for line in text.split("\n")] if is_plain else lines_of(text)
    for index, line in enumerate(lines):
        body = line.text.lstrip(" ")
        shown = line.text if line.is_code else line.text.removesuffix(body) + escape(body)
        if not index:
            yield f"- {lead}{shown if line.is_code else _line(line.text)}"
        elif as_steps and not line.is_code and body == line.text:
            yield f"- {shown}".rstrip()
        else:
            yield f"  {shown}" if shown else ""


def _is_escaped(section: str) -> bool:
    """Return whether all but code is escaped. Indenting can change what is code."""
    prose = (line.text.lstrip(" ").replace("&", "x") for line in lines_of(section)[1:] if not line.is_code)
    return all(text in ("-", escape(text)) for text in prose)
