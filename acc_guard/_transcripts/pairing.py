"""Pairs each human message with what the assistant had just said or done in the same conversation."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field

from acc_guard._failures.redact import redact
from acc_guard._failures.untrusted import clip
from acc_guard._records.codec import Json
from acc_guard._transcripts.entries import Entry, Exchange, remember

MAX_TEXT = 8000
MAX_THREADS = 1000
UNSURE = "~"
"""Opens the id of an entry that has none of its own, or one that another conversation may have too."""

_SHORT = 500
_TOOLS = 5
_BRANCHES = 64
# What OpenClaw's agents answer when the user is to see nothing.
SILENT = frozenset({"HEARTBEAT_OK", "NO_REPLY", "ANNOUNCE_SKIP", "REPLY_SKIP"})


def identity_digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="surrogatepass")).hexdigest()[:24]


@dataclass(slots=True)
class _Thread:
    said: str = ""
    part_of: str = ""
    answered: bool = False
    """Whether a person has written since. What was said still stands for their next message."""
    chain: str = ""
    """A digest of the conversation so far, which tells apart the messages that have no id."""
    tools: list[str] = field(default_factory=list)
    short: str | None = None
    """The form of ``said`` that may be stored or hashed, or None until that is needed."""

    def shortened(self) -> str:
        if self.short is None:
            self.short = redact(self.said, limit=_SHORT) if self.said else ""
        return self.short

    def row(self) -> list[object]:
        tools = [redact(str(tool), limit=80) for tool in self.tools]
        return [self.shortened(), self.part_of, self.answered, self.chain, tools]


def is_state(state: object) -> bool:
    shape = [str, str, bool, str, list]
    return isinstance(state, dict) and all(
        isinstance(row, list) and list(map(type, row)) == shape for row in state.values()
    )


class Pairing:
    def __init__(self, file: str, state: Json | None = None) -> None:
        self._file = file
        self._threads: dict[str, _Thread] = {}
        self._earlier: dict[tuple[str, str], str] = {}
        self.restore(state or {})

    def restore(self, state: Json) -> None:
        for name, (said, part_of, answered, chain, tools) in state.items():
            self._threads[name] = _Thread(said, part_of, answered, chain, tools, short=said)

    def add(self, entry: Entry) -> Exchange | None:
        if entry.kind not in ("human", "assistant", "call"):
            return None
        thread = self._threads.get(entry.conversation) or _Thread()
        remember(self._threads, entry.conversation, thread, MAX_THREADS)
        if entry.kind == "human":
            return self._answer(thread, entry)
        if entry.kind == "assistant" and entry.text in SILENT:
            return None
        if thread.answered:
            thread.said, thread.short, thread.tools, thread.answered = "", None, [], False
        if entry.kind == "call":
            if entry.tool not in thread.tools and len(thread.tools) < _TOOLS:
                thread.tools.append(entry.tool)
            return None
        goes_on = thread.said and entry.part_of and entry.part_of == thread.part_of
        thread.said = _bounded(f"{thread.said}\n\n{entry.text}" if goes_on else entry.text)
        thread.part_of, thread.short = entry.part_of, None
        remember(self._earlier, (entry.conversation, entry.id), thread.said, _BRANCHES)
        return None

    def forget(self, conversation: str | None = None) -> None:
        """Drop a conversation that will not go on here, or by default all of them."""
        for name in self._selected(conversation):
            del self._threads[name]

    def state(self, conversation: str | None = None) -> Json:
        """Return what another run needs to go on. It is redacted and short, since it is stored."""
        return {name: self._threads[name].row() for name in self._selected(conversation)}

    def _selected(self, conversation: str | None) -> list[str]:
        return list(self._threads if conversation is None else self._threads.keys() & {conversation})

    def _answer(self, thread: _Thread, entry: Entry) -> Exchange | None:
        text = _bounded(entry.text)
        if entry.id.startswith(UNSURE) and entry.thread:
            name = entry.thread.chain
        elif entry.id.startswith(UNSURE):
            thread.chain = name = identity_digest(
                thread.chain, entry.id, thread.shortened(), redact(text, limit=_SHORT)
            )
        else:
            name = identity_digest(entry.key or entry.id)
        thread.answered = True
        # After a rewind, the message answers an earlier text than the last.
        said = self._earlier.get((entry.conversation, entry.parent)) or thread.said
        if entry.is_repeat:
            return None
        if thread.tools and not said:
            said = f"(called {', '.join(str(tool)[:80] for tool in thread.tools)})"
        return Exchange(id=name, assistant_text=said, user_text=text, at=entry.at, file=self._file, line=entry.line)


def latest_message(conversation: Iterable[Entry]) -> Exchange | None:
    """Return the exchange of the last message that a person typed. An opening one has no assistant's text."""
    pairing, latest = Pairing(""), None
    for entry in conversation:
        exchange = pairing.add(entry)
        latest = exchange if entry.kind == "human" else latest
    return latest


def _bounded(text: str) -> str:
    """Cut out a long text's middle. A secret that this splits lies far from both ends, which are all that is kept."""
    return clip(text, MAX_TEXT)
