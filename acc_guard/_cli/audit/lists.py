"""Puts an audit's findings into the lists that both the terminal and the page show."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from acc_guard._cli.wording import short_path, skip_line
from acc_guard._records.codec import Json
from acc_guard._text import counted

_TOOLS = _PASSED_OVER = 5


class Row(NamedTuple):
    figure: str
    unit: str
    title: str
    place: str
    example: str = ""
    advice: tuple[str, str | None] = ("", None)
    """This is a label and its text."""
    category: str | None = None


class Ranking(NamedTuple):
    title: str
    rows: list[Row]
    left_out: int


class Lists:
    """Paths start at the working directory. A single file that lies elsewhere goes by its name."""

    def __init__(self, audit: Json) -> None:
        self._audit = audit
        self.only_file: str | None = None
        """This is the path of that single file, so that it can be shown once."""
        corrections, failed = audit["corrections"], audit["failures"]["by_tool"]
        self.rankings = [
            self._ranking("Failures by cause", audit["patterns"], self._cause),
            self._ranking("Loops", audit["loops"], self._loop),
            self._said('Doubtful "done" claims', audit["claims"]),
            self._said("Corrections", corrections),
            self._said("Doubtful corrections", corrections["doubtful"]),
        ]
        priorities = [self._priority(rank, each) for rank, each in enumerate(audit["priorities"], 1)]
        self.priorities = Ranking("Most worth fixing", priorities, 0)
        shown = list(failed)[: max(_TOOLS, len(audit["patterns"]["top"]))]
        self.tools = [(tool, failed[tool], audit["calls"]["by_tool"][tool]) for tool in shown]
        """Each has its name, its failures and its calls."""
        self.passed_over = [skip_line(skip) for skip in audit["passed_over"][:_PASSED_OVER]]

    def _ranking(self, title: str, found: Json, row_of: Callable[[Json], Row]) -> Ranking:
        return Ranking(title, list(map(row_of, found["top"])), found["total"] - len(found["top"]))

    def _cause(self, cause: Json) -> Row:
        runs, fix, place = f"in {counted(cause['runs'], 'run')}", ("What worked", cause["fix"]), self._place(cause)
        return Row(f"{cause['count']:,}", runs, cause["tool"], place, cause["example"], fix, cause["category"])

    def _loop(self, loop: Json) -> Row:
        cost = f", but {counted(loop['good_refused'], 'good call')} refused" * bool(loop["good_refused"])
        return Row(f"{loop['spared']:,}", "spared", loop["tool"] + cost, self._place(loop))

    def _said(self, title: str, found: Json) -> Ranking:
        def row_of(each: Json) -> Row:
            return Row(f"{found['by_name'][each['name']]:,}", "in all", each["name"], self._place(each), each["text"])

        return self._ranking(title, found, row_of)

    def _priority(self, rank: int, each: Json) -> Row:
        step = "Next step", each["next_step"]
        return Row(f"{rank}.", "", each["problem"], self._place(each), each["example"], step)

    def _place(self, found: Json) -> str:
        path = short_path(found["path"])
        if self._audit["files"] == 1 and Path(path).is_absolute():
            self.only_file, path = path, Path(path).name
        if found["session"]:
            return f"{path}, session {found['session']}, event {found['line']}"
        return f"{path}:{found['line']}" if found["line"] else path


def loops_in_words(loops: Json) -> str:
    """Return what the guard would have made of the loops and stalls, or nothing if there were none."""
    spared, good = counted(loops["spared"], "failing call"), counted(loops["good_refused"], "good one")
    lost, stalls = counted(loops["good_after_end"], "good call"), counted(loops["stalls"], "stall")
    sentences = {
        "total": f"The guard would have spared {spared} and refused {good}.",
        "good_after_end": f"{lost} came after it would have ended the turn, had its warnings gone unheeded.",
        "stalls": f"{stalls} (the same calls, the same results) would have earned the model a note.",
    }
    return " ".join(sentence for count, sentence in sentences.items() if loops[count])
