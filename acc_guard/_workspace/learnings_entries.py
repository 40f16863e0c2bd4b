"""Parses a file of a ``.learnings`` folder, and tells its entries from its headings, templates and instructions."""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from pathlib import PurePath
from typing import Literal

from acc_guard._dates import in_name, time_in
from acc_guard._memory.imports import Skip
from acc_guard._records.errors import InputError
from acc_guard._records.pattern import signature_of_name
from acc_guard._workspace.markdown import (
    Field,
    Section,
    Vocabulary,
    fenced_lines,
    fields,
    front_matter,
    left_open,
    sections,
    table_rows,
    tidy,
)

# What the words of these files mean. The template's own come first; the others were seen in public files.

Kind = Literal["error", "learning", "request", "note"]

_role_of = Vocabulary(
    {
        "id": "id, 编号",
        "logged": "logged, date, time, timestamp, created, 时间, 日期, 记录时间, 发生时间, 提出时间",
        "priority": "priority, severity, 优先级, 严重程度, 严重性",
        "status": "status, 状态",
        "area": "area, category, tags, 领域, 区域, 类别, 分类, 标签",
        "source": "source, 来源",
        "key": "pattern-key",
        "count": "recurrence-count, recurrences, recurrence, occurrences, 复现次数, 重复次数, 出现次数",
        "seen": "first-seen, last-seen",
        "resolved": "resolved, resolved at, resolved on, 解决时间",
        "replaced": "superseded, superseded by",
        "summary": "summary, what happened, what went wrong, what failed, problem, issue, symptom, symptoms, mistake, "
        "failure, description, title, discovery, finding, insight, observation, "
        "内容, 摘要, 概述, 总结, 问题, 问题描述, "
        "现象, 症状, 行为, 描述, 错误描述, 错误现象",
        "request": "requested capability, request, feature, capability, 请求, 需求, 功能, 需求描述",
        "error": "error, errors, error message, error output, exception, 错误, 错误信息, 报错, 报错信息",
        "context": "context, details, detail, situation, task, user context, 上下文, 场景, 背景, 详情, 详细",
        "cause": "root cause, cause, why, impact, tool, command, 根因, 根本原因, 原因, 原因分析, 本质, 影响, 命令",
        "resolution": "resolution, 解决记录",
        "notes": "notes, note, 备注, 说明",
        "fix": "fix, fixes, fix applied, fix approach, solution, mitigation, workaround, remedy, correction, "
        "action taken, "
        "解决, 解决方案, 解决方法, 解决办法, 修复, 修复方案, 修复方法, 修复动作, 修正, 修法, 处置, 处理",
        "lesson": "lesson, lessons, lesson learned, lessons learned, learning, do differently, what to do differently, "
        "do instead, next time, correct approach, prevention, rule, takeaway, "
        "教训, 经验, 经验教训, 可复用, 正确做法, 正确流程, 应该怎么做, "
        "预防, 预防措施, 避免方法, 规则, 改进, 改进措施",
        "suggestion": "suggested fix, suggested action, suggested actions, action, action items, "
        "recommendation, next steps, 建议, 建议修复, 修复建议, 建议操作, 建议行动",
        "metadata": "metadata, 元数据",
    }
).role

HEADER = frozenset({"id", "logged", "priority", "status", "area", "source", "key", "count", "seen", "resolved"})
"""The roles whose value is one line."""
ADVICE = ("resolution", "lesson", "fix", "suggestion", "aside")
"""The roles that hold advice, best first: what was done or learned comes before what was only proposed."""
_CONTENT = frozenset({"summary", "request", "error", *ADVICE})

_PREFIXES: dict[str, Kind] = {"ERR": "error", "LRN": "learning", "FEAT": "request", "FR": "request"}
STOCK_ID = re.compile(rf"\W*(?P<id>(?:{'|'.join(_PREFIXES)})-\d[A-Za-z0-9-]{{0,40}})\]?")
_OTHER_ID = re.compile(r"\W*\[(?P<id>[A-Z]{1,8}-\d[A-Za-z0-9-]{0,40})\]")
# A template has "YYYY-MM-DD" where its date would stand. A lesson about dates has it within a sentence.
_TEMPLATE = re.compile(r"(?m)(?:^\W{0,20}|[A-Z]-|[:：#\[]\W{0,5})YYYY-?MM|\b[A-Z]+-(?:XXX|NNN)\b")
# These speak of the file itself, which "Date formats" and "How to deploy" do not.
_LOG = r"(?:this|an?|new|id|(?:entr|log|record|file|error|learning|feature|request|status|priorit|categor)[a-z]*)"
_STOCK_SECTION = re.compile(
    rf"(?:{_LOG}_){{0,2}}(?:formats?|templates?|definitions|legend|usage|examples?)|status(?:es)?"
    rf"|how_to_(?:use|log|add|record|write)(?:_{_LOG})*|quick_reference|skill_extraction_fields"
    r"|resolving_entries|(?:记录|条目|日志|文件|字段|使用|状态|错误|格式){0,2}(?:格式|模板|说明|示例)|状态(?:定义)?|解决条目"
)
_FILES: dict[Kind, re.Pattern[str]] = {
    "request": re.compile(r"feature_requests?(?:_|$)|功能(?:请求|需求)"),
    "error": re.compile(r"errors?(?:$|_md|_(?:learning_)?log|_\d|_archive|_错误)|错误(?:记录|日志)"),
    "learning": re.compile(r"(?:learnings|corrections)(?:_|$)|learning_log|学习(?:记录|日志)|经验教训"),
}
_NO_ANSWER = re.compile(
    r"[\W_]*(?:|n/?a|none(?: yet| needed)?|tbd|todo|unknown|pending|not yet|无|暂无|待定|未知|待补充"
    r"|if identifiable, what might resolve this|specific fix or improvement to make)[\W_]*",
    re.IGNORECASE,
)


def _id_in(title: str) -> tuple[str, str]:
    """Return an entry's id, if the title starts with one, and the rest of the title."""
    match = STOCK_ID.match(title) or _OTHER_ID.match(title)
    return (match["id"], title[match.end() :].strip(" \t:：-–—*")) if match else ("", title)


def kind_of_file(title: str) -> Kind | None:
    """Return the kind of entries that a file's title or name announces."""
    name = signature_of_name(title[:200])
    return next((kind for kind, shape in _FILES.items() if shape.match(name)), None)


# One entry, and its fields from the sections under its heading.

_BOOKKEEPING = re.compile(r"commit|pr\b|pull|promoted|skill.path|see also|related|files?\b|verif|test", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Entry:
    kind: Kind
    line: int
    title: str
    id: str = ""
    date: datetime | None = None
    """The date in its heading, or in the heading above."""
    fields: Sequence[Field] = ()

    def all(self, *roles: str) -> list[str]:
        """Return the values that say something, in the order of the roles."""
        texts = (field.text for role in roles for field in self.fields if field.role == role)
        return [text for text in texts if len(text) > 100 or not _NO_ANSWER.fullmatch(text)]

    def first(self, *roles: str) -> str:
        return next(iter(self.all(*roles)), "")


def _fields_of(head: Section, parts: Sequence[Section]) -> list[Field]:
    found = _inline(tidy(head.body))
    for label, body in _joined(parts):
        match role := _role_of(label):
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
    return fields(body, _role_of, one_line=HEADER)


def _joined(parts: Sequence[Section]) -> Iterator[tuple[str, str]]:
    """Yield each section's label and text, with the deeper sections that have no meaning of their own."""
    groups: list[tuple[int, str, list[str]]] = []
    for part in parts:
        if groups and part.level > groups[-1][0] and not _role_of(part.title):
            groups[-1][2].extend((part.title, tidy(part.body)))
            continue
        label, *value = re.split("[:：]", part.title, maxsplit=1) if _role_of(part.title) else [part.title]
        groups.append((part.level, label, [*value, tidy(part.body)]))
    return ((label, "\n".join(texts).strip()) for _, label, texts in groups)


def _section(role: str, label: str, body: str) -> Iterator[Field]:
    """Yield the section as one field, and then any status or fix that stands inside it."""
    yield Field(role, label, body)
    for field in _inline(body):
        # In prose, "status: 500" is no entry's status.
        if field.role in ("key", "count") or (field.role == "status" and f"**{field.label}" in body):
            yield field
        elif field.role in ("fix", "lesson") and role not in ADVICE:
            yield field._replace(role="aside")


def _resolution(label: str, body: str) -> Iterator[Field]:
    """Yield the fields of a resolution. What was done is in its notes, or else in all but dates and commits."""
    found = fields(body, _role_of, one_line=("resolved",))
    said = [field for field in found if field.role in ("notes", *ADVICE) or not field.label]
    if not said and not any(field.role == "resolved" for field in found):
        said = [field for field in found if field.role not in HEADER and not _BOOKKEEPING.match(field.label)]
    yield Field("resolution", label, "\n".join(field.text for field in said))
    kept = (field for field in found if field not in said)
    yield from (field if field.role in HEADER else field._replace(role="") for field in kept)


# Stray code fences. Agents append blindly, and one fence left open would turn every later entry into code.

_ENTRY = re.compile(
    r"^(?P<glued>```+|---+)?(?P<heading>#{2,3} \[[A-Z]{2,4}-\d{8}-[^\n]*\n)"
    r"(?=\s{0,20}(?:- )?\*\*[^\n]{0,20}\d{4}-\d\d)",
    re.MULTILINE,
)
_FENCE = re.compile(r"^ {0,3}(?P<mark>`{3,}+|~{3,}+)(?P<info>[^`\n]*)$", re.MULTILINE)


def _sections_despite_fences(text: str) -> tuple[list[Section], int | None]:
    """Return the sections in spite of stray fences, and the line of a fence or comment that is open at the end."""
    found: list[Section] = []
    before, open_at = 0, None
    for start, end in pairwise([0, *_hidden_entry_starts(text), len(text)]):
        run = text[start:end]
        found += [each._replace(line=each.line + before) for each in sections(run) if each.level or not start]
        if end == len(text) and (line := left_open(run)) is not None:
            open_at = before + line + 1
        before += run.count("\n")
    return found, open_at


def _hidden_entry_starts(text: str) -> Iterator[int]:
    """Yield each offset at which an entry starts that Markdown would not see."""
    fences = list(_FENCE.finditer(text))
    opener, start = "", 0
    for entry in _ENTRY.finditer(text):
        piece, start = opener + text[start : entry.start()], entry.start("heading")
        line = left_open(piece)
        opener = "" if line is None else piece.split("\n")[line] + "\n"
        index = bisect(fences, start, key=re.Match.start)
        closer = fences[index] if index < len(fences) else None
        if entry["glued"] or _is_stray(opener, piece, closer):
            opener = ""
            yield start


def _is_stray(opener: str, before: str, closer: re.Match[str] | None) -> bool:
    """Return whether the fence was never meant to hold the entry, as it would an example or a quotation."""
    if not (fence := _FENCE.match(opener)):
        return False
    if fence["info"].strip() in ("markdown", "md") and before.rstrip().endswith(opener.strip()):
        return False
    if closer is None:
        return True
    if closer["mark"] != fence["mark"]:
        return False
    above = closer.string[max(closer.start() - 200, 0) : closer.start()].rstrip().rpartition("\n")[2]
    return bool(closer["info"].strip()) or above.startswith("#") or above.endswith((":", "："))


# From a file's sections to its entries.

_ITEM = re.compile(r"^(?:[-*+]|\d+[.)])[ \t]", re.MULTILINE)
_PLACEHOLDER = re.compile(r"([*_])(?![*_ ]).{0,80}\1|[(（].{0,80}[)）]")
_INTRODUCTION = 500


def entries_of(text: str, name: str, skipped: list[Skip]) -> list[Entry]:
    """Return the file's entries. Raises InputError for a file that is cut off."""
    found, open_at = _sections_despite_fences(front_matter(text)[1])
    title = next((section.title for section in found if section.level == 1), "")
    kind = kind_of_file(PurePath(name).name) or kind_of_file(title)
    finder = _EntryFinder(found, kind, {_id_in(section.title)[0] for section in found} - {""}, skipped=[])
    entries = list(finder.entries())
    if not kind and not any(entry.id or (entry.date and entry.kind != "note") for entry in entries):
        date = time_in(title) or _date_in(PurePath(name).name)
        return list(_note(title or PurePath(name).stem, tidy(text), 1, date))
    if fault := _cut_off(found, entries, open_at, finder.last):
        raise InputError(f"{name}: {fault}, so the file seems to be cut off")
    skipped += finder.skipped
    return entries


@dataclass
class _EntryFinder:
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
                yield from self._entries_under(head, date)
            index += len(parts) + 1

    def _parts(self, index: int) -> list[Section]:
        """Return the sections that belong to this one: deeper ones, and such as "## Fix" beside an entry with an id."""
        head, end = self.sections[index], index + 1
        has_id = bool(_id_in(head.title)[0])
        while end < len(self.sections) and not _id_in((part := self.sections[end]).title)[0]:
            is_beside = has_id and part.level == head.level and _role_of(part.title) and not time_in(part.title)
            if not is_beside and (part.level <= head.level or (head.level < 2 and not has_id)):
                break
            end += 1
        return self.sections[index + 1 : end]

    def _is_stock(self, head: Section, parts: Sequence[Section]) -> bool:
        if head.level < 2 or _id_in(head.title)[0] or any(time_in(each.title) for each in (head, *parts)):
            return False
        name = signature_of_name(head.title[:200])
        is_dated = any(field.role == "logged" and time_in(field.text) for field in _fields_of(head, ()))
        return bool(_TEMPLATE.search(head.title) or (_STOCK_SECTION.fullmatch(name) and not is_dated))

    def _entry(self, head: Section, parts: Sequence[Section], date: datetime | None) -> Entry | None:
        id_, title = _id_in(head.title)
        found = _fields_of(head, parts if id_ else ())
        if not id_:
            has_fields = any(field.role in _CONTENT and field.text for field in found)
            # Labels may be in any language, so under a date any two will do.
            has_fields |= bool(time_in(head.title)) and sum(bool(field.label) for field in found) > 1 and not parts
            # With no field of its own and other titles under it, a heading only groups entries.
            if head.level < 2 or not (has_fields or _are_fields(parts)):
                return None
            if not has_fields or _are_fields(parts):
                found = _fields_of(head, parts)
            else:
                found += (Field("", part.title, tidy(part.body)) for part in parts)
        return self._new_entry(head.line, id_, title, date, found)

    def _new_entry(self, line: int, id_: str, title: str, date: datetime | None, found: list[Field]) -> Entry:
        id_ = id_ or next((_id_in(field.text)[0] for field in found if field.role == "id"), "")
        kind = _PREFIXES.get(id_.partition("-")[0]) or self.kind or "learning"
        return Entry(kind=kind, line=line, id=id_, title=title, date=date or _date_in(id_), fields=found)

    def _entries_under(self, head: Section, date: datetime | None) -> Iterator[Entry]:
        """Yield the entries under a heading that is itself no entry: the rows of a table, or prose."""
        lines, rows = head.body.split("\n"), set[int]()
        for number, cells in table_rows(head.body):
            found = [Field(_role_of(label), label, text) for label, text in cells.items()]
            id_, line = _id_in(found[0].text)[0], head.line + number + 1
            if id_ in self.ids:
                self.skipped.append(Skip(f"line {line}", "a row of an index; the entry itself is read"))
            elif id_ or any(field.role in _CONTENT and field.text for field in found):
                yield self._new_entry(line, id_, "", date, found)
            else:
                continue
            rows |= {number} if rows & {number - 1} else {number - 2, number - 1, number}
        body = tidy("\n".join(line for number, line in enumerate(lines) if number not in rows))
        fenced = fenced_lines(body)
        prose = "\n".join(line for number, line in enumerate(body.split("\n")) if number not in fenced).strip()
        if head.level < 2 and not date and len(prose) <= _INTRODUCTION and not _ITEM.search(prose):
            return
        if _PLACEHOLDER.fullmatch(body) or (_TEMPLATE.search(body) and not time_in(body)):
            self.skipped.append(Skip(f"line {head.line or 1}", "a template or instructions, not an entry"))
        elif body and date and head.level > 1 and self.kind in ("error", "request") and not _ITEM.match(body):
            yield self._new_entry(head.line, "", head.title, date, [Field("summary", "", body)])
        elif body:
            yield from _note(head.title, f"{head.title}\n\n{body}".strip(), head.line or 1, date)


def _date_in(name: str) -> datetime | None:
    return found.at if (found := in_name(name)) else None


def _are_fields(parts: Sequence[Section]) -> bool:
    """Return whether the sections are one entry's fields, as "Error" and "Fix" are and "Error: no space" may not be."""
    top = [part for part in parts if part.level == parts[0].level]
    roles = [_role_of(part.title) for part in top]
    titled = [part for part in top if re.search(r"[:：]\s*\S", part.title) or not _role_of(part.title)]
    holds_entries = any(
        len({f.role for f in _fields_of(part, ())} & {*_CONTENT, "cause", "context"}) > 1 for part in titled
    )
    return not _CONTENT.isdisjoint(roles) and not holds_entries


def _note(title: str, text: str, line: int, date: datetime | None) -> Iterator[Entry]:
    if text:
        yield Entry(kind="note", line=line, title=title, date=date, fields=[Field("summary", "", text)])


def _cut_off(found: list[Section], entries: list[Entry], open_at: int | None, last: Entry | None) -> str | None:
    """Return the sign that the file is cut off, if any. A cut between sections or within a sentence cannot be seen."""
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
        is_optional = _role_of(end.title) in ("resolution", "metadata", "notes")
        return None if is_optional else f"line {end.line}: the last section is empty"
    return None


def _is_bare(entry: Entry) -> bool:
    said = (field for field in entry.fields if field.text and field.role not in HEADER)
    return all(not field.label and re.fullmatch(r"\*\*?[\w-]*\*?|#+", field.text) for field in said)
