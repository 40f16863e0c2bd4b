"""A passage of a workspace's file."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True, slots=True)
class Quotation:
    """A passage of a workspace's file. It is data: nobody has checked that it is right."""

    text: str
    file: str
    """Relative to the workspace, where it lies within it."""
    line: int
