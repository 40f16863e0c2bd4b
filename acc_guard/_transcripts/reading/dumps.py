"""The Markdown copy of a session that OpenClaw leaves in ``memory/`` at a reset."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

from acc_guard._textfile import decode_prose
from acc_guard._transcripts.entries import Entry, Kind
from acc_guard._transcripts.reading.formats.envelopes import typed_in_chat
from acc_guard._transcripts.reading.lines import Position
from acc_guard._transcripts.reading.pairing import UNSURE, digest
from acc_guard._transcripts.reading.records import MAX_RECORD
from acc_guard._transcripts.reading.source import Source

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


def records(source: Source, position: Position) -> Iterator[tuple[int, Entry]]:
    data = bytearray()
    while len(data) <= MAX_RECORD and (chunk := source.read()):
        position.advance(chunk)
        data += chunk
    if len(data) > MAX_RECORD:
        source.pass_over(0, f"only the first {MAX_RECORD // 1_000_000} MB of a session dump are read")
    yield from ((entry.line, entry) for entry in entries(decode_prose(bytes(data))))


def entries(text: str) -> Iterator[Entry]:
    """Each has the session's time, since only some turns state theirs. The header comes first, as an empty prompt."""
    header = _HEADER.match(text)
    title = header["time"].strip() if header else ""
    at, session, key = _time(title), digest("dump", _TIME.findall(title)), _SESSION_KEY.search(text, 0, _HEAD)
    has_person = not (key and re.search(":(?:cron|subagent):", key[1]))
    yield Entry(kind="prompt", conversation=session, id=UNSURE + session, line=1, at=at)
    for index, (line, speaker, said) in enumerate(_turns(text.split("\n"))):
        kind: Kind = "assistant"
        if speaker == "user":
            typed = typed_in_chat(said) if has_person else ""
            kind, said = ("human", typed) if typed else ("prompt", said)
        if (said := _DIRECTIVE.sub("", said).strip()) and not said.startswith("[acc-guard]"):
            yield Entry(kind=kind, conversation=session, id=f"{UNSURE}{session}/{index}", line=line, at=at, text=said)


def _turns(lines: list[str]) -> Iterator[tuple[int, str, str]]:
    starts = list(_starts(lines))
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=False):
        speaker, _, said = "\n".join(lines[start:end]).partition(":")
        if (said := said.strip()).startswith('"'):
            with suppress(ValueError):
                said = json.loads(said)
        yield start + 1, speaker, said


def _starts(lines: list[str]) -> Iterator[int]:
    """``user: root`` in a fence starts no turn. But a turn may leave its fence open, so one counts only once closed."""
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


def _time(text: str) -> datetime | None:
    with suppress(ValueError):
        if found := _TIME.search(text):
            return datetime.fromisoformat("T".join(found.groups())).replace(tzinfo=UTC)
    return None
