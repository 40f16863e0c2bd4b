"""Telling a file's entries from its headings, templates and instructions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePath

from acc_guard._errors import InputError
from acc_guard._patterns.haul import Skip
from acc_guard._records.pattern import signature_of_name
from acc_guard._workspace.labelled import Field, tidy
from acc_guard._workspace.learnings import vocabulary
from acc_guard._workspace.learnings.entry import Entry, fields_of
from acc_guard._workspace.learnings.mending import mended
from acc_guard._workspace.learnings.vocabulary import CONTENT, HEADER, Kind, id_in, role_of
from acc_guard._workspace.outline import Section, fenced_lines, table_rows
from acc_guard._workspace.times import date_in_name, time_in

_FRONT_MATTER = re.compile(r"\A---[ \t]*\n(?:[\w-]+:.*\n(?:[ \t]+\S.*\n|- .*\n)*)+---[ \t]*$", re.MULTILINE)
_ITEM = re.compile(r"^(?:[-*+]|\d+[.)])[ \t]", re.MULTILINE)
_PLACEHOLDER = re.compile(r"[*_(（].{0,80}[*_)）]")
_INTRODUCTION = 500


def entries_of(text: str, name: str, skipped: list[Skip]) -> list[Entry]:
    """Raises InputError for a file that is cut off."""
    found, open_at = mended(_FRONT_MATTER.sub(lambda match: "\n" * match[0].count("\n"), text))
    title = next((section.title for section in found if section.level == 1), "")
    kind = vocabulary.kind_of_file(PurePath(name).name) or vocabulary.kind_of_file(title)
    walk = _Walk(found, kind, {id_in(section.title)[0] for section in found} - {""}, skipped=[])
    entries = list(walk.entries())
    if not kind and not any(entry.id or (entry.date and entry.kind != "note") for entry in entries):
        date = time_in(title) or date_in_name(PurePath(name).name)
        return list(_note(title or PurePath(name).stem, tidy(text), 1, date))
    if fault := _cut_off(found, entries, open_at, walk.last):
        raise InputError(f"{name}: {fault}, so the file seems to be cut off")
    skipped += walk.skipped
    return entries


@dataclass
class _Walk:
    sections: list[Section]
    kind: Kind | None
    ids: set[str]
    skipped: list[Skip]
    last: Entry | None = None
    """The entry that runs to the end of the file."""

    def entries(self) -> Iterator[Entry]:
        index, above = 0, list[tuple[int, datetime | None]]()
        while index < len(self.sections):
            head, parts = self.sections[index], self._parts(index)
            above = [each for each in above if each[0] < head.level]
            date = time_in(head.title) or next((date for _, date in reversed(above) if date), None)
            if self._is_stock(head, parts):
                self.skipped.append(Skip(f"line {head.line}", "a template or instructions, not an entry"))
            elif entry := self._entry(head, parts, date):
                self.last = entry if index + len(parts) + 1 == len(self.sections) else None
                yield entry
            else:
                above.append((head.level, date))
                parts = []
                yield from self._loose(head, date)
            index += len(parts) + 1

    def _parts(self, index: int) -> list[Section]:
        """The sections that belong to this one: deeper ones, and such as "## Fix" beside an entry with an id."""
        head, end = self.sections[index], index + 1
        has_id = bool(id_in(head.title)[0])
        while end < len(self.sections) and not id_in((part := self.sections[end]).title)[0]:
            is_beside = has_id and part.level == head.level and role_of(part.title) and not time_in(part.title)
            if not is_beside and (part.level <= head.level or (head.level < 2 and not has_id)):
                break
            end += 1
        return self.sections[index + 1 : end]

    def _is_stock(self, head: Section, parts: Sequence[Section]) -> bool:
        if head.level < 2 or id_in(head.title)[0] or any(time_in(each.title) for each in (head, *parts)):
            return False
        name = signature_of_name(head.title[:200])
        is_dated = any(field.role == "logged" and time_in(field.text) for field in fields_of(head, ()))
        return bool(
            vocabulary.TEMPLATE.search(head.title) or (vocabulary.STOCK_SECTION.fullmatch(name) and not is_dated)
        )

    def _entry(self, head: Section, parts: Sequence[Section], date: datetime | None) -> Entry | None:
        id_, title = id_in(head.title)
        found = fields_of(head, parts if id_ else ())
        if not id_:
            has_fields = any(field.role in CONTENT and field.text for field in found)
            # Labels may be in any language, so under a date any two will do.
            has_fields |= bool(time_in(head.title)) and sum(bool(field.label) for field in found) > 1 and not parts
            # With no field of its own and other titles under it, a heading only groups entries.
            if head.level < 2 or not (has_fields or _are_fields(parts)):
                return None
            if not has_fields or _are_fields(parts):
                found = fields_of(head, parts)
            else:
                found += (Field("", part.title, tidy(part.body)) for part in parts)
        return self._made(head.line, id_, title, date, found)

    def _made(self, line: int, id_: str, title: str, date: datetime | None, found: list[Field]) -> Entry:
        id_ = id_ or next((id_in(field.text)[0] for field in found if field.role == "id"), "")
        kind = vocabulary.kind_of_id(id_) or self.kind or "learning"
        return Entry(kind=kind, line=line, id=id_, title=title, date=date or date_in_name(id_), fields=found)

    def _loose(self, head: Section, date: datetime | None) -> Iterator[Entry]:
        """What stands under a heading that is no entry: a table of entries, or prose."""
        lines, rows = head.body.split("\n"), set[int]()
        for number, cells in table_rows(head.body):
            found = [Field(role_of(label), label, text) for label, text in cells.items()]
            id_, line = id_in(found[0].text)[0], head.line + number + 1
            if id_ in self.ids:
                self.skipped.append(Skip(f"line {line}", "a row of an index; the entry itself is read"))
            elif id_ or any(field.role in CONTENT and field.text for field in found):
                yield self._made(line, id_, "", date, found)
            else:
                continue
            rows |= {number} if rows & {number - 1} else {number - 2, number - 1, number}
        body = tidy("\n".join(line for number, line in enumerate(lines) if number not in rows))
        fenced = fenced_lines(body)
        prose = "\n".join(line for number, line in enumerate(body.split("\n")) if number not in fenced).strip()
        if head.level < 2 and not date and len(prose) <= _INTRODUCTION and not _ITEM.search(prose):
            return
        if _PLACEHOLDER.fullmatch(body) or (vocabulary.TEMPLATE.search(body) and not time_in(body)):
            self.skipped.append(Skip(f"line {head.line or 1}", "a template or instructions, not an entry"))
        elif body and date and head.level > 1 and self.kind in ("error", "request") and not _ITEM.match(body):
            yield self._made(head.line, "", head.title, date, [Field("summary", "", body)])
        elif body:
            yield from _note(head.title, f"{head.title}\n\n{body}".strip(), head.line or 1, date)


def _are_fields(parts: Sequence[Section]) -> bool:
    """Headings such as "Error" and "Fix" are an entry's fields, while "Error: no space" may be an entry."""
    top = [part for part in parts if part.level == parts[0].level]
    roles = [role_of(part.title) for part in top]
    titled = [part for part in top if re.search(r"[:：]\s*\S", part.title) or not role_of(part.title)]
    holds_entries = any(
        len({f.role for f in fields_of(part, ())} & {*CONTENT, "cause", "context"}) > 1 for part in titled
    )
    return not CONTENT.isdisjoint(roles) and not holds_entries


def _note(title: str, text: str, line: int, date: datetime | None) -> Iterator[Entry]:
    if text:
        yield Entry(kind="note", line=line, title=title, date=date, fields=[Field("summary", "", text)])


def _cut_off(found: list[Section], entries: list[Entry], open_at: int | None, last: Entry | None) -> str | None:
    """Markdown has no end mark, so a cut between sections, or within a sentence, cannot be seen."""
    end = found[-1]
    if re.fullmatch(r"\[[\w-]*", end.title) and not end.body.strip():
        return f"line {end.line}: the heading stops within its id"
    if last is None:
        return None
    if open_at:
        return f"line {open_at}: a code fence or comment is never closed"
    if end.body.rstrip().endswith("---"):
        return None
    if last.id and all(_is_bare(entry) == (entry is last) for entry in entries if entry.id):
        return f"line {last.line}: the last entry stops within its header"
    if end.line > last.line and not end.body.strip() and not re.search(r"[:：]\s*\S", end.title):
        is_optional = role_of(end.title) in ("resolution", "metadata", "notes")
        return None if is_optional else f"line {end.line}: the last section is empty"
    return None


def _is_bare(entry: Entry) -> bool:
    said = (field for field in entry.fields if field.text and field.role not in HEADER)
    return all(not field.label and re.fullmatch(r"\*\*?[\w-]*\*?|#+", field.text) for field in said)
