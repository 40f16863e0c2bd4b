"""What the chain needs of each model in it."""

from typing import Protocol

MAX_REPLY = 200_000
"""Bytes from a command, characters from a chat model."""


class NoAnswer(Exception):
    """A model gave nothing usable. The message continues a sentence that starts with its name."""


class Model(Protocol):
    @property
    def name(self) -> str: ...

    def reply(self, prompt: str, timeout: float) -> str:
        """Raises NoAnswer."""
