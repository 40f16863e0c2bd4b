"""Reads a recorded result as the guard would have met it, before a host or a guard wrapped it.

A recorded failure gets the same signature as the live failure would, unless the recording lacks something that the
signature needs: the exception's class beside a very short message, a class whose name does not end in ``Error`` or
``Exception``, or a response body or cause that the exception carried.
"""

import json
import re
from dataclasses import dataclass
from typing import Literal

from acc_guard._failures.redact import redact
from acc_guard._failures.returned import echoes_argument, is_failure
from acc_guard._failures.signature import unwrapped
from acc_guard._healing import advice
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.policy import INVALID_ARGUMENTS
from acc_guard._healing.results import was_read
from acc_guard._healing.target import RawFailure
from acc_guard._records.call import MARK
from acc_guard._records.codec import digest
from acc_guard._transcripts.entries import DECLINED, SUCCEEDED, Entry

# How hosts answer a call that a person turned down or interrupted.
_DECLINED = re.compile(
    r"\W{0,2}(?:Error: )?(?:"
    r"The user doesn.t want to (?:proceed with this tool use|take this action)"
    r"|Request interrupted by user|Interrupted by user"
    r"|(?:The )?[Uu]ser (?:has )?(?:rejected|denied|declined|cancell?ed) (?:the|this) (?:tool|call|command|edit)"
    r"|Tool (?:call|use|execution) (?:was )?(?:not approved|(?:rejected|denied|declined|cancell?ed) by (?:the )?user)"
    r"|The tool call was denied|Exec denied \([^)\n]{0,200}user-denied"
    r"|Skipped due to queued user message|Sibling tool call errored|Cancelled: parallel tool call"
    r")"
)
_TAGGED = re.compile(r"\s*<tool_use_error>(.*)</tool_use_error>\s*", re.DOTALL)
_ESCALATION = re.compile(r" `(?P<tool>[^\n]{1,200}?)` (?P<state>failed|was refused and did not run)\b")
_QUOTED_ERROR = re.compile(r'^Error: (".*")$', re.MULTILINE)
# LangGraph's tool node.
_NO_SUCH_TOOL = re.compile(r"Error: \S{1,200} is not a valid tool, try one of \[(.*)\]")
_INVALID_CALL = "Error invoking tool '"


@dataclass(frozen=True, slots=True)
class Result:
    state: Literal["ran", "declined", "refused"] = "ran"
    """A person or the host may have declined the call, or a guard refused it. Neither is the tool's failure."""
    raw_failure: RawFailure | None = None
    guarded: bool = False
    """Whether a guard saw this failure when it happened."""


def result_of(entry: Entry, tool: str, arguments: Arguments, *, breaks_schema: bool = False) -> Result:
    tagged = _TAGGED.fullmatch(entry.text)
    text = tagged[1] if tagged else entry.text
    if entry.signs.get(DECLINED) or _DECLINED.match(text):
        return Result("declined")
    if MARK in text and (guarded := _under_escalation(text, tool)):
        return guarded
    if entry.signs.get(SUCCEEDED) and not tagged:
        return Result()
    flagged = bool(tagged) or is_failure(dict(entry.signs))
    # Together, since an exit code of 0 outranks the text beside it.
    if not (flagged or is_failure({**entry.signs, "content": [{"type": "text", "text": text}]})):
        return Result()
    if unknown := _NO_SUCH_TOOL.match(text):
        return Result(raw_failure=RawFailure(None, failure=advice.unknown_tool(tool, unknown[1].split(", "))))
    if not flagged and was_read(tool, text, arguments):
        return Result()
    evidence = _as_raised(text, arguments) or (text if text.strip() else dict(entry.signs))
    code = code if type(code := entry.signs.get("exitCode")) is int else None
    return Result(raw_failure=RawFailure(evidence, invalid=breaks_schema, is_inferred=not flagged, exit_code=code))


def has_invalid_arguments(entry: Entry) -> bool:
    """Return whether the host says that the arguments failed validation. Live, the schema words that failure."""
    return entry.text.startswith(_INVALID_CALL)


def _under_escalation(text: str, tool: str) -> Result | None:
    """Return the result that a guard's escalation reports, or None if the text only quotes one, as a log does."""
    output, _, escalation = text.rpartition(f"{MARK} `")
    found = _ESCALATION.match(f" `{escalation}")
    last_line = escalation.rstrip().rpartition("\n")[2]
    if not (found and found["tool"] == tool and last_line.startswith("Next action: ")):
        return None
    if found["state"] != "failed":
        return Result("refused")
    said = output.strip() or _error_in(escalation)
    if said.startswith("Invalid arguments: ") and " It takes: " in last_line:
        action = last_line.removeprefix("Next action: ")
        failure = advice.mistake(tool, INVALID_ARGUMENTS, redact(said), redact(action), digest(said, length=16))
        return Result(raw_failure=RawFailure(None, failure=failure), guarded=True)
    return Result(raw_failure=RawFailure(said), guarded=True)


def _error_in(escalation: str) -> str:
    quoted = _QUOTED_ERROR.search(escalation)
    try:
        return str(json.loads(quoted[1])) if quoted else ""
    except ValueError:
        return quoted[1] if quoted else ""


def _as_raised(text: str, arguments: Arguments) -> str | None:
    """Return the exception as the live guard words it. An argument that was handed back must stay recognisable."""
    classes, message = unwrapped(text)
    return ": ".join([*classes, message]) if classes and not echoes_argument(text, arguments) else None
