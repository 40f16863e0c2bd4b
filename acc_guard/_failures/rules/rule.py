"""One row of the classification tables."""

import re
from dataclasses import dataclass

from acc_guard._records.failure import Category

# An action is read as an instruction, so a name from a tool's text enters it only in one of these shapes.
VARIABLE = r"(?<![\w\[])([A-Z][A-Z0-9]{0,20}(?:_[A-Z0-9]{1,20}){1,5})(?!\w)"
WORD = r"([A-Za-z_@][\w.@+/-]{0,39})(?![\w.@+/-])"
HOST = (
    r"(?:host[= ]'?|://|resolve (?:host:? )?'?|ENOTFOUND |EAI_AGAIN |lookup )(\w[\w-]{0,30}"
    r"(?:\.[\w-]{1,30}){1,5})(?![\w.@-])"
)


@dataclass(frozen=True, slots=True)
class Rule:
    """A cause, how to recognise it and what to do about it."""

    cause: str
    category: Category
    transient: bool | None
    action: str
    phrases: str = ""
    """In the notation of ``acc_guard._failures.phrases``."""
    name: str = ""
    """A pattern whose group is the thing that is missing or wrong."""
    named_action: str = ""

    def next_action(self, text: str) -> str:
        """The action, naming its subject when the redacted text gives one."""
        found = re.search(self.name, text, re.ASCII) if self.name else None
        return self.named_action.format(found[found.lastindex or 0]) if found else self.action
