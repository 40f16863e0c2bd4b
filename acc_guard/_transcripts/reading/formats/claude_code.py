"""Claude Code's session files."""

from collections.abc import Iterator
from functools import partial

from acc_guard._records.codec import Json
from acc_guard._transcripts.entries import Entry
from acc_guard._transcripts.reading.formats import content, messages
from acc_guard._transcripts.reading.formats.content import name, table
from acc_guard._transcripts.reading.formats.envelopes import typed
from acc_guard._transcripts.reading.pairing import UNSURE

_BOOKKEEPING = ("file-history-snapshot", "queue-operation")
_NOT_A_TURN = ("isMeta", "isCompactSummary", "isVisibleInTranscriptOnly")
_REFUSED = ("The user doesn't want to ", "[Request interrupted by user")
_REASONS = ("the user said:", "reason for the rejection:")
_ADVICE = "\n\nNote: The user's next message"
_SESSIONS = 16


def wrote(record: Json) -> bool:
    kind = record.get("type")
    if kind in ("user", "assistant"):
        return isinstance(record.get("message"), dict)
    if kind in _BOOKKEEPING or (kind is not None and ("parentUuid" in record or "leafUuid" in record)):
        return True
    return kind is not None and "sessionId" in record and record.keys().isdisjoint(("content", "data", "messages"))


class ClaudeCode:
    def __init__(self, state: Json, *, brief: bool) -> None:
        self._state, self._brief = state, brief
        self._tools = messages.Calls()

    def read(self, record: Json, line: int) -> Iterator[Entry]:
        kind, message = record.get("type"), table(record.get("message"))
        queued = table(record.get("attachment"))
        # What the user types while the agent works is logged as an attachment.
        if queued.get("type") == "queued_command" and queued.get("commandMode", "prompt") == "prompt":
            kind, message = "user", {"content": queued.get("prompt")}
        aside = bool(record.get("isSidechain") or record.get("parent_tool_use_id"))
        if kind not in ("user", "assistant") or (aside and self._brief):
            return
        own = name(record.get("uuid"))
        entry = partial(
            Entry,
            conversation=self._aside(record, own) if aside else self._conversation(record, own or str(line)),
            id=own or f"{UNSURE}{name(record.get('sessionId'))}/{line}",
            # A resumed session copies earlier entries, under its own session id.
            key=f"claude/{own or line}/{name(record.get('timestamp'))}",
            parent=name(record.get("parentUuid")),
            part_of=name(message.get("id")),
            line=line,
            at=content.moment(record.get("timestamp")),
        )
        if kind == "assistant":
            if not record.get("isApiErrorMessage") and message.get("model") != "<synthetic>":
                yield from messages.of_assistant(message, entry, self._tools, brief=self._brief)
            return
        said = content.texts(message.get("content"))
        for block in content.blocks(message.get("content")):
            if block.get("type") == "tool_result":
                text = content.result_text(block.get("content"))
                # The user's refusal is no failure of the tool.
                if block.get("is_error") and text.startswith(_REFUSED):
                    said.append(_reason(text))
                elif not self._brief:
                    yield messages.of_result_block(block, entry, self._tools)
        if any(record.get(flag) for flag in _NOT_A_TURN):
            return
        person = not aside and table(record.get("origin")).get("kind", "human") == "human"
        text = "\n".join(said).strip()
        if person and (words := "\n".join(filter(None, map(typed, said)))):
            yield entry(kind="human", text=words)
        elif text and (not person or "<command-name>" in text or not text.startswith(("<", "["))):
            yield entry(kind="prompt", text=text)

    def _conversation(self, record: Json, own: str) -> str:
        """Named after its first entry, which a resumed session shares."""
        session = name(record.get("sessionId") or record.get("session_id"))
        sessions = self._state["sessions"] = table(self._state.get("sessions"))
        if session not in sessions:
            resumed = record.get("parentUuid") and sessions
            sessions[session] = list(sessions.values())[-1] if resumed else own if "uuid" in record else session or own
            if len(sessions) > _SESSIONS:
                del sessions[next(iter(sessions))]
        return str(sessions[session])

    def _aside(self, record: Json, own: str) -> str:
        if agent := name(record.get("agentId") or record.get("parent_tool_use_id")):
            return f"{name(record.get('sessionId'))}/{agent}"
        # Older releases mix the side chains of parallel agents, so each is followed by its parents.
        chains = self._state.setdefault("chains", {})
        chains[own] = chain = str(chains.pop(name(record.get("parentUuid")), None) or f"aside/{own}")
        if len(chains) > _SESSIONS * 16:
            del chains[next(iter(chains))]
        return chain


def _reason(refusal: str) -> str:
    for lead in _REASONS:
        if lead in refusal:
            return refusal.partition(lead)[2].partition(_ADVICE)[0]
    return ""
