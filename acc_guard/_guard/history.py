"""Reads a host's own history of a run, which outlives our process, for the completion check and the ledger."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from acc_guard._guard.check_done import Transcript
from acc_guard._healing import task
from acc_guard._healing.tool import Tool
from acc_guard._healing.writes.conversation import Past
from acc_guard._records.call import MARK
from acc_guard._records.codec import digest
from acc_guard._transcripts.entries import Entry, is_notification
from acc_guard._transcripts.results import result_of


def transcript_of(conversation: Iterable[Entry], thread: str | None = None) -> Transcript:
    """Return a conversation's calls, split at the start of the latest turn."""
    asked: dict[str, Entry] = {}
    pairs: list[tuple[Entry, Entry]] = []
    turn, started = 0, None
    for entry in conversation:
        if _starts_turn(entry):
            turn, started = len(pairs), entry.at.timestamp() if entry.at else None
        elif entry.kind == "call":
            asked[entry.call_id] = entry
        elif entry.kind == "result" and (call := asked.pop(entry.call_id, None)):
            pairs.append((call, entry))
    earlier, current = (_journal_of(part[-task.MAX_CALLS :]) for part in (pairs[:turn], pairs[turn:]))
    return Transcript(earlier, current, started, thread)


def past_of(conversation: Iterable[Entry], *, is_resumed: bool = False) -> Past:
    """Return a conversation's calls as the ledger of writes needs them."""
    past, before = Past(is_resumed=is_resumed), ""
    for entry in conversation:
        if _starts_turn(entry):
            past.add_turn(entry.text if entry.kind == "human" else "")
        elif entry.kind == "call":
            past.add_call(entry.call_id, entry.tool, entry.arguments, is_new_reply=before != "call")
        elif entry.kind == "result" and (call := past.call(entry.call_id)):
            found = result_of(entry, call.tool, call.arguments)
            past.add_result(call.id, entry.text, has_failed=found.state != "ran" or found.raw_failure is not None)
        before = before if entry.kind == "assistant" else entry.kind
    return past


def _starts_turn(entry: Entry) -> bool:
    """Return whether an entry starts a turn. Our sending an answer back does not, nor does a job's notification."""
    if entry.kind != "prompt":
        return entry.kind == "human"
    return f"{MARK} Your answer" not in entry.text and not is_notification(entry.text)


def _journal_of(pairs: list[tuple[Entry, Entry]]) -> list[task.JournalEntry]:
    return [
        (Tool(name=call.tool), (), call.arguments, result.text, state, call.call_id, 0.0)
        for call, result in pairs
        if (state := _state_of(call, result)) != "repeat"
    ]


def _state_of(call: Entry, result: Entry) -> task.CallState:
    found = result_of(result, call.tool, call.arguments)
    if found.state == "refused" and "\nEarlier error: " in result.text:
        return "repeat"
    return "ok" if found.state == "ran" and found.raw_failure is None else "failed"


# Some providers number their calls alike in every conversation, or in every reply. The ledger needs one id for one
# call: by it, it finds a conversation, replays a result and orders the look-ups.

_NUMBERED = re.compile(r"(?:.*[\W_])?\d{1,6}|.{0,8}")


def is_numbered(id_: str) -> bool:
    """Return whether an id is like ``call_0`` or ``functions.pay:1``, and so may come again."""
    return _NUMBERED.fullmatch(id_) is not None


def distinct_id(id_: str, *marks: object) -> str:
    """Return a numbered id with a suffix that tells it from its namesakes, and any other id as it is."""
    return f"{id_}#{digest(*marks)}" if is_numbered(id_) else id_


def host_id(id_: str) -> str:
    """Return the id that the host knows, without the suffix of ``distinct_id``."""
    own = id_.rpartition("#")[0]
    return own if own and is_numbered(own) else id_


def with_distinct_ids(conversation: Iterable[Entry], salt: str) -> Iterator[Entry]:
    """Tell each call apart by what a later process sees too: its turn's words, its place there, and its ``key``."""
    said, place, latest = "", 0, dict[str, str]()
    for entry in conversation:
        if _starts_turn(entry):
            said, place = entry.text, 0
        elif entry.kind == "call":
            place += 1
            latest[entry.call_id] = distinct_id(entry.call_id, salt, said, place, entry.tool, entry.key)
        yield replace(entry, call_id=latest[entry.call_id]) if entry.call_id in latest else entry


def latest_distinct_id(id_: str, conversation: Iterable[Entry]) -> str | None:
    """Return the distinct id of the latest call to which the provider gave this one."""
    own = [each.call_id for each in conversation if each.kind == "call" and each.call_id.rpartition("#")[0] == id_]
    return own[-1] if own else None
