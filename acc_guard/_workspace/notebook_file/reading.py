"""Importing a notebook, whoever wrote it."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from unicodedata import normalize

from acc_guard._errors import InputError
from acc_guard._failures.redact import redact
from acc_guard._patterns.haul import Haul, Skip
from acc_guard._records.codec import digest, to_json
from acc_guard._records.problem import Problem
from acc_guard._workspace.notebook_file.document import Document, Entry, parse
from acc_guard._workspace.notebook_file.rendering import GUIDE

_HEAD = 200_000
_TITLE = re.compile(r"\s*#+ .{0,40}(?:(?:error|problem|mistake)s? notebook|错题本|错误笔记|错误记录本)", re.IGNORECASE)
_OTHERS = re.compile(r"^#+ (?:\[[A-Z]{2,4}-\d{8}-|Self-heal:)", re.MULTILINE)


def recognises(text: str) -> bool:
    head = text[:_HEAD]
    if _TITLE.match(head) or "\n<!-- acc-guard:entry " in head:
        return True
    if _OTHERS.search(head):
        return False
    # Lessons and daily notes have a "Fix" too, so a heading that names no problem needs more to go on.
    return any(
        len(entry.values) > 2
        if entry.is_named
        else {"symptoms", "whys"} <= entry.values.keys() and len(entry.values) > 5
        for entry in parse(head).entries
    )


def read(text: str, name: str, haul: Haul) -> None:
    document = parse(text)
    if document.faults:
        raise InputError(f"{name}: {document.faults[0]}; nothing was imported")
    problems = [problem for _, problem in problems_in(document, haul.now)]
    if problems and (highest := max(problems, key=lambda problem: problem.number)).number:
        # With the highest stored first, an entry whose number is taken gets none that another is about to ask for.
        problems.sort(key=lambda problem: problem is not highest)
    haul.problems += problems
    for line, loose in document.loose:
        if any(each.strip() not in ("", "---", GUIDE) and not each.startswith("#") for each in loose.split("\n")):
            haul.skipped.append(Skip(f"line {line}", "text that is no entry of the notebook"))


def problems_in(document: Document, now: datetime) -> Iterator[tuple[Entry, Problem]]:
    seen: Counter[str] = Counter()
    for entry in document.entries:
        if marker := entry.marker:
            problem = Problem(id=marker.id, updated=marker.updated, **{"date": marker.date, **entry.values})
            problem = replace(problem, pattern=marker.pattern, draft=marker.draft)
            problem = replace(problem, draft=False, updated=now) if entry.changes else problem
        else:
            # Not by number: every notebook has a problem 1.
            title = normalize("NFC", redact(entry.values["title"], limit=sys.maxsize)).casefold().split()
            seen[key := digest(title, to_json(entry.values.get("date")))] += 1
            problem = Problem(id=digest("notebook", key, seen[key]), updated=now, **{"date": now, **entry.values})
        yield entry, replace(problem, number=entry.number)
