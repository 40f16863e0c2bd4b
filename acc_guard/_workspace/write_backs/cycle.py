"""The fields, attempts and outcome of one cycle, in whichever shape it was written."""

import re
from collections.abc import Iterator, Sequence

from acc_guard._records.episode import Attempt
from acc_guard._workspace.labelled import Field, Vocabulary, fields, tidy
from acc_guard._workspace.outline import Section, table_rows

_WORDS = Vocabulary(
    {
        "date": "date, time",
        "signature": "signature, error signature, failure signature",
        "class": "class, classes, failure class, classification, category",
        "pattern": "pattern, failure pattern",
        "occurrences": "occurrences, recurrences",
        "action": "action, approach, fix",
        "result": "result",
        "final": "final, final status, final outcome, final result, outcome, status",
        "evidence": "artifact, artifacts, evidence",
        "rule": "reusable rule, rule",
        "unblock": "minimum unblock input, unblock input, unblock, next action",
    }
)
_ATTEMPT = re.compile(r"\W*(?:fix )?attempt ?#?\d", re.IGNORECASE)
_ARROW = re.compile(r"(?<!-)->|→|=>")
_SUCCESS = r"success(?:ful)?|succeeded|resolved|pass(?:ed)?|fixed|healed|recovered|worked|ok"
_WORKED = re.compile(rf"\W*(?:(?:HTTP )?2\d\d|{_SUCCESS})\b|\s*✅\W*$", re.IGNORECASE)
_BLOCKED = re.compile(r"\W*(?:blocked|failed|failure|fail|unresolved|escalated|not)\b|\s*❌", re.IGNORECASE)
_RESULT = "\0"
"""Between an attempt's action and its result, once they have been told apart."""


def fields_of(cycle: Sequence[Section]) -> list[Field]:
    """Each attempt is one field, whether it was a line, a table's row or a section."""
    found = [_split(field) for field in fields(tidy(cycle[0].body), _role, one_line=("final",))]
    for section in cycle[1:]:
        label, _, value = section.title.replace("：", ":").partition(":")
        found += _of_section(label, value.strip(), tidy(section.body))
    rows = (cells for section in cycle for _, cells in table_rows(section.body))
    return found + [attempt for cells in rows if (attempt := _of_row(cells))]


def outcome_of(found: Sequence[Field]) -> str:
    """By the last statement. Empty when there is none, or one such as "partial"."""
    stated = next((field.text for field in reversed(found) if field.role == "final" and field.text), "")
    if re.fullmatch(r"\W*success\W+blocked\W*", stated):
        return ""
    return "blocked" if _BLOCKED.match(stated) else "success" if _WORKED.match(stated) else ""


def attempts_of(found: Sequence[Field], outcome: str) -> tuple[Attempt, ...]:
    pairs = [field.text.partition(_RESULT)[::2] for field in found if field.role == "attempt" and field.text]
    worked = [bool(_WORKED.match(result)) for _, result in pairs]
    if pairs and outcome == "success" and not any(worked):
        # A result is free text, but a cycle stops at the attempt that works.
        worked[-1] = not _BLOCKED.match(pairs[-1][1])
    return tuple(
        Attempt("fix", action.strip(), ok, "" if ok else result.strip())
        for (action, result), ok in zip(pairs, worked, strict=True)
    )


def _role(label: str) -> str:
    return "attempt" if _ATTEMPT.match(label) else _WORDS.role(label)


def _split(field: Field) -> Field:
    """The last arrow, since an action may hold one of its own."""
    if field.role != "attempt" or not (arrows := list(_ARROW.finditer(field.text))):
        return field
    return field._replace(text=field.text[: arrows[-1].start()] + _RESULT + field.text[arrows[-1].end() :].strip())


def _of_section(label: str, value: str, body: str) -> Iterator[Field]:
    role, inner = _role(label), fields(body, _role, one_line=("final",))
    if role == "attempt":
        said = {field.role: field.text for field in reversed(inner)}
        action = said.get("action") or value or said.get("", "")
        yield Field(role, label, f"{action}{_RESULT}{said.get('result') or said.get('final', '')}")
        yield Field("", label, "\n".join(filter(None, (value, body))))
    elif role == "rule" and not any(field.role == role for field in inner):
        yield Field(role, label, f"{value}\n{body}".strip())
    else:
        if value:
            yield Field(role, label, value)
        # Under any other heading, a status is that of something else, such as a job.
        inner = [
            f._replace(role="") if f.role == "final" != role and "final" not in f.label.lower() else f for f in inner
        ]
        is_said = bool(value) or any(field.role == role for field in inner)
        yield from (_split(f) if f.label else Field("" if is_said else role, label, f.text) for f in inner)


def _of_row(cells: dict[str, str]) -> Field | None:
    said = {_WORDS.role(label): text for label, text in cells.items()}
    result = said.get("result", said.get("final"))
    return Field("attempt", "Attempt", f"{said['action']}{_RESULT}{result}") if "action" in said and result else None
