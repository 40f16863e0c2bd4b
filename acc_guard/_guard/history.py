"""What a host's own history shows of a run, which outlives our process."""

from collections.abc import Iterable

from acc_guard._guard.check_done import Transcript
from acc_guard._healing import task
from acc_guard._healing.tool import Tool
from acc_guard._healing.writes.conversation import Past
from acc_guard._records.call import MARK
from acc_guard._transcripts.entries import Entry, is_notification
from acc_guard._transcripts.results import result_of


def transcript_of(conversation: Iterable[Entry], thread: str | None = None) -> Transcript:
    """Its calls, split at the start of the latest turn."""
    asked: dict[str, Entry] = {}
    pairs: list[tuple[Entry, Entry]] = []
    turn, started = 0, None
    for entry in conversation:
        if starts_turn(entry):
            turn, started = len(pairs), entry.at.timestamp() if entry.at else None
        elif entry.kind == "call":
            asked[entry.call_id] = entry
        elif entry.kind == "result" and (call := asked.pop(entry.call_id, None)):
            pairs.append((call, entry))
    earlier, current = (_journal_of(part[-task.MAX_CALLS :]) for part in (pairs[:turn], pairs[turn:]))
    return Transcript(earlier, current, started, thread)


def past_of(conversation: Iterable[Entry], *, is_resumed: bool = False) -> Past:
    """Its calls as the ledger of writes needs them."""
    past, before = Past(is_resumed=is_resumed), ""
    for entry in conversation:
        if starts_turn(entry):
            past.add_turn(entry.text if entry.kind == "human" else "")
        elif entry.kind == "call":
            past.add_call(entry.call_id, entry.tool, entry.arguments, is_new_reply=before != "call")
        elif entry.kind == "result" and (call := past.call(entry.call_id)):
            found = result_of(entry, call.tool, call.arguments)
            past.add_result(call.id, entry.text, has_failed=found.state != "ran" or found.trouble is not None)
        before = before if entry.kind == "assistant" else entry.kind
    return past


def starts_turn(entry: Entry) -> bool:
    """An answer that we sent back starts none, and nor does the news that a background job has ended."""
    if entry.kind != "prompt":
        return entry.kind == "human"
    return f"{MARK} Your answer" not in entry.text and not is_notification(entry.text)


def _journal_of(pairs: list[tuple[Entry, Entry]]) -> list[task.Entry]:
    return [
        (Tool(name=call.tool), (), call.arguments, result.text, state, call.call_id, 0.0)
        for call, result in pairs
        if (state := _state_of(call, result)) != "repeat"
    ]


def _state_of(call: Entry, result: Entry) -> task.State:
    found = result_of(result, call.tool, call.arguments)
    if found.state == "refused" and "\nEarlier error: " in result.text:
        return "repeat"
    return "ok" if found.state == "ran" and found.trouble is None else "failed"
