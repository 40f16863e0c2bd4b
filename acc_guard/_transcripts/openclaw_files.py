"""Reads OpenClaw's own files: session dumps, and the settings that say where transcripts lie."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from acc_guard._checks.cron import documents
from acc_guard._config.places import DEFAULT_AGENT, NAMED_WORKSPACE, Places, plugins_store, settings_path, state_folder
from acc_guard._dates import time_in
from acc_guard._text import decode, decode_prose
from acc_guard._transcripts.entries import MAX_RECORD, Entry
from acc_guard._transcripts.json_records import Position
from acc_guard._transcripts.messages import typed_in_chat
from acc_guard._transcripts.pairing import UNSURE, identity_digest
from acc_guard._transcripts.source import Source

# The Markdown copy of a session that OpenClaw leaves in ``memory/`` at a reset.

_HEAD = 2048
_HEADER = re.compile(r"\A[\s\ufeff]*+# Session: *(?P<time>[^\n]*+)\s++[-*] \*\*Session (?:Key|ID)\b")
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d(?::\d\d)?)")
_SESSION_KEY = re.compile(r"\*\*Session Key\W+(\S+)")
_SPEAKER = re.compile(r"(user|assistant):(?:\s|$)")
_FENCE = re.compile(r"(?:(?:user|assistant): )?\s*+(?:`{3,}+|~{3,}+)([^`]*)$")
_DIRECTIVE = re.compile(r"\[\[ ?reply_to[^\]\n]{0,80}\]\]")


def is_dump(text: str) -> bool:
    return _HEADER.match(text[:_HEAD]) is not None


def holds_dump(source: Source) -> bool:
    return is_dump(decode_prose(source.peek(_HEAD)))


def dump_records(source: Source, position: Position) -> Iterator[tuple[int, Entry]]:
    data = bytearray()
    while len(data) <= MAX_RECORD and (chunk := source.read()):
        position.advance(chunk)
        data += chunk
    if len(data) > MAX_RECORD:
        source.pass_over(0, f"only the first {MAX_RECORD // 1_000_000} MB of a session dump are read")
    yield from ((entry.line, entry) for entry in dump_entries(decode_prose(bytes(data))))


def dump_entries(text: str) -> Iterator[Entry]:
    """Yield a dump's entries, after its header as an empty prompt. All get the session's time, as few have one."""
    header = _HEADER.match(text)
    title = header["time"].strip() if header else ""
    at, session = time_in(title), identity_digest("dump", _TIME.findall(title))
    key = _SESSION_KEY.search(text, 0, _HEAD)
    has_person = not (key and re.search(":(?:cron|subagent):", key[1]))
    yield Entry(kind="prompt", conversation=session, id=UNSURE + session, line=1, at=at)
    for index, (line, speaker, said) in enumerate(_turns(text.split("\n"))):
        typed = typed_in_chat(said) if has_person and speaker == "user" else ""
        if (said := _DIRECTIVE.sub("", typed or said).strip()) and not said.startswith("[acc-guard]"):
            entry = partial(Entry, conversation=session, id=f"{UNSURE}{session}/{index}", line=line, at=at, text=said)
            yield entry(kind="human" if typed else "prompt" if speaker == "user" else "assistant")


def _turns(lines: list[str]) -> Iterator[tuple[int, str, str]]:
    starts = list(_starts(lines))
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=False):
        speaker, _, said = "\n".join(lines[start:end]).partition(":")
        if (said := said.strip()).startswith('"'):
            with suppress(ValueError):
                said = json.loads(said)
        yield start + 1, speaker, said


def _starts(lines: list[str]) -> Iterator[int]:
    """Yield the lines that start a turn. ``user: root`` in a fence starts none, unless that fence is never closed."""
    doubtful: list[int] | None = None
    for number, line in enumerate(lines):
        fence, starts = _FENCE.match(line), _SPEAKER.match(line)
        if fence and doubtful is not None and not starts and not fence[1].strip():
            doubtful = None
            continue
        if fence:
            yield from doubtful or ()
        if starts and doubtful is not None and not fence:
            doubtful.append(number)
        elif starts:
            yield number
        if fence:
            doubtful = []
    yield from doubtful or ()


# Which of OpenClaw's agents works in a workspace, and where its transcripts lie.

_MAIN = "main"


def own_transcripts(places: Places) -> list[str]:
    """Return the workspace's transcripts. If it is not OpenClaw's, the chats at home are somebody else's."""
    state = state_folder()
    if (agent := _agent_at(places, state)) is None:
        return []
    sessions, database = (state / "agents" / agent / part for part in ("sessions", "agent/openclaw-agent.sqlite"))
    found = (sessions if any(sessions.glob("*.jsonl*")) else None, database if database.is_file() else None)
    return [str(path) for path in found if path]


def own_agents(places: Places) -> set[str | None]:
    """Return the id of the workspace's agent, if it has one, and None too if that is the default agent."""
    state = state_folder()
    if (agent := _agent_at(places, state)) is None:
        return set()
    return {agent, None} if agent == _workspaces(state)[0] else {agent}


def _agent_at(places: Places, state: Path) -> str | None:
    first, workspaces = _workspaces(state)
    here = [agent for agent, folder in workspaces.items() if _is_same(folder, places.workspace)]
    # A name that was detected in the workspace's files is no OpenClaw agent's id.
    asked = places.named if places.named not in (None, DEFAULT_AGENT) else os.environ.get("AGENT_ID")
    # The plugin keeps the memories of all of a gateway's agents in one store, so there each may be asked for.
    if first in here or (not here and plugins_store(places.workspace)):
        return asked or first
    return next((agent for agent in here if not asked or agent == asked), None)


def _workspaces(state: Path) -> tuple[str, dict[str, Path]]:
    """Return the default agent's id, and each agent's workspace."""
    path = settings_path()
    named = {each.name.removeprefix(NAMED_WORKSPACE): each for each in state.glob(f"{NAMED_WORKSPACE}*")}
    try:
        agents = (
            documents.parse_json(decode(path.read_bytes()).strip() or "{}").get("agents", {}) if path.exists() else {}
        )
        listed = {each["id"]: each for each in agents.get("list", ())} | agents.get("entries", {})
        first = next((id_ for id_, each in listed.items() if each.get("default")), next(iter(listed), _MAIN))
        named[first] = Path(agents.get("defaults", {}).get("workspace") or state / "workspace")
        return first, named | {id_: Path(each["workspace"]) for id_, each in listed.items() if each.get("workspace")}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return _MAIN, {}  # Settings that cannot be read tie no workspace to an agent.


def _is_same(folder: Path, workspace: Path) -> bool:
    with suppress(OSError, RuntimeError, ValueError):
        return folder.expanduser().is_absolute() and folder.expanduser().samefile(workspace)
    return False
