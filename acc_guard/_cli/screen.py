"""Prints output for people at a terminal.

Every text passes through ``printable`` into a ``Text``, so none is read as markup or as an escape sequence.
"""

from collections.abc import Iterable, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from acc_guard._cli.wording import moment
from acc_guard._failures.redact import printable
from acc_guard._records.codec import Json

_COLOURS = {
    **dict.fromkeys(("critical", "revoked", "blocked", "flagged", "regression"), "red"),
    **dict.fromkeys(("warning", "hint"), "yellow"),
    **dict.fromkeys(("applied", "success", "verified", "resolved"), "green"),
}
_LABEL_WIDTH = 13
_UNDER_ID = 14
_MIN_WIDTH = 20


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Raise the error, since rich would exit with 1, which here means that a check failed."""
        raise BrokenPipeError


class Screen:
    def __init__(self) -> None:
        # Soft wrapping leaves a line whole unless we wrap it, so that no id or path is cut.
        self._console = _Console(soft_wrap=True)

    def heading(self, text: str) -> None:
        self.gap()
        self._console.print(Text(printable(text), "bold"))

    def gap(self) -> None:
        self._console.line()

    def say(self, text: str, *, indent: int = 0) -> None:
        self._print_lines(" " * indent, self._wrapped(text, indent))

    def line(self, text: str, *, indent: int = 0, style: str = "") -> None:
        """Print as much of a text as fits on one line, unless it is empty."""
        shown, width = Text(printable(text), style), self._width_after(indent)
        if shown.cell_len > width:
            shown.truncate(width - 3, overflow="crop")
            shown.append("...")
        self._print_lines(" " * indent, [shown] if text else [])

    def field(self, label: str, value: object, *, indent: int = 0, whole: bool = False) -> None:
        """Print a value with its label, unless it is empty. A ``whole`` one, such as a path, stays on one line."""
        if value is None or value == "":
            return
        lead = " " * indent + label.ljust(_LABEL_WIDTH)
        self._print_lines(lead, [_cell(value)] if whole else self._wrapped(str(value), len(lead)))

    def patterns(self, patterns: Sequence[Json]) -> None:
        rows = [(p["id"], _status_word(p), p["count"], p["category"], p["tool"] or "-") for p in patterns]
        for pattern, row in zip(patterns, self._table(("ID", "SEVERITY", "COUNT", "CLASS", "TOOL"), rows), strict=True):
            self._console.print(row)
            self.line(pattern["example"], indent=_UNDER_ID)
            if pattern["resolved_at"] and pattern["lesson"]:
                self.say(f"Lesson: {pattern['lesson']}", indent=_UNDER_ID)

    def fixes(self, fixes: Sequence[Json]) -> None:
        rows = [(fix["id"], fix["status"], fix["wins"], fix["losses"], fix["tool"]) for fix in fixes]
        for fix, row in zip(fixes, self._table(("ID", "STATUS", "WINS", "LOSSES", "TOOL"), rows), strict=True):
            self._console.print(row)
            # This text is never shortened, since a person approves a fix on the strength of it.
            marks = "".join(f" ({mark})" for mark in ("declared", "approved") if fix[mark])
            self.say(fix["description"] + marks, indent=_UNDER_ID)

    def rules(self, rules: Sequence[Json]) -> None:
        rows = [(rule["id"], rule["status"], rule["passes"], rule["blocked"], rule["pattern"] or "-") for rule in rules]
        for rule, row in zip(rules, self._table(("ID", "STATUS", "PASSES", "BLOCKED", "PATTERN"), rows), strict=True):
            self._console.print(row)
            self.say(rule["text"], indent=_UNDER_ID)
            if rule["condition"]:
                self.say(f"It {rule['condition']['description']}.", indent=_UNDER_ID)

    def writes(self, writes: Sequence[Json]) -> None:
        rows = [(write["id"], write["state"], moment(write["at"]), write["conversation"] or "-") for write in writes]
        for write, row in zip(writes, self._table(("ID", "STATE", "SENT", "CONVERSATION"), rows), strict=True):
            self._console.print(row)
            # This text is never shortened, since a person looks the write up by it.
            self.say(write["summary"], indent=len(write["id"]) + 2)

    def findings(self, findings: Sequence[Json]) -> None:
        for finding in findings:
            self.field(finding["level"], f"{finding['code']}: {finding['message']}", indent=2)
            self.field("", finding["remedy"], indent=2)

    def command(self, line: str, *, indent: int = 2) -> None:
        """Print a command on one line, so that it can be copied."""
        self._print_lines(" " * indent, [_cell(line)])

    def rule(self, rule: Json) -> None:
        self.field("Rule", rule["id"])
        self.field("Text", rule["text"])
        self.field("Pattern", rule["pattern"])
        self.field("Condition", rule["condition"]["description"] if rule["condition"] else "none, so it is only read")

    def _table(self, header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[Text]:
        """Print the header and return the rows. rich's own table would cut ids to fit a narrow terminal."""
        cells = [[_cell(value) for value in row] for row in (header, *rows)]
        for column in list(zip(*cells, strict=True))[:-1]:
            width = max(cell.cell_len for cell in column)
            for cell in column:
                cell.pad_right(width - cell.cell_len)
        first, *rest = (Text("  ").join(row) for row in cells)
        self._console.print(first, style="dim")
        return rest

    def _width_after(self, indent: int) -> int:
        return max(self._console.width - indent, _MIN_WIDTH)

    def _wrapped(self, text: str, indent: int) -> Iterable[Text]:
        """Break a text only between words, so that a long id, path or URL can still be copied."""
        lines: list[str] = []
        width = self._width_after(indent)
        for word in printable(text).split():
            if lines and cell_len(lines[-1]) + 1 + cell_len(word) <= width:
                lines[-1] += f" {word}"
            else:
                lines.append(word)
        return map(Text, lines)

    def _print_lines(self, lead: str, lines: Iterable[Text]) -> None:
        """Print the lead before the first line, and indent the other lines to match."""
        for line in lines:
            self._console.print(Text.assemble((lead, "dim" if lead.strip() else ""), line))
            lead = " " * len(lead)


def _status_word(pattern: Json) -> object:
    return "resolved" if pattern["resolved_at"] else "regression" if pattern["regressions"] else pattern["severity"]


def _cell(value: object) -> Text:
    text = printable(str(value))
    return Text.assemble((text, _COLOURS.get(text, "")))
