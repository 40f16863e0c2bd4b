"""A benchmark's result, printed as Markdown."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""

    def __str__(self) -> str:
        lines = (self.header, ["---"] * len(self.header), *self.rows)
        body = "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
        return f"### {self.title}\n\n{body}\n\n{self.note}".rstrip()


def against(ratio: float, target: float) -> str:
    return f"{ratio:.2f}x" + ("" if ratio <= target else " (missed)")
