"""A conversation, whatever program recorded it. Nothing here is redacted yet."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

Kind = Literal["human", "prompt", "assistant", "call", "result", "tools"]


def is_notification(prompt: str) -> bool:
    """Claude Code tells of a background job's end in a prompt, which starts no turn of the user's."""
    return prompt.lstrip().startswith("<task-notification>")


class Thread(NamedTuple):
    """The conversation that a message names for itself, which may go on in another file, and the message's place."""

    name: str
    is_unique: bool
    """False for a name so short that another program's log may use it too."""
    opening: str
    """A digest of the file's first message."""
    step: int
    chain: str
    """A digest of the file's messages up to this one."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Entry:
    """One step of a conversation.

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
    """The same in a renamed, compressed or copied file. A reset, a sub-agent and a side chain each start another."""
    id: str
    """The transcript's own, where it has one."""
    key: str = ""
    """Where ``id`` alone is not enough: what is equal in every copy of this message, and in no other message."""
    parent: str = ""
    """The entry that this one follows, where a conversation can branch."""
    part_of: str = ""
    """The model's message, where a transcript splits one over several entries."""
    thread: Thread | None = None
    is_repeat: bool = False
    """An earlier record has had it. Only pairing is given these."""
    line: int = 0
    at: datetime | None = None
    text: str = ""
    tool: str = ""
    call_id: str = ""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    signs: Mapping[str, Any] = field(default_factory=dict)
    """What the host itself said of a result, as ``is_failure`` reads it: ``isError``, ``exitCode``, ``status``."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Exchange:
    """What a person typed, and what the assistant had said or done just before in that conversation."""

    id: str
    """A digest, the same wherever and however often this message is read, and different for each message."""
    assistant_text: str
    user_text: str
    at: datetime | None = None
    file: str = ""
    line: int = 0


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """How far a file has been read. Store it only after all that came before it."""

    key: str
    mark: dict[str, Any]
    is_position: bool = True
    """False for a thread's last words, which do not spare the next run any reading."""
