"""Turns JSON records into entries. Each record shows its own format, so files that were joined read well too."""

import re
from pathlib import Path
from typing import Any

from acc_guard._records.codec import Json
from acc_guard._transcripts.entries import Entry
from acc_guard._transcripts.reading.formats import claude_code, openclaw
from acc_guard._transcripts.reading.formats.lists import Lists

_WORTH_A_LOOK = 1000
_TOOL_RESULT = re.compile(
    rb'\{(?:"type": ?"message",[^{]{0,300}\{"role": ?"toolResult"|"role": ?"tool"'
    rb'|"traceSchema"[^{]{0,300}"type": ?"tool\.)'
)
_CLAUDE_RESULT = re.compile(rb'\{[^{]{0,700}"message": ?\{"role": ?"user", ?"content": ?\[\{[^{]{0,80}"tool_result"')


def needless(line: bytes) -> bool:
    """Whether a line is a tool's long result, which no exchange needs. Most of a transcript's bytes are."""
    if len(line) < _WORTH_A_LOOK or not line.endswith(b"}"):
        return False
    if _TOOL_RESULT.match(line):
        return True
    # A refusal, or a text block beside the result, may hold the user's words.
    return _CLAUDE_RESULT.match(line) is not None and b"The user " not in line and b'"text"' not in line


class Formats:
    """``state`` is all that is needed to go on in another run. ``brief`` leaves out what no exchange needs."""

    def __init__(self, path: Path, state: Json, *, brief: bool, origin: str = "") -> None:
        self.state = state
        self.known = bool(state)
        """Whether any record so far was a transcript's."""
        self.finished = False
        """Whether the last record was a whole conversation."""
        self._openclaw = openclaw.OpenClaw(state, path, brief=brief)
        self._claude_code = claude_code.ClaudeCode(state, brief=brief)
        self.lists = Lists(state, origin=origin, brief=brief)

    def read(self, record: Any, line: int) -> list[Entry] | None:
        """None for a record of no known format."""
        self.finished = False
        entries: list[Entry] | None
        if isinstance(record, Entry):  # Of a session dump, which is no JSON.
            entries, self.known = [record] if record.text else [], True
        elif isinstance(record, dict) and openclaw.wrote(record):
            entries, self.known = list(self._openclaw.read(record, line)), True
        elif isinstance(record, dict) and claude_code.wrote(record):
            entries, self.known = list(self._claude_code.read(record, line)), True
        else:
            entries = self.lists.read(record, line)
            self.known |= self.lists.known
            self.finished = self.lists.finished
        if entries is None and self.known and isinstance(record, dict) and "type" in record:
            # Hosts add new kinds of bookkeeping with every release.
            return []
        if self.known:
            self.state["known"] = True
        return entries
