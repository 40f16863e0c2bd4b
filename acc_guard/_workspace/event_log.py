"""``memory/brain-events.jsonl``, which other skills append to as well."""

import json
import re
from collections import Counter
from pathlib import Path

from acc_guard._errors import InputError
from acc_guard._failures.redact import printable, redact
from acc_guard._patterns.authorship import Stamp, next_stamp
from acc_guard._patterns.haul import Copy, Haul, Skip
from acc_guard._patterns.repository import Repository
from acc_guard._records.codec import Json, digest, to_json
from acc_guard._records.episode import Episode
from acc_guard._textfile import encoding_of
from acc_guard._workspace import json_text
from acc_guard._workspace.times import time_in
from acc_guard._workspace.writing import Written, append_lines, has_file, locked

PATH = Path("memory", "brain-events.jsonl")
SOURCE = "brain-events"
_TYPE = "acc"
_TAG = "acc_guard"
RESERVED = ("ts", "type", "event", _TAG)

_TAG_VALUE = r"([0-9a-f]+\.\d+)/([0-9A-Za-z-]{1,64})"
# The tag ends our lines, so one that a crash has cut short does not count as held.
_HELD = re.compile(rf'"{_TAG}": ?"{_TAG_VALUE}"\s*[,}}]')
_START = re.compile(r'\s*\{\s*"ts"\s*:')
_HEAD_LINES = 100


def recognises(text: str) -> bool:
    """One of the first lines is an event, which may be another skill's."""
    return any(map(_is_event, text.lstrip().split("\n", _HEAD_LINES)[:_HEAD_LINES]))


def read(text: str, name: str, haul: Haul) -> None:
    lines, others = text.split("\n"), []
    seen = Counter[str]()
    events: dict[str, Episode] = {}
    for number, raw in enumerate(lines, 1):
        # Logs that were joined together have a byte-order mark at each seam.
        if not (line := raw.lstrip("\ufeff").strip()):
            continue
        try:
            fields = _fields_of(line)
        except ValueError as error:
            if number == len(lines) and _is_cut(line, error):
                raise InputError(f"{name}: line {number}: the file is cut off; finish or remove this line") from None
            haul.skipped.append(Skip(f"line {number}", json_text.cause_of(error)))
            continue
        if fields is None:
            others.append(number)
        elif events.setdefault((event := _event(fields, seen, haul)).id, event) is not event:
            haul.skipped.append(Skip(f"line {number}", "a second copy of an event that acc-guard wrote"))
    haul.episodes.extend(events.values())
    if others:
        more = len(others) - 1
        place = f"line {others[0]}" + (f" and {more:,} more" if more else "")
        haul.skipped.append(Skip(place, "events of other skills" if more else "another skill's event"))


def append_new(workspace: Path, repository: Repository, agent: str | None = None) -> Written:
    """The file itself says which events it holds, so that no crash can leave a bookmark out of step with it."""
    path = workspace / PATH
    events = [e for e in repository.episodes if e.kind == "event" and not e.source and agent in (None, e.agent)]
    if not events:
        return Written(path, changed=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    with locked(path.parent):
        held = _held(path) if has_file(path) else set()
        if new := [event for event in events if event.id not in held]:
            stamp = next_stamp(repository.records)
            append_lines(path, "".join(f"{_line(event, stamp)}\n" for event in new))
    return Written(path, changed=bool(new))


def id_in(line: str) -> str | None:
    """The id of its event, if we wrote this line."""
    return found[2] if (found := _HELD.search(line)) else None


def _held(path: Path) -> set[str]:
    """Line by line: the file only grows, so it has no limit."""
    with path.open("rb") as file:
        encoding = encoding_of(file.read(4))
    with path.open(encoding=encoding, errors="replace") as lines:
        return {id_ for line in lines for _, id_ in _HELD.findall(line)}


def _is_event(line: str) -> bool:
    if not line.lstrip().startswith("{") or '"type"' not in line:
        return False
    try:
        fields = json_text.parse(line)
    except ValueError:
        return bool(_START.match(line))
    return fields.get("type") == _TYPE or all(key in fields for key in ("ts", "type", "event"))


def _line(event: Episode, stamp: Stamp) -> str:
    data = {key: value for key, value in event.data.items() if key not in RESERVED}
    head = {"ts": to_json(event.at), "type": _TYPE, "event": event.text}
    return json_text.spelled(head | data | {_TAG: f"{stamp}/{event.id}"})


def _fields_of(line: str) -> Json | None:
    """None for another skill's line."""
    fields = json_text.parse(line)
    if not isinstance(fields, dict):
        raise ValueError("not a JSON object")
    if str(fields.get("type")).strip().lower() != _TYPE:
        return None
    if not isinstance(fields.get("event"), str) or not printable(fields["event"]):
        raise ValueError('it has no "event" name')
    return fields


def _is_cut(line: str, error: ValueError) -> bool:
    if not isinstance(error, json.JSONDecodeError) or not line.startswith("{"):
        return False
    return not line.endswith("}") or error.pos >= len(line) or error.msg.startswith("Unterminated")


def _event(fields: Json, seen: Counter[str], haul: Haul) -> Episode:
    at = time_in(fields.get("ts"))
    data = {key: value for key, value in fields.items() if key not in RESERVED}
    if at is None and fields.get("ts") is not None:
        data["ts"] = fields["ts"]
    tag = re.fullmatch(_TAG_VALUE, str(fields.get(_TAG)))
    if tag and (stamp := Stamp.parse(tag[1])):
        id_ = tag[2]
        haul.copies[id_] = Copy(stamp)
    else:
        content = digest(redact(json.dumps(fields, sort_keys=True, ensure_ascii=False)))
        seen[content] += 1
        id_ = haul.episode_id(at or haul.now, SOURCE, content, seen[content])
    text = printable(fields["event"])
    return Episode(id=id_, kind="event", at=at or haul.now, agent=haul.agent, text=text, data=data, source=SOURCE)
