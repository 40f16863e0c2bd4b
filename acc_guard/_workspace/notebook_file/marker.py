"""The comment under each heading that we write: what the template has no place for, and a seal on each field."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from acc_guard._records.codec import digest, to_json
from acc_guard._records.problem import Problem, chain
from acc_guard._workspace.times import time_in

FIELDS = ("title", "date", "severity", "symptoms", "whys", "fix", "prevention", "status", "notes")
OPENING = "<!-- acc-guard:entry "
_WIDTH = 6
COMMENT = re.compile(
    r"<!-- acc-guard:entry (?P<id>[0-9a-f]{12})(?P<draft> draft)?(?: pattern=(?P<pattern>[0-9a-f]{12}))?"
    rf" date=(?P<date>\S+) updated=(?P<updated>\S+) seal=(?P<seal>[0-9a-f]{{{_WIDTH * len(FIELDS)}}}) -->"
)


@dataclass(frozen=True)
class Marker:
    id: str
    draft: bool
    pattern: str | None
    date: datetime
    updated: datetime
    seal: str

    @classmethod
    def parse(cls, line: str) -> "Marker | None":
        match = COMMENT.fullmatch(line.strip())
        if not match or not (date := time_in(match["date"])) or not (updated := time_in(match["updated"])):
            return None
        return cls(match["id"], bool(match["draft"]), match["pattern"], date, updated, match["seal"])

    def wrote(self, field: str, value: Any) -> bool:
        """Whether the field had this value when we wrote the entry."""
        start = FIELDS.index(field) * _WIDTH
        return self.seal[start : start + _WIDTH] == _seal(field, value)


def comment_for(problem: Problem) -> str:
    pattern = f" pattern={problem.pattern}" if re.fullmatch("[0-9a-f]{12}", problem.pattern or "") else ""
    times = f"date={to_json(problem.date)} updated={to_json(problem.updated)}"
    seal = "".join(_seal(field, getattr(problem, field)) for field in FIELDS)
    return f"<!-- acc-guard:entry {problem.id}{' draft' * problem.draft}{pattern} {times} seal={seal} -->"


def _seal(field: str, value: Any) -> str:
    """Blind to what the file does not show, or an untouched entry would count as edited."""
    if field == "symptoms":
        value = tuple(filter(None, value))
    return digest(to_json(chain(value) if field == "whys" else value), length=_WIDTH)
