"""Takes out of a file what nobody wrote down as a note. Every line keeps its number."""

import re
from bisect import bisect
from collections import defaultdict

from markdown_it.token import Token

from acc_guard._memory.imports import Skip
from acc_guard._records.call import MARK
from acc_guard._workspace.markdown import lines_within, parser_without
from acc_guard._workspace.searched_files import ESCALATION

GAP = "\0"
"""Stands for a line of which nothing is left. A blank one would part the list or paragraph around it."""

_OPENER = re.compile(r"(?m)^[ \t]*<!-- ?(?P<name>(?:acc-guard|openclaw)[\w:-]{0,60}?[:-])(?:begin|start)\b")
_CLOSER = re.compile(r"(?m)^[ \t]*<!-- ?([\w:-]{1,80}?)end ?-->")
_HEADING = re.compile(r"(?m)^#{1,6} ")
_OUR_FILE = re.compile(r"(?m)^<!-- (?:Written by `?acc-guard |acc-guard:(?:entry|episode) )")
# A line of our block of added notes, which somebody has moved out of it.
_OUR_NOTE = re.compile(r"(?m)^[^\n]*<!-- acc-guard:note [^\n]*+")
_PROMOTED = re.compile(r"(?m)^<!-- openclaw-memory-promotion:[^\n]*+\n- [^\n]*\[score=[^\n]*+")
_ENVELOPE = re.compile(
    r"(?m)^[^\n]{0,200}\(untrusted(?: metadata|, for context)\):[ \t]*\n```json\n(?:(?!```)[^\n]*+\n){0,200}+```"
)
# A comment that opens within a line ends with its paragraph, or a mere mention would hide whole sections.
_CODE_OR_COMMENT = re.compile(r"(?m)`[^`\n]++`|^[ \t]*<!--|<!--(?=(?:(?!\n[ \t]*[\n#]|<!--)[\s\S])*?-->)")


def tokens_of(text: str) -> list[Token]:
    # With HTML on, a heading or a fence right under <details> would not count as one.
    return parser_without("html_block", "lheading", "reference").parse(text)


def cleaned(text: str, skipped: list[Skip]) -> str:
    text = _without_blocks(text, skipped)
    if _OUR_FILE.search(text):
        skipped.append(Skip("", "written by acc-guard"))
        return ""
    for sign, pattern, reason in (
        (MARK, ESCALATION, "a message of acc-guard"),
        ("acc-guard:note", _OUR_NOTE, "a note that acc-guard wrote"),
        ("openclaw-memory-promotion", _PROMOTED, "OpenClaw's copy of a daily note"),
        ("(untrusted", _ENVELOPE, "a channel's metadata"),
    ):
        if sign in text:
            text = _cut(text, [(*match.span(), reason) for match in pattern.finditer(text)], skipped)
    return _without_comments(text, skipped) if "<!--" in text else text


def _without_blocks(text: str, skipped: list[Skip]) -> str:
    spans, at, closers = [], 0, defaultdict[str, list[int]](list)
    for closer in _CLOSER.finditer(text):
        closers[closer[1]].append(closer.end())
    while opener := _OPENER.search(text, at):
        name = opener["name"]
        if (index := bisect(closers[name], opener.end())) < len(closers[name]):
            at, reason = closers[name][index], "a block that {} wrote"
        else:
            heading = _HEADING.search(text, opener.end())
            at, reason = heading.start() - 1 if heading else len(text), "a block of {} with no end, up to a heading"
        spans.append((opener.start(), at, reason.format("acc-guard" if name.startswith("acc") else "OpenClaw")))
    return _cut(text, spans, skipped)


def _without_comments(text: str, skipped: list[Skip]) -> str:
    fenced = lines_within(tokens_of(text), "fence")
    spans, at, line, last_closer = [], 0, 0, text.rfind("-->")
    while (found := _CODE_OR_COMMENT.search(text, at)) and found.start() < last_closer:
        line += text.count("\n", at, found.start())
        at = found.end()
        if found[0].endswith("<!--") and line not in fenced:
            at = text.index("-->", found.start()) + len("-->")
            line += text.count("\n", found.start(), at)
            spans.append((found.start(), at, "a comment"))
    return _cut(text, spans, skipped)


def _cut(text: str, spans: list[tuple[int, int, str]], skipped: list[Skip]) -> str:
    kept, done, line = [], 0, 1
    for start, end, reason in spans:
        line += text.count("\n", done, start)
        skipped.append(Skip(f"line {line}", reason))
        line += (breaks := text.count("\n", start, end))
        kept += [text[done:start], GAP + f"\n{GAP}" * breaks]
        done = end
    if not spans:
        return text
    lines = "".join([*kept, text[done:]]).split("\n")
    return "\n".join((each.replace(GAP, "").rstrip() or GAP) if GAP in each else each for each in lines)
