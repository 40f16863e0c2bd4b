"""Defines the steps of a conversation, whatever program recorded it, and parses one JSON value of a transcript.

Nothing here is redacted yet.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from acc_guard._records.codec import Json
from acc_guard._text import decode_prose

K = TypeVar("K")
V = TypeVar("V")


class Listener:
    """Is told what a reader meets on its way. This base class ignores it all."""

    total = 0
    """How many things were passed over, if the listener counts them."""

    def expect(self, paths: Sequence[Path]) -> None:
        """Take note of the files that are about to be read."""

    def passed_over(self, path: Path | str, place: str, reason: str) -> None:
        """Take note of something skipped. ``place`` is empty for a whole file, and ``reason`` never quotes the file."""

    def advanced(self, size: int, /) -> None:
        """Take note that so many more bytes were read."""


# One JSON value of a transcript, and the limits that keep its parsing small.

MAX_RECORD = 10_000_000
MAX_VALUES = 400_000
TOO_LARGE = f"larger than {MAX_RECORD // 1_000_000} MB or {MAX_VALUES:,} values"
CUT_OFF = "not JSON (it is cut off)"

# Not strict, since some loggers leave a tab in a string.
DECODER = json.JSONDecoder(strict=False)

_UNFINISHED = re.compile(r"(?:t(?:ru?)?|f(?:a(?:ls?)?)?|n(?:ul?)?|[-+.eE]{1,2}|\\?u[\da-fA-F]{0,4}\\?)?\s*")


@dataclass(frozen=True, slots=True)
class Broken:
    """Represents a value that cannot be parsed. The reason never quotes it, since it may hold a secret."""

    reason: str


@dataclass(frozen=True, slots=True)
class Opening:
    """A conversation too large to parse at once begins; its messages follow as records."""

    fields: Json


def too_large(text: str) -> bool:
    """Return whether parsing would take too much memory. Small values count too: each takes 20 times its bytes."""
    if len(text) <= MAX_VALUES:
        return False
    # Many commas are prose, and a number costs a fraction of an object.
    return len(text) > MAX_RECORD or text.count("{") + text.count("[") + text.count(",") // 4 > MAX_VALUES


def parse(data: bytes) -> Any:
    """Return the JSON value, or a ``Broken`` that says why there is none."""
    if len(data) > MAX_RECORD:
        return Broken(TOO_LARGE)
    try:
        text = data.decode()
    except UnicodeDecodeError:
        text = decode_prose(data)
    if too_large(text):
        return Broken(TOO_LARGE)
    try:
        # Files that were joined have a byte-order mark at each seam, and a crash can leave zeros.
        return DECODER.decode(text.lstrip("\ufeff\0"))
    except (ValueError, RecursionError) as error:
        return broken(error)


def broken(error: Exception) -> Broken:
    if isinstance(error, json.JSONDecodeError):
        if error.msg.startswith("Unterminated") or _UNFINISHED.fullmatch(error.doc, error.pos):
            return Broken(CUT_OFF)
        return Broken(f"not JSON ({error.msg.removesuffix(' at')})")
    return Broken("nested too deeply" if isinstance(error, RecursionError) else "holds a number that is too long")


def remember(recent: dict[K, V], key: K, value: V, bound: int) -> None:
    """Make this the latest of a table that keeps only so many."""
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > bound:
        del recent[next(iter(recent))]


# The steps of a conversation.

Kind = Literal["human", "prompt", "assistant", "call", "result", "tools"]


def is_notification(prompt: str) -> bool:
    """Return whether this is Claude Code's prompt about a finished background job, which starts no user's turn."""
    return prompt.lstrip().startswith("<task-notification>")


class Thread(NamedTuple):
    """Represents the conversation that a message names for itself, which may go on in another file, and the message's
    place.
    """

    name: str
    is_unique: bool
    """False for a name so short that another program's log may use it too."""
    opening: str
    """A digest of the file's first message."""
    step: int
    chain: str
    """A digest of the file's messages up to this one."""


SUCCEEDED = "succeeded"
"""This sign of a result says that the host vouches for it, however its text reads."""
DECLINED = "declined"
"""This sign says that a person or the host turned the call down or interrupted it."""


def exited(code: object) -> Json:
    """Return the signs of a command that ended with this exit code, or none if it is no number."""
    if type(code) is not int:
        return {}
    return {"exitCode": code} if code else {"exitCode": 0, SUCCEEDED: True}


@dataclass(frozen=True, kw_only=True, slots=True)
class Entry:
    """Represents one step of a conversation.

    ========= =====================================================================================
    human     What a person typed, without envelopes.
    prompt    Any other start of a turn: a cron run, a heartbeat, a slash command, a sub-agent's task.
    assistant The model's text.
    call      One tool call.
    result    Its result.
    tools     The tools that the model had, as ``arguments``: each name with its JSON Schema.
    ========= =====================================================================================
    """

    kind: Kind
    conversation: str
    """This is equal in a renamed, compressed or copied file. A reset, a sub-agent and a side chain start another."""
    id: str
    """The transcript's own id for it, where it has one."""
    key: str = ""
    """What is equal in every copy of this message and in no other message, where ``id`` alone is not enough."""
    parent: str = ""
    """The entry that this one follows, where a conversation can branch."""
    part_of: str = ""
    """The model's message, where a transcript splits one over several entries."""
    thread: Thread | None = None
    is_repeat: bool = False
    """Whether it makes no exchange, as when an earlier record has had it. Only pairing is given such entries."""
    line: int = 0
    at: datetime | None = None
    doubt: str = ""
    """What to tell the user, if its time could not be read or had to be guessed."""
    text: str = ""
    tool: str = ""
    call_id: str = ""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    signs: Mapping[str, Any] = field(default_factory=dict)
    """What the host itself said of a result, as ``is_failure`` reads it: ``isError``, ``exitCode``, ``status``."""


def with_time_checked(entry: Entry, path: Path, listener: Listener) -> Entry:
    """Report a doubt about when a person wrote. A time that cannot be read makes no exchange, lest it be today's."""
    if not entry.doubt or entry.kind != "human" or entry.is_repeat:
        return entry
    listener.passed_over(path, f"line {entry.line}" if entry.line else "", entry.doubt)
    return replace(entry, is_repeat=entry.at is None)


@dataclass(frozen=True, kw_only=True, slots=True)
class Exchange:
    """Holds what a person typed, and what the assistant had said or done just before in that conversation."""

    id: str
    """A digest, the same wherever and however often this message is read, and different for each message."""
    assistant_text: str
    user_text: str
    at: datetime | None = None
    file: str = ""
    line: int = 0


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """Says how far a file has been read. Store it only after all that came before it."""

    key: str
    mark: dict[str, Any]
    is_position: bool = True
    """This is False if the mark holds no place in a file, but only the last messages of a conversation."""
