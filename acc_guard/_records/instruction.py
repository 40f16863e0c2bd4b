"""Defines what a person has asked the agent to do from now on."""

from dataclasses import dataclass
from datetime import datetime

from acc_guard._records.codec import OWNER, Stored


@dataclass(frozen=True, kw_only=True, slots=True)
class Instruction(Stored):
    """Represents one sentence of a user's message, or one entry of a notes file, that asks for something."""

    id: str
    text: str
    """This is empty once it is forgotten. The record stays, so that reading its source again brings nothing back."""
    at: datetime
    """When it was last said, or when it was forgotten."""
    standing: bool = False
    """Whether it holds after one telling. Any other holds once two corrections have asked for it."""
    limited: bool = False
    """Whether its message makes an exception anywhere, which may be meant for this sentence too."""
    sources: tuple[str, ...] = ()
    """The ids of the corrections that said it, or of the note that holds it."""
    file: str = ""
    """The notes file that holds it. This is empty for a message."""
    agent: str = ""
    """The agent whose file that is."""
    scope: str = OWNER
