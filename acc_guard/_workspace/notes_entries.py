"""Cuts the text under one heading into the entries that its writer would count.

An entry is a list item with all that is indented under it, a paragraph, a line that opens with its time, or what stands
between two ``§`` lines. A block that cannot be understood without the one before it joins that one.
"""

import re
import textwrap
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from acc_guard._workspace.markdown import Vocabulary

SOFT_LIMIT = 1500
HARD_LIMIT = 15_000

ITEM = re.compile(r" {0,3}(?:[-*+•]|(?P<number>\d{1,3})[.)])\s+")
OWN_LINE = re.compile(r"§\s*$|•|[*\[(]{0,3}(?:\d\d?:\d\d|\d{4}-\d\d-\d\d)(?:[*\])T:]| [-\u2013\u2014|]| ?[^\sa-z\d.,])")
"""Matches a line that starts a block, although Markdown reads it as more of the paragraph above."""

_LABEL = re.compile(r"[\W_]{0,8}([^\W\d][^:：\n]{0,30})[:：]")
_STORY = Vocabulary(
    {
        "opens": "problem,issue,error,bug,symptom,symptoms,incident,mistake,task,goal,context,situation,question,q,"
        "what happened,问题,错误,现象,任务,背景",
        "cause": "cause,root cause,reason,why,rationale,原因,根因",
        "attempt": "tried,attempt,attempts,action,actions,steps",
        "fix": "fix,fixed,solution,resolution,workaround,answer,a,how to apply,解决,解决方案,修复",
        "result": "result,outcome,impact,结果,影响",
        "lesson": "lesson,lesson learned,takeaway,prevention,next time,教训,预防",
    }
)
_REFERS_BACK = re.compile(
    r"(?:It|Its|They|Their|He|She|His|Her|That|These|Those|Both|Then|So|But|However|Otherwise|Instead|Therefore"
    r"|This (?:is|was|means|caused|makes|made))\b|[→↳]|[-=]>|所以|因此|但是|然后|否则|[它他她]"
)
_ATTACHED = re.compile(r"\s*(?:```|~~~|[>|])|    |\t")
_INTRODUCES = re.compile(r"(?s).*[:：][*_]*|\*\*[^*\n]{1,80}\*\*")
_PROCEDURE = re.compile(r"(?i)\b(?:steps?|how to|procedure|process|workflow|checklist|runbook|routine)\b|步骤|流程")
_WORD = re.compile(r"[\u2e80-\u9fff]{1,2}|[^\s\u2e80-\u9fff]+")


class Block(NamedTuple):
    line: int
    text: str
    """Its lines, each with its line end."""


def entries(blocks: list[Block], heading: str) -> Iterator[Block]:
    if any(map(_is_sign, blocks)):
        groups: Iterable[list[Block]] = (list(group) for is_sign, group in groupby(blocks, _is_sign) if not is_sign)
    else:
        groups = _groups(blocks, is_procedure=bool(_PROCEDURE.search(heading)))
    for group in groups:
        yield from packed(group)


def _is_sign(block: Block) -> bool:
    return block.text.strip() == "§"


def _groups(blocks: list[Block], *, is_procedure: bool) -> Iterator[list[Block]]:
    group: list[Block] = []
    lead: list[Block] = []  # The line that introduces a list is repeated with each item.
    roles: set[str] = set()
    for block in blocks:
        item, role = ITEM.match(block.text), _role(block)
        if group and _introduces(group[-1]):
            is_list_of_entries = item and not item["number"] and not roles and len(group[-1].text) < SOFT_LIMIT // 10
            lead, joins = group[-1:] if is_list_of_entries else [], True
            is_procedure |= bool(item and item["number"])
        elif role:
            joins = role not in roles and (role != "opens" or bool(roles))
        elif item and group and ITEM.match(group[-1].text) and not lead:
            # The items under "Fix:" are its value.
            joins = bool(item["number"] and is_procedure) or bool(roles and not ITEM.match(group[0].text))
        else:
            joins = False
        lead = lead if item else []
        if group and not (joins or _continues(group[-1], block)):
            yield group
            group, roles = [Block(block.line, each.text) for each in lead], set()
        group.append(block)
        roles |= {role} - {""}
    if group:
        yield group


def _words_of(block: Block) -> str:
    return block.text[item.end() if (item := ITEM.match(block.text)) else 0 :].strip()


def _role(block: Block) -> str:
    return _STORY.role(label[1]) if (label := _LABEL.match(_words_of(block))) else ""


def _introduces(block: Block) -> bool:
    return not ITEM.match(block.text) and bool(_INTRODUCES.fullmatch(block.text.strip()))


def _continues(before: Block, block: Block) -> bool:
    """Return whether a block is code, a quotation or a table, refers back, or adds a word or two to a list of such."""
    if _ATTACHED.match(block.text) or _REFERS_BACK.match(_words_of(block)):
        return True
    return all(ITEM.match(each.text) and len(_WORD.findall(_words_of(each)[:80])) < 3 for each in (before, block))


def packed(blocks: Iterable[Block]) -> Iterator[Block]:
    """Join blocks up to the soft limit, from the front, so that appending to a file changes only the last."""
    first, body = 0, ""
    for line, block in blocks:
        for piece in [block] if len(block) <= HARD_LIMIT else _lines_of(block):
            # A line that introduces a long block stays with it.
            if len(body) + len(piece) > SOFT_LIMIT and len(body) > SOFT_LIMIT // 10:
                yield Block(first, body.strip())
                body = ""
            first, body = first if body else line, body + piece
    if body.strip():
        yield Block(first, body.strip())


def _lines_of(block: str) -> Iterator[str]:
    for line in block.splitlines():
        for start in range(0, len(line) or 1, HARD_LIMIT):  # Wrapping one endless word takes quadratic time.
            part = line[start : start + HARD_LIMIT]
            yield from (f"{piece}\n" for piece in (textwrap.wrap(part, SOFT_LIMIT) if part[SOFT_LIMIT:] else [part]))
