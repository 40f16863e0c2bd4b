"""Grouping a file's blocks into passages, each about one error at most, and marking their fixes."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

from acc_guard._workspace.evidence import blocks, cues
from acc_guard._workspace.evidence.blocks import Block
from acc_guard._workspace.evidence.pieces import Passage, Piece, pieces_of, settled
from acc_guard._workspace.evidence.words import telling_words

_NOTES = re.compile(r"(?i)(?!.*(?:^|/)logs?/.*\.txt$).*(?:\.(?:md|mdx|markdown|txt|rst)|(?:^|/)[^./]+)")
_MAX_BLOCKS = 40
_LOG_REACH = 5


def passages(name: str, text: str, first_line: int = 1) -> list[Passage]:
    """Of passages that differ only in their times, as a log's do, the last."""
    is_notes = _NOTES.fullmatch(name)
    found = _of_notes(blocks.of_markdown(text, first_line)) if is_notes else _of_log(blocks.of_log(text, first_line))
    return list({_timeless(passage): passage for passage in found if passage.pieces}.values())


def _timeless(passage: Passage) -> str:
    text = " ".join([passage.context, *(f"{piece.text}{piece.fix}" for piece in passage.pieces)])
    return re.sub(r"\d{1,4}(?:[-:.T]\d{1,9}){2,7}", "", text)


def _of_log(lines: Iterable[Block]) -> Iterator[Passage]:
    """A log is mostly noise, so only a line that calls itself a fix is one, and only for the error just above."""
    error: list[Piece] = []
    for block in lines:
        is_trouble, stated = cues.TROUBLE.search(block.text), cues.STATED_FIX.search(block.text)
        is_near = bool(error) and block.line - error[-1].line <= _LOG_REACH
        if is_near and (stated or cues.NO_FIX.search(block.text)) and not _states_an_error(block.text):
            error += pieces_of(block)
        elif is_trouble:
            yield settled(error)
            error = pieces_of(block)
    yield settled(error)


def _states_an_error(text: str) -> bool:
    """Before any talk of a fix, that is: "fixed by raising the timeout" states none."""
    trouble = cues.TROUBLE.search(text)
    marks = [found.start() for cue in (cues.STATED_FIX, cues.NO_FIX) if (found := cue.search(text))]
    return trouble is not None and trouble.start() < min(marks, default=len(text))


@dataclass
class _Group:
    titles: list[Block]
    """The headings above it, outermost first."""
    is_record: bool = False
    is_titled: bool = False
    """Whether its own heading states the error."""
    blocks: list[Block] = field(default_factory=list)
    pieces: list[Piece] = field(default_factory=list)
    has_error: bool = False

    @property
    def has_fix(self) -> bool:
        return any(piece.fix for piece in self.pieces)

    def add(self, block: Block, label: str | None) -> None:
        self.blocks.append(block)
        self.pieces += pieces_of(block, label, advice=not self.is_record)
        self.has_error = self.has_error or label == "error" or bool(cues.TROUBLE.search(block.text))

    def takes(self, block: Block, under_field: bool) -> bool:
        if self.is_record or not self.blocks:
            return True
        if len(self.blocks) >= _MAX_BLOCKS:
            return False
        first, last = self.blocks[0], self.blocks[-1]
        if label := cues.LABEL.match(block.text):
            return not (label["error"] and self.has_error and (self.has_fix or cues.LABEL.match(first.text)))
        if under_field:
            return True
        if block.kind == "code":
            return not (self.has_fix and cues.TROUBLE.search(block.text))
        if _states_an_error(block.text):
            return not self.has_error and not block.is_item and not self.has_fix
        is_child = block.depth > first.depth and (first.is_item or last.is_item or _leads_on(last))
        is_against = any(cue.search(block.text) for cue in (cues.NO_FIX, cues.WITHDRAWN))
        is_warning = not self.has_fix and cues.PROHIBITION.search(block.text) and not cues.ADVICE.search(block.text)
        if is_child or _leads_on(last) or is_against or is_warning:
            return self.has_error or self.is_titled
        if self.has_fix:
            return self.is_titled
        if self.is_titled or (self.has_error and (last.kind == "code" or cues.STATED_FIX.search(block.text))):
            return True
        # The next line of a day's notes is as likely to be about lunch.
        return self.has_error and not telling_words(block.text).isdisjoint(telling_words(first.text))

    def passage(self) -> Passage:
        return settled(self.pieces, [title.text for title in self.titles])


def _leads_on(block: Block) -> bool:
    return block.text.rstrip("*_ ").endswith((":", "："))


def _of_notes(found: Iterable[Block]) -> Iterator[Passage]:
    group, heading_label, label, header = _Group([]), None, None, None
    for block in chain.from_iterable(map(_by_error, found)):
        if block.kind == "heading":
            if _is_field(block, group):
                heading_label = label = _label_of(cues.FIELD.fullmatch(block.text)) or "other"
                if label == "error" and group.has_fix and not group.is_record:
                    yield group.passage()
                    group = _Group(group.titles)
                group.pieces += pieces_of(block, "other") if ":" in block.text else []
            else:
                yield group.passage()
                group, heading_label, label = _opened(block, group.titles), None, None
        elif block.kind == "cycle_end":
            # A cycle of ours with no fix only says the error back, in the very words that are searched for.
            if group.is_record and not any(piece.fix for piece in group.passage().pieces):
                group, heading_label, label = _Group(group.titles[:-1]), None, None
        elif block.kind == "header":
            header = block
        elif block.kind == "row" and header and not group.is_record:
            yield settled(_row(block, header), [title.text for title in group.titles])
        else:
            if not group.takes(block, heading_label is not None):
                yield group.passage()
                group, label = _Group(group.titles), None
            group.add(block, label)
            # "Fix:" on a line of its own labels the list or the code below it.
            if last := cues.LABEL.match(block.lines[-1]):
                label = _label_of(last) if last.end() == len(block.lines[-1]) else heading_label
            elif not block.is_item:
                label = heading_label
    yield group.passage()


def _by_error(block: Block) -> Iterator[Block]:
    """People leave no blank line between two errors, so a line that states a second one starts a block."""
    start, has_error = 0, False
    for index, line in enumerate(block.lines if block.kind == "prose" and block.lines[1:] else ()):
        if _states_an_error(line):
            if has_error and not re.match("[a-z`]", line.lstrip()) and not block.lines[index - 1].endswith(":"):
                yield replace(block, line=block.line + start, lines=block.lines[start:index])
                start = index
            has_error = True
    yield replace(block, line=block.line + start, lines=block.lines[start:]) if start else block


def _is_field(heading: Block, group: _Group) -> bool:
    if not group.titles or heading.depth <= group.titles[-1].depth or cues.RECORD.match(heading.text):
        return False
    return group.is_record or bool(cues.FIELD.fullmatch(heading.text))


def _opened(heading: Block, above: list[Block]) -> _Group:
    return _Group(
        [*(title for title in above if title.depth < heading.depth), heading],
        # "# Self-heal log" is a file of entries, and "# Self-Heal Cycle - 2026-03-12" is one.
        is_record=bool(cues.RECORD.match(heading.text) and re.search(r"[\d:]", heading.text)),
        is_titled=bool(cues.TROUBLE.search(heading.text) and not cues.TOPIC.fullmatch(heading.text)),
        pieces=pieces_of(heading, "other"),
    )


def _label_of(match: re.Match[str] | None) -> str | None:
    return match.lastgroup if match else None


def _row(row: Block, header: Block) -> list[Piece]:
    cells, titles = (re.split(r"(?<!\\)\|", block.text.strip().strip("|")) for block in (row, header))
    found = []
    for cell, title in zip(cells, titles, strict=False):
        text = f"Status: {cell}" if title.strip(" *").lower() == "status" else cell
        found += pieces_of(Block("prose", row.line, [text]), "fix" if cues.FIX_COLUMN.search(title) else None)
    return found
