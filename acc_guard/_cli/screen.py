"""Prints output for people at a terminal.

Every text passes through ``printable`` into a ``Text``, so none is read as markup or as an escape sequence. rich is
imported late, since help and JSON need none of it.
"""

from collections.abc import Iterator, Sequence

from acc_guard._cli.wording import moment, skip_line, status_of
from acc_guard._dates import is_guess
from acc_guard._failures.redact import printable
from acc_guard._records.codec import Json

_COLOURS = {
    **dict.fromkeys(("critical", "revoked", "blocked", "flagged", "regression"), "red"),
    **dict.fromkeys(("warning", "hint"), "yellow"),
    **dict.fromkeys(("applied", "success", "verified", "resolved"), "green"),
}
_LABEL_WIDTH = 13
_UNDER_ID = 14
_SKIPS = 10
_DATES = ("date", "first_seen", "last_seen", "resolved_at")
_MIN_WIDTH = 20


class Screen:
    def __init__(self) -> None:
        from rich.cells import cell_len
        from rich.console import Console

        # Soft wrapping leaves a line whole unless we wrap it, so that no id or path is cut.
        self._console, self._cells_in = Console(soft_wrap=True), cell_len
        self._console.on_broken_pipe = _raise_broken_pipe  # type: ignore[method-assign]

    def heading(self, text: str) -> None:
        self.gap()
        self._print((printable(text), "bold"))

    def gap(self) -> None:
        self._console.line()

    def say(self, text: str, *, indent: int = 0) -> None:
        self._print_wrapped(" " * indent, text)

    def remark(self, text: str) -> None:
        """Print a paragraph that stands apart from what came before it."""
        self.gap()
        self.say(text)

    def more(self, count: int, *, indent: int = 2) -> None:
        """Say how many items of a list are not shown, if any."""
        if count > 0:
            self.say(f"and {count:,} more", indent=indent)

    def line(self, text: str, *, indent: int = 0, style: str = "") -> None:
        """Print as much of a text as fits on one line, unless it is empty."""
        from rich.cells import set_cell_size

        shown, width = printable(text), self._width_after(indent)
        if self._cells_in(shown) > width:
            shown = set_cell_size(shown, width - 3) + "..."
        if text:
            self._print(" " * indent, (shown, style))

    def command(self, line: str, *, indent: int = 2) -> None:
        """Print a command on one line, so that it can be copied."""
        self._print(" " * indent, printable(line))

    def field(self, label: str, value: object, *, indent: int = 0, whole: bool = False) -> None:
        """Print a value with its label, unless it is empty. A ``whole`` one, such as a path, stays on one line."""
        if value is None or value == "":
            return
        lead = " " * indent + label.ljust(_LABEL_WIDTH)
        if whole:
            self._print((lead, "dim"), _coloured(value))
        else:
            self._print_wrapped(lead, str(value))

    def record(self, record: Json, names: str, *, indent: int = 0) -> None:
        """Print these fields of a JSON object under their own names. Each item of a list has a line."""
        for name in names.split():
            for value in record[name] if isinstance(record[name], list) else [record[name]]:
                label = name.removesuffix("_at").replace("_", " ").capitalize()
                self.field(label, moment(value) if value and name in _DATES else value, indent=indent)

    def passed_over(self, skips: Sequence[Json], total: int) -> None:
        for skip in skips[:_SKIPS]:
            self.field("Guessed" if is_guess(skip["reason"]) else "Passed over", skip_line(skip), whole=True)
        if total > _SKIPS:
            self.field("Passed over", f"{total - _SKIPS:,} more; see --json")

    def patterns(self, patterns: Sequence[Json]) -> None:
        rows = [each | {"severity": status_of(each), "class": each["category"]} for each in patterns]
        for each in self._table(rows, ("id", "severity", "count", "class", "tool")):
            self.line(each["example"], indent=_UNDER_ID)
            if each["resolved_at"] and each["lesson"]:
                self.say(f"Lesson: {each['lesson']}", indent=_UNDER_ID)

    def fixes(self, fixes: Sequence[Json]) -> None:
        for fix in self._table(fixes, ("id", "status", "wins", "losses", "tool")):
            # This text is never shortened, since a person approves a fix on the strength of it.
            marks = "".join(f" ({mark})" for mark in ("declared", "approved") if fix[mark])
            self.say(fix["description"] + marks, indent=_UNDER_ID)

    def rules(self, rules: Sequence[Json]) -> None:
        for rule in self._table(rules, ("id", "status", "passes", "blocked", "pattern")):
            self.say(rule["text"], indent=_UNDER_ID)
            if rule["condition"]:
                self.say(f"It {rule['condition']['description']}.", indent=_UNDER_ID)

    def writes(self, writes: Sequence[Json]) -> None:
        rows = [write | {"sent": moment(write["at"])} for write in writes]
        for write in self._table(rows, ("id", "state", "sent", "conversation")):
            # This text is never shortened, since a person looks the write up by it.
            self.say(write["summary"], indent=len(write["id"]) + 2)

    def findings(self, findings: Sequence[Json]) -> None:
        for finding in findings:
            self.field(finding["level"], f"{finding['code']}: {finding['message']}", indent=2)
            self.field("", finding["remedy"], indent=2)

    def _table(self, rows: Sequence[Json], columns: Sequence[str]) -> Iterator[Json]:
        """Print a table, and yield each row once it is printed, so that the caller can add lines beneath it.

        rich's own table would cut ids to fit a narrow terminal.
        """
        header = [(name.upper(), "dim") for name in columns]
        lines = [[_coloured("-" if row[name] in (None, "") else row[name]) for name in columns] for row in rows]
        widths = [max(self._cells_in(text) for text, _ in column) for column in zip(header, *lines, strict=True)]

        def show(cells: list[tuple[str, str]]) -> None:
            gaps = [" " * (width + 2 - self._cells_in(text)) for (text, _), width in zip(cells, widths, strict=True)]
            self._print(*[part for pair in zip(cells, gaps, strict=True) for part in pair][:-1])

        show(header)
        for row, cells in zip(rows, lines, strict=True):
            show(cells)
            yield row

    def _width_after(self, indent: int) -> int:
        return max(self._console.width - indent, _MIN_WIDTH)

    def _print_wrapped(self, lead: str, text: str) -> None:
        """Print a text after the lead. It breaks only between words, so that a long id, path or URL can be copied."""
        lines: list[str] = []
        width = self._width_after(len(lead))
        for word in printable(text).split():
            if lines and self._cells_in(f"{lines[-1]} {word}") <= width:
                lines[-1] += f" {word}"
            else:
                lines.append(word)
        for index, line in enumerate(lines):
            self._print(" " * len(lead) if index else (lead, "dim"), line)

    def _print(self, *parts: str | tuple[str, str]) -> None:
        from rich.text import Text

        self._console.print(Text.assemble(*parts))


def _coloured(value: object) -> tuple[str, str]:
    text = printable(str(value))
    return text, _COLOURS.get(text, "")


def _raise_broken_pipe() -> None:
    """Raise the error, since rich would exit with 1, which here means that a check failed."""
    raise BrokenPipeError
