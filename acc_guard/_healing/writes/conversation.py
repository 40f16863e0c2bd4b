"""Finds a call's conversation: its names in the ledger, and the calls that its host's history shows."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from acc_guard._healing.parameters import Arguments
from acc_guard._records.call import ID_PATTERN, WriteRecord
from acc_guard._records.codec import OWNER, digest

if TYPE_CHECKING:
    from acc_guard._healing.task import TaskState
    from acc_guard._healing.writes.ledger import Ledger

_MAX_MARKS = 300


@dataclass(slots=True)
class PastCall:
    id: str
    tool: str
    arguments: Arguments
    reply: int
    """A number that is equal for the calls of one model reply, and larger for later ones."""
    result: object = None
    is_answered: bool = False
    has_failed: bool = False
    reply_name: str = ""
    """The host's own name for its reply, which tells apart calls that a provider has numbered alike."""

    @property
    def mark(self) -> str:
        """Return a digest of the call. Its id would not do: some providers number every conversation's calls alike."""
        return digest(self.id, self.tool, repr(sorted(self.arguments.items(), key=lambda pair: pair[0])), length=24)


@dataclass(slots=True)
class Past:
    """Holds what a host's history shows."""

    calls: list[PastCall] = field(default_factory=list)
    said: str = ""
    """What a person has typed last."""
    opening: str = ""
    """What a person typed first."""
    earlier: int = 0
    """How many of the calls came before what a person has typed last."""
    is_resumed: bool = False
    """Its unanswered calls were made by an earlier run."""

    def add_call(self, id_: str, tool: str, arguments: Arguments, *, is_new_reply: bool, reply_name: str = "") -> None:
        reply = (self.calls[-1].reply if self.calls else 0) + is_new_reply
        self.calls.append(PastCall(id_, tool, arguments, reply, reply_name=reply_name))

    def add_result(self, id_: str, result: object, *, has_failed: bool) -> None:
        if call := self.call(id_):
            call.result, call.is_answered, call.has_failed = result, True, has_failed

    def add_turn(self, said: str) -> None:
        self.said, self.opening, self.earlier = said, self.opening or said, len(self.calls)

    def origin_of(self, write: WriteRecord) -> PastCall | None:
        """Return the call that made the latest try of a write."""
        named = (each for each in self.calls if each.id == write.call)
        return next((each for each in named if not each.reply_name or digest(each.reply_name) == write.reply), None)

    def call(self, id_: str | None) -> PastCall | None:
        return next((each for each in reversed(self.calls) if each.id == id_), None)


def conversation_names(
    ledger: "Ledger", task: "TaskState", thread: str | None, past: Callable[[], Past], *, by_calls: bool
) -> list[str]:
    """Return the conversation's names, the main one first. A task that the program opened counts beside the thread."""
    if by_calls and task.conversation is None and (history := past()).calls:
        task.conversation = _found_by_calls(ledger, history) or thread or task.id
    names = [task.conversation if by_calls else None, thread, task.id if task.is_explicit else None]
    return list(dict.fromkeys(filter(None, names))) or [task.id]


def conversation_digests(names: Sequence[str], scope: str | None = None) -> list[str]:
    """Return the ledger's keys for names, which mean something else in each named ``scope`` but the owner's."""
    within = () if scope in (None, OWNER) else (scope,)
    return [digest(name, *within, length=24) for name in names]


def _found_by_calls(ledger: "Ledger", past: Past) -> str | None:
    """Find the conversation by any write in a history, which may lack its start, or name it by its first call."""
    calls = [each for each in past.calls if each.is_answered or past.is_resumed or each.reply < past.calls[-1].reply]
    found = ledger.conversation_of([each.mark for each in calls[-_MAX_MARKS:]])
    return found or (digest(past.calls[0].mark, past.opening) if past.earlier else None)


# A person who names a write only to ask about it, to stop it or to say that it has happened allows nothing.
_ALLOWS_NOTHING = (
    r"(?i)\b(?:do not|don.t|no need to) (?!see|find|have|think)|\bnever (?:re)?(?:do|pay|peat|run|send|try)\b"
    r"|\b(?:already|cancel|stop|skip|ignore|leave|wait|hold off)\b|不要|不用|别再|已经?(?:到账|成功|收到)"
    r"|\A(?![\s\S]*\b(?:again|re(?:do|peat|run|send|try))\b)[\s\S]*[?？]"
)
_HAS_HAPPENED = (
    r"(?i)\b(?:(?:went|go|gone) through|arrived|succeeded|worked|happened|landed|received|paid|sent|done|is fine)\b"
)
_NOT_SO = r"(?i)\b(?:no|not|never|nothing|nobody|be)\b|n['’]t\b|\b(?:did|has|was)nt\b"


def ids_released_by(message: str) -> list[str]:
    """Return the ids of the writes whose repeat a person's message allows."""
    ids = re.findall(ID_PATTERN, message)
    if not ids or re.search(_ALLOWS_NOTHING, message):
        return []
    clauses = re.split(r"[.,;!\n]", message)
    return [] if any(re.search(_HAS_HAPPENED, each) and not re.search(_NOT_SO, each) for each in clauses) else ids
