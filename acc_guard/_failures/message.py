"""Shortens a failure's text to the part that states its cause."""

import re
import textwrap

from acc_guard._failures.phrases import search
from acc_guard._failures.prose import prose, without_echoes
from acc_guard._failures.redact import printable
from acc_guard._failures.rules.rule import Rule

LIMIT = 500

_PIECE = 240
_FILLER = r"(?m)^For more information check: \S+$"
_FRAMES = r'(?m)^(?:[ |]*File "[^\n]*(?:\n {4}[^\n]*)*|[ \t]+at [^\n]*|Traceback \(most recent call last\):)'
_TELLING = r"(?i)error|exception|fail|fatal|panic|^E |错误|失败"


def message_of(text: str, rule: Rule) -> str:
    """One line of at most LIMIT characters, from redacted text."""
    text = re.sub(_FILLER, "", text)
    if len(whole := printable(text)) <= LIMIT:
        return whole
    lines = (printable(line) for line in re.sub(_FRAMES, "", text).splitlines())
    pieces = [piece for line in lines for piece in textwrap.wrap(line, _PIECE, break_on_hyphens=False)]
    telling = [index for index, piece in enumerate(pieces) if re.search(_TELLING, piece)]
    backwards = range(len(pieces) - 1, -1, -1)
    cause = _last_stating(rule, pieces, range(len(pieces)))
    chosen: set[int] = set()
    room = LIMIT
    for index in dict.fromkeys([*cause, *telling[:1], *reversed(telling), *range(len(pieces))[:1], *backwards]):
        if (cost := len(pieces[index]) + len(" ... ")) <= room:
            chosen.add(index)
            room -= cost
    parts = (pieces[i] if i - 1 in chosen or i == min(chosen) else f"... {pieces[i]}" for i in sorted(chosen))
    return " ".join(parts) or whole[:LIMIT]


def _last_stating(rule: Rule, pieces: list[str], among: range) -> list[int]:
    """The index of the last piece that the rule matches, if any. Halving spares a search of each."""
    if not among or not search(rule.phrases, prose(without_echoes("\n".join(pieces[among.start : among.stop])))):
        return []
    if len(among) == 1:
        return [among.start]
    half = len(among) // 2
    return _last_stating(rule, pieces, among[half:]) or _last_stating(rule, pieces, among[:half])
