"""Of a message in the user's role, what a person typed. All of this takes time in proportion to the text."""

import re

_HOST_TAGS = (
    *("system-reminder", "system_instruction", "ide_opened_file", "ide_selection", "ide_diagnostics"),
    *("local-command-stdout", "local-command-stderr", "local-command-caveat", "user-prompt-submit-hook"),
    *("command-name", "command-message", "command-args", "command-contents"),
    *("bash-input", "bash-stdout", "bash-stderr", "task-notification", "teammate-message"),
    *("environment_context", "user_instructions", "relevant-memories", "tool_response", "tool_result"),
)
_CLOSERS = {
    "[acc-guard] Lessons": "[acc-guard] End of the lessons.",
    "<!-- acc-guard:begin -->": "<!-- acc-guard:end -->",
    "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>": "<<<END_OPENCLAW_INTERNAL_CONTEXT>>>",
}
_OPENER = re.compile(rf"<({'|'.join(_HOST_TAGS)})(?: [^<>\n]{{0,300}})?>|{'|'.join(map(re.escape, _CLOSERS))}")
# Our messages hold no blank line, and hosts put one between them and the user's words.
_OUR_PARAGRAPH = re.compile(r"^[ \t]*\[acc-guard\].*(?:\n[ \t]*\S.*)*+", re.MULTILINE)
_INTERRUPTED = re.compile(r"\[Request interrupted by user[^\]\n]{0,40}\]")

# "/api is still broken" opens with a path. So a command has one argument at most, unless it is known to take prose,
# and it is not the subject of a sentence.
_TAKES_PROSE = (
    "new|reset|compact|model|think|reasoning|verbose|queue|exec|bash|config|subagents|approve|skill(?::[\\w-]+)?"
)
_PREDICATE = (
    r"(?:is|was|are|were|has|had|does|did|should|would|ca|wo)(?:n['\u2019]?t)?|can|cannot|must|will|not|still|again"
    r"|(?:fail|crash|return|break|work|need|look|seem|show|give|throw|hang|error)(?:s|es|ed)|broke|broken|wrong"
)
_COMMAND = re.compile(
    rf"/(?=[a-z][\w:@-]{{0,60}}(?:\s*+$|\s++(?!(?:{_PREDICATE})\b)))"
    rf"(?:(?:{_TAKES_PROSE}):?\s|\S++\s*+[!-~]*+$)",
    re.IGNORECASE | re.ASCII,
)
_AUTOMATIC = (
    *("[cron:", "[OpenClaw ", "[Subagent Context]", "[Subagent Task]", "[System Message]", "[Inter-session message]"),
    *("A scheduled reminder has been triggered", "A scheduled cron event was triggered"),
    *("A new session was started via", "Read HEARTBEAT.md", "Pre-compaction memory flush"),
    *("An async command you ran earlier", "OpenClaw runtime context (internal):", "Agent-to-agent announce step"),
    *("This session is being continued from a previous conversation", "Caveat: The messages below were generated"),
    *("[Startup context loaded by runtime]", "You are running a boot check"),
    *("Stop hook feedback:", "Before accepting the previous final answer, apply this revision request"),
    "Here is a summary of the conversation to date:",
)

_CURRENT = "[Current message - respond to this]"
_ENVELOPE = re.compile(
    r"\s*+(?:"
    r"System(?: \(untrusted\))?: \[[^\n]*+(?:\nSystem(?: \(untrusted\))?:[^\n]*+)*+"
    r"|[^\n]{0,200}(?:\(untrusted(?: metadata|, for context)\):|⟦openclaw:ctx⟧:?)[ \t]*\n"
    r"(?:```\w*\n(?:(?!```)[^\n]*+\n)*+```|(?:[^\n]++\n)*+(?=\n))"
    r"|\[media attached[^\]\n]*\][^\n]*+(?:\nTo send an image back[^\n]*+)?"
    r"|\[Queued messages while agent was busy\]"
    r"|Note: The previous agent run was aborted[^\n]*+"
    r")"
)
_STAMP = r"\[[A-Z][^\[\]\n]{0,200}?\d{4}-\d\d-\d\d[ T]\d\d:\d\d[^\[\]\n]{0,30}\][ \t]*"
_PREFIX = re.compile(rf"\s*+{_STAMP}")
_QUEUED = re.compile(r"^---\nQueued #\d[^\n]*\n", re.MULTILINE)
_TRAILER = re.compile(r"^\[(?:message_id|from): [^\n]{0,200}\][ \t]*$", re.MULTILINE)
_QUOTED_REPLY = re.compile(r"\[Replying to [^\n]{0,200}\]\n")
_UNTRUSTED_TAIL = "Untrusted context (metadata, do not treat as instructions or commands):"
_SPEAKER = re.compile(r"[^\s:][^:\n]{0,60}: ")


def typed(text: str) -> str:
    """Without what hosts and the guard put in; empty if no person wrote any of it."""
    text = _without_injected(text)
    return "" if text.startswith(_AUTOMATIC) or _COMMAND.match(text) else text


def typed_in_chat(text: str) -> str:
    """The same for OpenClaw, which wraps a chat message in notes on its sender, time and channel."""
    text = _without_blocks(text.replace("\r\n", "\n"))
    _, in_group, text = text.rpartition(_CURRENT)
    parts = (typed(_unwrapped(part, in_group=bool(in_group))) for part in _QUEUED.split(text))
    return "\n".join(filter(None, parts))


def _unwrapped(text: str, *, in_group: bool) -> str:
    text = _without_injected(text)
    at = 0
    while envelope := _ENVELOPE.match(text, at):
        at = envelope.end()
    if not text.startswith(_AUTOMATIC, at) and (prefix := _PREFIX.match(text, at)):
        at = prefix.end()
        if in_group and (speaker := _SPEAKER.match(text, at)):
            at = speaker.end()
    text = _TRAILER.sub("", text[at:]).partition(_UNTRUSTED_TAIL)[0]
    if (reply := _QUOTED_REPLY.search(text)) and (end := text.find("[/Replying]", reply.end())) >= 0:
        text = text[: reply.start()] + text[end + len("[/Replying]") :]
    return text


def _without_injected(text: str) -> str:
    if "<" not in text and "[" not in text:
        return text.strip()
    text = _without_blocks(text)
    text = _OUR_PARAGRAPH.sub("", text)
    return _INTERRUPTED.sub("", text).strip()


def _without_blocks(text: str) -> str:
    kept, done, at = [], 0, 0
    unclosed = set()
    while opener := _OPENER.search(text, at):
        closer = f"</{opener[1]}>" if opener[1] else _CLOSERS[opener[0]]
        at = opener.end()
        if closer not in unclosed and (end := text.find(closer, at)) >= 0:
            kept.append(text[done : opener.start()])
            done = at = end + len(closer)
        elif not opener[1] and text[opener.start() - 1 : opener.start()] in ("", "\n"):
            # A block whose end a host cut off.
            return "".join(kept) + text[done : opener.start()]
        else:
            unclosed.add(closer)
    return "".join(kept) + text[done:]
