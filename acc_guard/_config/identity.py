"""Finds the agent's name in its workspace: in IDENTITY.md, in SOUL.md, or in the folder's name."""

import re
from pathlib import Path

from acc_guard._config.places import IDENTITY_FILES, NAMED_WORKSPACE
from acc_guard._text import decode_prose, open_without_waiting

_HEAD_BYTES = 16_384
_MAX_LINE = 300
_MAX_NAME = 49
_MAX_WORDS = 4

_IGNORED = re.compile(r"(?ms)<!--.*?(?:-->|\Z)|^ {0,3}(```|~~~).*?(?:^ {0,3}\1|\Z)|\A---\n.*?\n---$")
_DECORATION = re.compile(r"^[\s>#+-]+|[*`]|(?<!\w)_+|(?<![_\W])_+(?!\w)|(?<=:)_+")
_LABEL = re.compile(r"(?i)(?:(?:agent|my|your) )?name *(?:[:：]|$)|(?:我的)?(?:名字|姓名|名称) *(?:[:：]|$)")
_ANY_LABEL = re.compile(r"[:：]")
_OPENING = r"(?:(?i:hi|hello|你好)[,，!！] ?)?"
_NAMING = re.compile(rf"{_OPENING}(?:(?i:my|your) name is |[我你]的名字[是叫]|我叫|你叫(?!我))")
# "You are helpful" and "我是一个助手" name nobody, so these count only before what looks like a name.
_MAYBE_NAMING = re.compile(rf"{_OPENING}(?:(?:I am|I['’]m|You are|You['’]re) (?=[A-Z])|[我你]是 ?)")
_NO_NAME = re.compile(
    r"(?i:an?|the|not|no|here|ai|assistant|helpful|very|always|never)\b"
    r"|一[个名位只款]|谁|什么|不|个|来|[我你]|.*(?:的|助手|助理|专家|工程师|机器人)"
)
_END = re.compile(r"[(（\[【<,，。;；!！?？|、]|\.(?:\s|$)| [-/] |[—–]| (?:and|but|who) ")
_PLACEHOLDER = re.compile(
    r"(?i)(?:tb[ad]|todo|n/?a|none|null|unknown|unnamed|unset|pending|x{3,})$"
    r"|(?:(?:your|agent|my)[ _-]?)*name(?: here)?$"
    r"|not (?:yet|set|chosen)|to be |pick |fill |待定|待填|未命名|未设|暂无|[$%{]"
)
_ABOUT_USER = re.compile(r"(?i)\b(?:user|human|owner)\b|用户|主人")


def name_in(workspace: Path) -> str | None:
    """Return the name that the workspace gives its agent. It never raises: an unreadable file names nobody."""
    for file in IDENTITY_FILES:
        if name := _named_by(_head(workspace / file)):
            return name
    return (workspace.name.startswith(NAMED_WORKSPACE) and _cleaned(workspace.name[len(NAMED_WORKSPACE) :])) or None


def _head(path: Path) -> str:
    try:
        with open(path, "rb", opener=open_without_waiting) as file:
            return decode_prose(file.read(_HEAD_BYTES) or b"")
    except OSError:
        return ""


def _named_by(text: str) -> str | None:
    """Return the name that a text gives. A field such as "Name: Ada" outranks a sentence."""
    lines = _own_lines(text)
    plain = [_DECORATION.sub("", line).strip() for line in lines]
    for index, line in enumerate(plain):
        if label := _LABEL.match(line):
            # The stock template puts the value on the next line.
            value = line[label.end() :].strip() or _value_below(lines[index + 1 : index + 2])
            if not _NAMING.match(value) and (name := _cleaned(value)):
                return name
    for line in plain:
        if (naming := _NAMING.match(line)) and (name := _cleaned(line[naming.end() :])):
            return name
    for line in plain:
        if (naming := _MAYBE_NAMING.match(line)) and _is_proper(name := _cleaned(line[naming.end() :])):
            return name
    return None


def _own_lines(text: str) -> list[str]:
    """Return the lines about the agent, without comments, examples, front matter and sections about the user."""
    lines, is_about_user = [], False
    for line in _IGNORED.sub("", text).split("\n"):
        if line.startswith("#"):
            is_about_user = bool(_ABOUT_USER.search(line))
        if line.strip() and not is_about_user:
            lines.append(line[:_MAX_LINE])
    return lines


def _value_below(lines: list[str]) -> str:
    line = "".join(lines)
    return "" if line.startswith(("#", "- ", "* ")) or _ANY_LABEL.search(line) else _DECORATION.sub("", line).strip()


def _cleaned(value: str) -> str:
    """Return the bare name in a value, or "" for a placeholder, such as one that is all in brackets."""
    name = _END.split(value, maxsplit=1)[0]
    # Quotes and emoji around it are no part of it.
    core = re.search(r"[^\W_](?:.*[^\W_])?[\u0300-\u036f\u0900-\u0e7f]*", name)
    if not core or _PLACEHOLDER.match(name.strip()) or _PLACEHOLDER.match(core[0]) or "\ufffd" in name:
        return ""
    words = core[0].split()
    name = " ".join(words)
    return name if len(name) <= _MAX_NAME and len(words) <= _MAX_WORDS and name.isprintable() else ""


def _is_proper(name: str) -> bool:
    if not name or _NO_NAME.match(name):
        return False
    if name[0].isascii():
        return not any(word[0].islower() for word in name.split())
    return len(name) <= _MAX_WORDS
