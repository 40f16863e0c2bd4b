"""One entry, and its fields from the sections under its heading."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from acc_guard._workspace.labelled import Field, fields, tidy
from acc_guard._workspace.learnings.vocabulary import ADVICE, HEADER, NO_ANSWER, Kind, role_of
from acc_guard._workspace.outline import Section

_BOOKKEEPING = re.compile(r"commit|pr\b|pull|promoted|skill.path|see also|related|files?\b|verif|test", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Entry:
    kind: Kind
    line: int
    title: str
    id: str = ""
    date: datetime | None = None
    """From its heading, or from the heading above."""
    fields: Sequence[Field] = ()

    def all(self, *roles: str) -> list[str]:
        """The values that say something, in the order of the roles."""
        texts = (field.text for role in roles for field in self.fields if field.role == role)
        return [text for text in texts if len(text) > 100 or not NO_ANSWER.fullmatch(text)]

    def first(self, *roles: str) -> str:
        return next(iter(self.all(*roles)), "")


def fields_of(head: Section, parts: Sequence[Section]) -> list[Field]:
    found = _inline(tidy(head.body))
    for label, body in _joined(parts):
        match role := role_of(label):
            case "metadata":
                found += (field if field.label else Field("", label, field.text) for field in _inline(body))
            case "resolution":
                found += _resolution(label, body)
            case "error":
                found.append(Field(role, label, body))
            case _:
                found += _section(role, label, body)
    return found


def _inline(body: str) -> list[Field]:
    return fields(body, role_of, one_line=HEADER)


def _joined(parts: Sequence[Section]) -> Iterator[tuple[str, str]]:
    """Each section with the deeper ones that have no meaning of their own. "### Fix: wait" holds its own value."""
    groups: list[tuple[int, str, list[str]]] = []
    for part in parts:
        if groups and part.level > groups[-1][0] and not role_of(part.title):
            groups[-1][2].extend((part.title, tidy(part.body)))
            continue
        label, *value = re.split("[:：]", part.title, maxsplit=1) if role_of(part.title) else [part.title]
        groups.append((part.level, label, [*value, tidy(part.body)]))
    return ((label, "\n".join(texts).strip()) for _, label, texts in groups)


def _section(role: str, label: str, body: str) -> Iterator[Field]:
    """Whole, and beside it any status or fix that stands inside."""
    yield Field(role, label, body)
    for field in _inline(body):
        # In prose, "status: 500" is no entry's status.
        if field.role in ("key", "count") or (field.role == "status" and f"**{field.label}" in body):
            yield field
        elif field.role in ("fix", "lesson") and role not in ADVICE:
            yield field._replace(role="aside")


def _resolution(label: str, body: str) -> Iterator[Field]:
    """What was done is in its notes, or else in whatever is not a date or a commit."""
    found = fields(body, role_of, one_line=("resolved",))
    said = [field for field in found if field.role in ("notes", *ADVICE) or not field.label]
    if not said and not any(field.role == "resolved" for field in found):
        said = [field for field in found if field.role not in HEADER and not _BOOKKEEPING.match(field.label)]
    yield Field("resolution", label, "\n".join(field.text for field in said))
    kept = (field for field in found if field not in said)
    yield from (field if field.role in HEADER else field._replace(role="") for field in kept)
