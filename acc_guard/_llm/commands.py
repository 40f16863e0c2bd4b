"""The commands of ``ACC_MODELS``."""

import os
import re
import shlex
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import PurePath

from acc_guard._failures.redact import redact
from acc_guard._llm.model import NoAnswer

VARIABLE = "ACC_MODELS"

# Up to a comma that is neither quoted nor escaped. A quote that is never closed takes the rest, and shlex refuses it.
_ENTRY = re.compile(r"""(?:[^,'"\\]|\\.?|'[^']*+'?|"(?:[^"\\]|\\.?)*+"?)++""", re.DOTALL)


@dataclass(frozen=True)
class Command:
    number: int
    words: tuple[str, ...] = field(repr=False)
    """Empty when it could not be split."""
    variable: str = VARIABLE

    @property
    def name(self) -> str:
        """Without its arguments, or the value in a leading NAME=value, which may be keys."""
        program = PurePath(redact(self.words[0]).partition("=")[0]).name if self.words else ""
        return f"Command {self.number} of {self.variable}" + (
            f" ({program.split()[0][:40]})" if program.strip() else ""
        )

    def reply(self, prompt: str, timeout: float) -> str:
        from acc_guard._llm.process import output_of

        if not self.words:
            raise NoAnswer("has a quote that is not closed, or ends in a backslash")
        program = os.path.expanduser(self.words[0])  # noqa: PTH111  # Path's raises for an unknown user.
        if os.name == "nt" and program.lower().endswith((".bat", ".cmd")):
            raise NoAnswer("is a batch file, which Windows would run through a shell")
        # The command may be an agent that runs acc-guard, which must not ask it again.
        environment = {name: value for name, value in os.environ.items() if not name.startswith(VARIABLE)}
        return output_of([program, *self.words[1:], prompt], environment, timeout)


@lru_cache(maxsize=8)
def commands_in(value: str, variable: str = VARIABLE) -> tuple[Command, ...]:
    entries = [entry for entry in _ENTRY.findall(value) if entry.strip()]
    return tuple(Command(number, _words(entry), variable) for number, entry in enumerate(entries, 1))


def _words(entry: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(entry))
    except ValueError:
        return ()
