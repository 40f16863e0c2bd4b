"""Content in memory, as opposed to a path."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Text:
    """Text to deliver. A plain ``str`` is always taken for a path."""

    content: str

    def __str__(self) -> str:
        return self.content
