"""A notebook's text as its entries, and whatever stands between them."""

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from acc_guard._errors import RecordError
from acc_guard._patterns import transfer
from acc_guard._records.codec import dump, load
from acc_guard._records.problem import Problem
from acc_guard._workspace.notebook_file import words
from acc_guard._workspace.notebook_file.escaping import tidied, unescape
from acc_guard._workspace.notebook_file.fields import SHORT, fields_in
from acc_guard._workspace.notebook_file.marker import FIELDS, OPENING, Marker
from acc_guard._workspace.outline import Section, open_fence, sections

# Cutting here first keeps one entry's open fence from swallowing the others.
_OUR_ENTRY = re.compile(r"^(?=#{1,6}[ \t][^\n]*\n\s*<!-- acc-guard:entry )", re.MULTILINE)
_ANY_TIME = datetime(1970, 1, 1, tzinfo=UTC)
_OUR_TITLE = re.compile(r"Problem (?P<number>\d{1,12}): (?P<title>.+)")
_AFTER_NUMBER = r"(?![\d]|[-/.]\d)[\]*]*[\s:：.、|｜)—–-]*(?P<title>.*)"
_NAMED = re.compile(
    r"[\W_]{0,8}(?:problem|issue|error|bug|incident|entry|问题|错误|故障)[ #-]{0,2}(?:no\. ?)?(?P<number>\d{1,9})"
    + _AFTER_NUMBER,
    re.IGNORECASE,
)
_NUMBERED = re.compile(r"[\W_]{0,8}(?:P-?)?(?P<number>\d{1,6})(?=[\]:：.、|｜)]| [—–-]|(?<=0\d\d) )" + _AFTER_NUMBER)
_UNNUMBERED = re.compile(r"[\W_]{0,8}(?:problem|问题) ?[:：] ?(?P<title>.+)", re.IGNORECASE)
_TEMPLATE = re.compile(r"(?:problem|问题) ?#?\[?(?:X+|N+)\b|[:：] ?(?:\[[^\[\]]*\]|<[^<>]*>)\Z", re.IGNORECASE)
_CUT_LINE = re.compile(r"(?:^(?:- )?\*\*[^*\n]{0,40}\*?|<!--[^>\n]*|^<!?-?|^#+)\Z", re.MULTILINE)


@dataclass(frozen=True)
class Entry:
    line: int
    number: int
    values: dict[str, Any]
    """Only the fields that it states."""
    marker: Marker | None = None
    is_named: bool = True
    """Whether its heading calls it a problem and numbers it."""
    fault: str = ""
    text: str = ""
    """Exactly as it stands in the file."""

    @cached_property
    def safe(self) -> dict[str, Any]:
        """The values as the store would hold them, without secrets."""
        given = Problem(id="0" * 12, updated=_ANY_TIME, **{"date": _ANY_TIME, **self.values})
        try:
            problem = load(Problem, transfer.admit(dump(given)))
        except RecordError:  # It is reported when the entry is taken in.
            return self.values
        return {name: getattr(problem, name) for name in self.values}

    @property
    def changes(self) -> dict[str, Any]:
        """The fields that we did not write. A seal is of the store's value, and the file may keep a secret."""
        stated, marker = {name: self.values[name] for name in FIELDS if name in self.values}, self.marker
        return {
            name: value
            for name, value in stated.items()
            if not (marker and (marker.wrote(name, value) or marker.wrote(name, self.safe[name])))
        }


@dataclass
class Document:
    entries: list[Entry] = field(default_factory=list)
    loose: list[tuple[int, str]] = field(default_factory=list)
    """Each piece of text outside the entries, with its line, exactly as it stands."""
    current: list[tuple[int, str]] = field(default_factory=list)
    """The line and id of each entry that is as we would write it now."""
    faults: list[str] = field(default_factory=list)
    is_ours: bool = False


def parse(text: str, current: Container[str] = ()) -> Document:
    """``current`` holds entries as we would write them now; those are left out, which saves most of the work."""
    raw, tidy = text.split("\n"), tidied(text)
    if tidy.count("\n") != len(raw) - 1:  # A terminal escape has taken a line end with it.
        tidy = "\n".join(tidied(line).replace("\n", " ") for line in raw)
    pieces = _OUR_ENTRY.split(tidy)
    document, line, skipped = Document(is_ours=len(pieces) > 1), 0, set()
    for index, piece in enumerate(pieces):
        whole = piece.rstrip()
        written = raw[line : line + whole.count("\n") + 1]
        if "\n".join(written) in current:
            skipped.add(id_ := whole.split("\n", 2)[1].split()[2])
            document.current.append((line + 1, id_))
        elif whole:
            _read_piece(whole, written, line, document, is_last=index == len(pieces) - 1)
        line += piece.count("\n")
    # Whoever starts an entry by copying another copies its comment too. The least changed is the original.
    for index, entry in sorted(enumerate(document.entries), key=lambda pair: len(pair[1].changes)):
        if entry.marker and entry.marker.id in skipped:
            document.entries[index] = replace(entry, marker=None) if entry.changes else replace(entry, values={})
        elif entry.marker:
            skipped.add(entry.marker.id)
    document.entries = [entry for entry in document.entries if entry.values]
    return document


def _read_piece(text: str, written: list[str], offset: int, document: Document, *, is_last: bool) -> None:
    lines = text.split("\n")
    groups = list(_groups(sections(text)))
    ends = [first.line - 1 for first, _ in groups[1:]] + [len(lines)]
    for (first, is_entry), end in zip(groups, ends, strict=True):
        start = max(first.line - 1, 0)
        entry = _entry(first, offset, lines[first.line : end]) if is_entry else None
        fault = _fault(text, offset, entry, is_last=is_last) if end == len(lines) else ""
        if len(comments := [index for index in range(start, end) if lines[index].startswith(OPENING)]) > 1:
            fault = f"line {offset + comments[1] + 1}: an entry has lost its heading"
        if fault:
            document.faults.append(fault)
        own = "\n".join(written[start:end]).strip("\n")
        if entry:
            document.entries.append(replace(entry, fault=fault, text=own))
        elif own.strip():
            document.loose.append((offset + start + 1, own))


def _fault(text: str, offset: int, entry: Entry | None, *, is_last: bool) -> str:
    if (fence := open_fence(text)) is not None:
        return f"line {offset + fence + 1}: a code fence is never closed"
    if not is_last or not entry:
        return ""
    is_bare = entry.values.keys() == {"title", "notes"} and not entry.values["notes"]
    lacks_end = entry.marker is not None and "status" not in entry.values and "**Status**: " not in text
    is_cut = is_bare or lacks_end or _CUT_LINE.search(text.rpartition("\n")[2])
    return f"line {entry.line}: the file is cut off in this entry" if is_cut else ""


def _groups(found: Sequence[Section]) -> Iterator[tuple[Section, bool]]:
    """The sections at which an entry, or something else, begins."""
    level = 0  # The open entry's.
    for index, section in enumerate(found):
        if _marker_in(section.body.split("\n"))[0]:
            is_entry = bool(section.level)
        elif _NAMED.match(section.title):
            is_entry = not _is_template(section)
        elif level and (section.level > level or (section.level == level and words.field_of(section.title))):
            # A part of the open entry, unless it has a whole entry's fields itself.
            if len(fields_in(section.body).keys() & {*SHORT, "symptoms"}) < 3:
                continue
            is_entry = True
        else:
            is_entry = bool(section.level) and not _is_template(section) and _has_fields(found, index)
        level = section.level if is_entry else 0
        yield section, is_entry


def _is_template(section: Section) -> bool:
    return bool(_TEMPLATE.search(section.title)) and "date" not in fields_in(section.body)


def _has_fields(found: Sequence[Section], index: int) -> bool:
    section = found[index]
    names = fields_in(section.body).keys() - {"notes"}
    for below in found[index + 1 : index + 9]:
        if below.level <= section.level or not (name := words.field_of(below.title)):
            break
        names.add(name)
    return len(names) >= 2 and bool(names - {*SHORT}) and not words.field_of(section.title)


def _marker_in(lines: list[str]) -> tuple[Marker | None, list[str]]:
    """And the other lines. It may have been pushed down by a line put under the heading."""
    for index, line in enumerate(lines):
        if line.startswith(OPENING):
            return Marker.parse(line), lines[:index] + lines[index + 1 :]
    return None, lines


def _entry(section: Section, offset: int, lines: list[str]) -> Entry:
    marker, lines = _marker_in(lines)
    values = fields_in("\n".join(lines), ours=marker is not None)
    heading = section.title if marker else re.sub(r"\A\*\*([^*]+)\*\*\Z", r"\1", section.title)
    named = (marker and _OUR_TITLE.fullmatch(heading)) or _NAMED.match(heading)
    match = named or _NUMBERED.match(heading) or _UNNUMBERED.match(heading)
    values["title"] = unescape((match and match["title"]) or heading) or "Untitled"
    if marker and values.get("date") == marker.date.replace(hour=0, minute=0, second=0, microsecond=0):
        values["date"] = marker.date
    elif "date" not in values and not marker and (date := words.short_value("date", heading)[0]):
        values["date"] = date
    number = int(match.groupdict().get("number") or 0) if match else 0
    return Entry(offset + section.line, number, values, marker, bool(named))
