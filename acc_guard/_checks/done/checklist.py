"""Reads a DONE_CHECKLIST block as people and models write it, or its JSON form."""

import json
import re
from collections.abc import Mapping
from typing import Any

from acc_guard._failures.patterns import lazy_regex
from acc_guard._records.verdict import LABELS, Checklist
from acc_guard._schemas import first_problem

_MARKER = lazy_regex(r"(?im)^[^\w\n]{0,12}(?:\d{1,2}[.)] )?[^\w\n]{0,8}done(?:\\?_|[ -])checklist[^\w\n]{0,12}$")
_FIELDS = {
    "objective_met": r"objectives?(?: met| achieved)?|目标(?:是否)?(?:达成|完成)",
    "artifact": r"arti?e?facts?(?:\(s\))?|产出物?|产物|交付物",
    "validation": r"validation|verification|验证",
    "blocker": r"(?:remaining[ _])?blockers?(?:\(s\))?|(?:剩余|遗留)?阻塞项?",
}
_LINE = lazy_regex(
    r"(?P<indent>[ \t>]*+)(?:[-*+•|]|\d{1,2}[.)、])?[ \t]*+(?:\[(?P<box>[ xX✓✔])\]|(?P<tick>[✅☑✔]))?"
    r"[^\w<`\n]{0,8}_{0,2}"
    rf"(?:{'|'.join(f'(?P<{name}>{label})' for name, label in _FIELDS.items())})"
    r"[*_ ?]{0,4}[:：|][*_]{0,2}(?P<value>.*)",
    re.IGNORECASE,
)
_PLACEHOLDER = lazy_regex(r"(?i)|<(?!https?:)[^<>]*>|\[[^\]]*\]|\{+[^{}]*\}+|yes ?(?:/|\||or) ?no|tbd|todo|\.{3}|…|\?+")
_NONE = lazy_regex(
    r"(?i)[\W_]*(?:(?:none(?! of\b)|n/?a|nil|null|no (?:\w+ ){0,2}blockers?|not applicable)(?![^\W_]|/|\.\w)"
    r"|(?:no|nothing(?: else| remaining| left)?|暂?无|没有)[\W_]*$)|[-—–]+$"
)
_NOT_CHECKED = lazy_regex(r"(?i)\W*(?:not (?:yet )?(?:run|done|checked|tested|validated|verified)|skipped|pending|未)")
_YES = lazy_regex(r"(?i)\W*(?:yes|true|y|met|done|achieved)\b|\W*(?:是|已?达成|已?完成)|[✅✔]")
_NO = lazy_regex(r"(?i)\W*(?:no|not|false|n|partial(?:ly)?|partly|mostly|blocked|failed)\b|\W*(?:否|未|部分)|❌")
_MAX_LINES = 60


def find_checklist(text: str) -> Checklist | None:
    """Return the last checklist in an answer. Raises ValueError for a JSON form that breaks its schema."""
    if markers := list(_MARKER.finditer(text)):
        after = text[markers[-1].end() :]
        return _from_json_text(after) or _from_lines(after.splitlines()[:_MAX_LINES])
    return _from_json_text(text)


def checklist_from_mapping(data: Mapping[str, Any]) -> Checklist | None:
    """Return the checklist in a mapping, or None if it is no checklist at all."""
    fields = {re.sub(r"[\s-]|(?<=[a-z])(?=[A-Z])", "_", str(key)).lower(): value for key, value in data.items()}
    if isinstance(inner := fields.get("done_checklist"), Mapping):
        return checklist_from_mapping(inner) or Checklist(unfilled=tuple(LABELS))
    if "objective_met" not in fields:
        return None
    if "blocker" in fields:
        fields.setdefault("remaining_blocker", fields["blocker"])
    if problem := first_problem("done-checklist", fields):
        raise ValueError(problem)
    keys = {**{name: name for name in LABELS}, "blocker": "remaining_blocker"}
    return _checklist({name: _as_text(fields[key]) for name, key in keys.items() if key in fields}, ticked=False)


def _as_text(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(f"`{item}`" for item in value) or "none"
    return "none" if value is None else {True: "yes", False: "no"}[value] if isinstance(value, bool) else str(value)


def _from_json_text(text: str) -> Checklist | None:
    if not re.search(r'(?i)"objective[ _-]?met"', text):
        return None
    for brace in list(re.finditer(r"\{", text))[:20]:
        try:
            data, _ = json.JSONDecoder().raw_decode(text, brace.start())
        except (ValueError, RecursionError):
            continue
        if checklist := checklist_from_mapping(data):
            return checklist
    if re.match(r'(?i)\s*(?:```\w*\s*)?\{\s*"(?:objective|artifact|validation|remaining|done)', text):
        raise ValueError("it cannot be parsed")
    return None


def _from_lines(lines: list[str]) -> Checklist:
    values: dict[str, str] = {}
    ticked, current, depth = False, None, 0
    for line in lines:
        found = _LINE.match(line[:2000])
        name = next((name for name in _FIELDS if found[name]), None) if found else None
        if found and name and name not in values:
            values[name], current, depth = found["value"].strip(" \t|"), name, len(found["indent"])
            ticked |= name == "objective_met" and bool(found["tick"] or (found["box"] or "").strip())
        elif current and line.strip() and len(line) - len(line.lstrip()) > depth:
            values[current] = f"{values[current]} {line.strip().lstrip('-*+ ')[:2000]}".strip()
        else:
            current = None
    return _checklist(values, ticked=ticked)


def _checklist(given: Mapping[str, str], *, ticked: bool) -> Checklist:
    stripped = {name: value.strip().replace("**", "") for name, value in given.items()}
    values = {name: value for name, value in stripped.items() if not _PLACEHOLDER.fullmatch(value.strip("`"))}
    objective = values.get("objective_met", "")
    met = False if _NO.match(objective) else True if _YES.match(objective) or (ticked and objective) else None
    if met is None:
        values.pop("objective_met", None)
    blocker = values.get("blocker", "")
    validation = _unless_none(values.get("validation"))
    none = _NONE.match(blocker)
    # A remark in brackets is decoration. One that goes on in a clause of its own may be news.
    remark = re.split(r"[;；]|\b(?:but|except|however)\b", blocker, maxsplit=1)[1:] if none else []
    return Checklist(
        objective_met=met,
        artifact=_bare_artifact(_unless_none(values.get("artifact"))),
        validation=None if _NOT_CHECKED.match(validation or "") else validation,
        blocker=_unless_none(blocker),
        unfilled=tuple(name for name in LABELS if name not in values),
        remark=remark[0].strip() if remark else None,
    )


def _unless_none(value: str | None) -> str | None:
    return None if not value or _NONE.match(value) else value


def _bare_artifact(value: str | None) -> str | None:
    single = re.fullmatch(r"`([^`]+)`(?:\s*\([^()`]*\))?\.?", value or "")
    return single[1] if single else value


def is_checklist(data: Mapping[Any, Any]) -> bool:
    """Return whether this mapping is the JSON form of a checklist."""
    return any(re.fullmatch(r"(?i)objective.?met|done.?checklist", str(key)) for key in data)
