"""An entry's body as its fields."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from acc_guard._records.problem import chain
from acc_guard._records.severity import Severity
from acc_guard._workspace.notebook_file import words
from acc_guard._workspace.notebook_file.escaping import unescape
from acc_guard._workspace.notebook_file.items import Item, Line, items_in, lines_of, prose_in

SHORT = ("date", "severity", "status")
_LEAD = r"(?P<bullet>[-+*] +|\d\d?[.)] +)?[^\w\s*_|#>&-]{0,3} ?"
_BOLD = re.compile(
    _LEAD + r"(\*\*|__)(?P<label>[^*]+?)(?P<in>[:：]?) ?\2(?: ?[(（][^()（）]{0,40}[)）])? ?(?P<out>[:：]?)"
)
_PLAIN = re.compile(_LEAD + r"(?P<label>[^:：*|]{1,40})[:：]")
_HEADING = re.compile(r"#{1,6}[ \t]+(?:\d\d?[.)、] ?(?!why))?(?P<label>[^:：]+)[:：]?", re.IGNORECASE)
_ROW = re.compile(r"\|(?P<label>[^|]{1,40})\|(?P<value>[^|]*)\|")
_NEXT_ON_LINE = re.compile(r"[ \t　|·,;]{1,9}(?=\*\*[^*]{1,40}(?:\*\*[:：]|[:：]\*\*))")
_WHY = re.compile(
    r"[*_]{0,2}(?:(?:why|为什么) ?#?(?P<after>\d\d?)|(?P<before>\d\d?)(?:st|nd|rd|th) why)(?![^\W_]|-)[*_]{0,2}[?？]?"
    r"(?: ?[:：.)→—–-])?(?:\*\*(?= |\Z))?[ \t]*|(?:\*\*)?(?:why|为什么)[?？:：]+(?:\*\*)?[ \t]*(?:(?:→|->) *)?",
    re.IGNORECASE,
)


@dataclass
class _Part:
    label: str
    name: str | None
    style: str
    lines: list[Line] = field(default_factory=list)


def fields_in(body: str, *, ours: bool = False) -> dict[str, Any]:
    """The fields that it states, and under ``notes`` all text that belongs to none."""
    values: dict[str, Any] = {}
    notes: list[tuple[str, str]] = []
    reasons: dict[str, list[Item]] = {"cause": [], "whys": []}
    for part in _parts(body):
        name = part.name
        if name in SHORT:
            notes += _take_short(name, part, values, ours)
        elif name in reasons:
            values["whys"] = ()
            reasons[name] += items_in(part.lines)
        elif name == "symptoms":
            values[name] = (*values.get(name, ()), *filter(None, (item.text for item in items_in(part.lines))))
        elif name:
            written = [item.lines for item in items_in(part.lines)]
            is_open = len(written) == 1 and len(written[0]) == 1 and words.is_open(written[0][0].text)
            values[name] = "\n".join(filter(None, (values.get(name), "" if is_open else prose_in(part.lines))))
        elif (text := prose_in(part.lines)) or part.style:
            notes.append((unescape(part.label), text))
    if "whys" in values:
        values["whys"], conclusion = _chain(reasons["cause"], reasons["whys"])
        notes += [("Conclusion", conclusion)] * bool(conclusion)
    values["notes"] = {}
    for label, text in notes:
        values["notes"][label] = "\n".join(filter(None, (values["notes"].get(label), text)))
    return values


def sections_in(body: str) -> list[tuple[str | None, str]]:
    """The body, cut before each line that looks like a label, with the label's field. It is a guess, to be checked."""
    found: list[tuple[str | None, list[str]]] = []
    for raw, line in zip(body.split("\n"), lines_of(body), strict=True):
        label = None if line.is_code else _label(line.text)
        if label and (label.name or (label.style in ("bold", "heading") and not _WHY.match(label.label))):
            found.append(("whys" if label.name == "cause" else label.name, [raw]))
        elif found:
            found[-1][1].append(raw)
        else:
            found.append((None, [raw]))
    return [(name, "\n".join(lines)) for name, lines in found]


def _take_short(name: str, part: _Part, values: dict[str, Any], ours: bool) -> Iterator[tuple[str, str]]:
    """Yields the notes that keep whatever else the section says."""
    lines = [line for line in part.lines if line.text or line.is_code]
    first = prose_in(lines[:1])
    value, is_all = words.short_value(name, first)
    if ours and name == "status" and len(first) > 1 and first[0] == first[-1] == "`":
        value, is_all = first[1:-1], True
    if value is not None:
        value = Severity(str(value)) if name == "severity" else value
        is_all &= values.setdefault(name, value) == value
    if not is_all:
        yield f"{name.capitalize()} as written", first
    if rest := prose_in([Line(""), *lines[1:]]):
        yield "Notes", rest


def _chain(causes: list[Item], whys: list[Item]) -> tuple[tuple[str, ...], str]:
    """The whys, each in the place that it names; and a root cause that is stated beside them."""
    if not whys and any(_WHY.match(item.lines[0].text) for item in causes):
        whys = [item for item in causes if item.number or _WHY.match(item.lines[0].text)]
        causes = [item for item in causes if not (item.number or _WHY.match(item.lines[0].text))]
    found: list[str] = []
    for item in whys or causes:
        first, *rest = item.lines
        named = _WHY.match(first.text)
        text = first.text[named.end() :] if named else first.text
        place = int((named and (named["after"] or named["before"])) or item.number or 0)
        answer = Item(None, [first._replace(text=text), *rest] if text and not words.is_open(text) else rest).text
        if 0 < place <= len(found) and not found[place - 1]:
            found[place - 1] = answer
        else:
            found += [*[""] * (place - len(found) - 1 if place <= 20 else 0), answer]
    return chain(found), "\n".join(filter(None, (item.text for item in causes))) if whys else ""


def _parts(body: str) -> list[_Part]:
    lines = [piece for line in lines_of(body) for piece in _split(line)]
    labels = [None if line.is_code else _label(line.text) for line in lines]
    marked = {label.name for label in labels if label and label.style in ("bold", "heading")}
    parts = [_Part("Notes", None, "", [Line("")])]
    for line, label in zip(lines, labels, strict=True):
        current = parts[-1]
        why = None if line.is_code else _WHY.match(line.text.lstrip("#-+ ").removeprefix("* "))
        if why and line.text[0] not in " \t" and (current.name in ("cause", "whys") or (label and not label.name)):
            is_bullet = line.text[:2] in ("- ", "* ", "+ ")
            if current.name in ("cause", "whys") or not is_bullet or current.style in ("", "bold bullet"):
                if current.name not in ("cause", "whys"):
                    parts.append(_Part("", "whys", label.style if label else "plain", [Line("")]))
                parts[-1].lines.append(line if is_bullet else Line("- " + line.text.lstrip("# ")))
                continue
        if label and _starts_section(label, current, marked):
            parts.append(label)
        else:
            current.lines.append(line)
    return parts


def _starts_section(label: _Part, current: _Part, marked: set[str | None]) -> bool:
    """A bullet such as "Status: 500" under the symptoms is a symptom."""
    if label.style in ("bold", "heading"):
        return True
    is_level = current.style in ("", label.style) or current.name in SHORT
    if label.name is None:
        return is_level and label.style == "bold bullet"
    if label.name in marked or (label.name == "cause" and "whys" in marked):
        return False
    if is_level and (current.name in SHORT or not current.style or label.name not in SHORT):
        return True
    return label.name not in SHORT or words.short_value(label.name, label.lines[0].text)[0] is not None


def _label(text: str) -> _Part | None:
    if match := _ROW.fullmatch(text):
        style, value = "row", match["value"]
    elif match := _HEADING.match(text):
        style, value = "heading", text[match.end() :]
    elif text[:1] not in " \t" and (match := _BOLD.match(text) or _PLAIN.match(text)):
        style, value = (
            ("bold" if match.re is _BOLD else "plain") + " bullet" * bool(match["bullet"]),
            text[match.end() :],
        )
    else:
        return None
    label = match["label"].strip("* \t")
    name = words.field_of(label)
    if match.re is _BOLD and not (match["in"] or match["out"] or (name and not value)):
        return None
    return _Part(label, name, style, [Line(value.strip().removeprefix("** "))])


def _split(line: Line) -> list[Line]:
    """Short fields may share a line."""
    label = None if line.is_code or line.text.count("**") < 4 or "`" in line.text else _label(line.text)
    if label and label.style == "bold" and label.name in SHORT:
        return [Line(piece) for piece in _NEXT_ON_LINE.split(line.text)]
    return [line]
