"""A passage as its sentences, some of which are the fix."""

import re
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

from acc_guard._failures.redact import printable
from acc_guard._failures.text import clip
from acc_guard._workspace.evidence import cues

if TYPE_CHECKING:
    from acc_guard._workspace.evidence.blocks import Block

_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[a-z]\.[a-z]\.)\s{1,3}(?=[A-Z`*\"(])|(?<=[。！？])")
_MAX_LINE = 4000
_MAX_PIECE = 600
_MAX_PIECES = 40


class Fix(IntEnum):
    """How surely a sentence is a fix."""

    NO = 0
    ADVICE = 1
    STATED = 2


class Piece(NamedTuple):
    line: int
    text: str
    fix: int = Fix.NO


class Passage(NamedTuple):
    pieces: list[Piece]
    context: str = ""
    """The headings above it, which may name the service."""

    @property
    def text(self) -> str:
        return "\n".join(piece.text for piece in self.pieces)


def pieces_of(block: "Block", label: str | None = None, *, advice: bool = True) -> list[Piece]:
    """``label`` is that of the field which the block lies in. Without ``advice``, only the fields tell the fix."""
    found = []
    for number, line in _unwrapped(block):
        own = cues.LABEL.match(line) if block.kind == "prose" else None
        # Under "Resolution", "Notes:" still holds the fix.
        if own and not (label == "fix" and re.match("(?i)note|action|command", own["note"] or own["other"] or "")):
            label = own.lastgroup
        if cues.ATTEMPT.match(line) and label != "fix":
            # It quotes a tool, whose words are no fix. The outcome decides whether the attempt is one.
            found.append(Piece(number, printable(clip(line, _MAX_PIECE))))
            continue
        for sentence in _SENTENCE_END.split(line) if block.kind == "prose" else [line]:
            if text := printable(clip(sentence, _MAX_PIECE)):
                found.append(Piece(number, text, _fix_in(text, block.kind, label, advice)))
    return found


def _unwrapped(block: "Block") -> Iterator[tuple[int, str]]:
    """A sentence that was wrapped by hand is one line again."""
    start, text = block.line, ""
    for number, line in enumerate(block.lines, block.line):
        goes_on = block.kind == "prose" and re.match("[a-z`]", line.lstrip()) and not cues.LABEL.match(line)
        if text and goes_on and len(text) < _MAX_PIECE and not text.endswith((".", "!", "?")):
            text += f" {line.strip()}"
        else:
            yield start, text
            start, text = number, clip(line.strip(), _MAX_LINE)
    yield start, text


def _fix_in(text: str, kind: str, label: str | None, advice: bool) -> Fix:
    own = cues.LABEL.match(text)
    said = text[own.end() :] if own else text
    if cues.PLACEHOLDER.fullmatch(said) or cues.MERE_RETRY.fullmatch(said) or cues.NO_FIX.search(text):
        return Fix.NO
    if kind != "code" and (cues.DOUBT.search(text) or cues.RULE_TO_RETRY.search(text)):
        return Fix.NO
    if label == "fix":
        # "Resolved: 2026-04-02" and "Commit: 1a2b3c" are bookkeeping.
        return Fix.NO if re.match(r"(?i)\W*(?:resolved|commit(?:/pr)?)\W*:", text) else Fix.STATED
    if kind in ("code", "heading") or (label == "error" and not advice):
        return Fix.NO
    # What an error itself advises is in quotes or backticks, and is no finding of the writer's.
    unquoted = text if kind == "log" else re.sub(r'`[^`]*`|"[^"]*"', _masked, text)
    if stated := cues.STATED_FIX.search(unquoted):
        return Fix.NO if _says_nothing(stated) else Fix.STATED
    is_free = advice and kind == "prose" and label in (None, "note")
    cue = cues.ADVICE if is_free else cues.ARROW_TO_COMMAND if kind == "prose" and label == "error" else None
    return Fix.ADVICE if cue and cue.search(unquoted) else Fix.NO


def _masked(quoted: re.Match[str]) -> str:
    return quoted[0] if quoted[0].startswith("`") and cues.COMMAND.match(quoted[0], 1) else "X"


def _says_nothing(stated: re.Match[str]) -> bool:
    """As in "went away after an hour", "retried and it worked" and '"fix": null'."""
    before, after = stated.string[: stated.start()], stated.string[stated.end() :]
    if re.search(r"(?i)(?:\b(?:by|with|after|when|once|is|was)|[:=])$", stated[0]):
        return bool(cues.MERE_RETRY.fullmatch(after) or cues.PLACEHOLDER.fullmatch(after.split(",")[0]))
    return bool(
        cues.MERE_RETRY.fullmatch(after) and cues.MERE_RETRY.fullmatch(re.split("[,;:]", before.rstrip(", "))[-1])
    )


def settled(pieces: list[Piece], titles: Sequence[str] = ()) -> Passage:
    """The passage, with only those fixes that the rest of it leaves standing."""
    context = printable(clip(" / ".join(titles), _MAX_PIECE))
    whole = "\n".join([*titles, *(piece.text for piece in pieces)])
    pieces = list(pieces)
    attempts = [index for index, piece in enumerate(pieces) if cues.ATTEMPT.match(piece.text)]
    if attempts and cues.SUCCEEDED.search(whole):
        last = pieces[attempts[-1]]
        action = last.text.rpartition("->")[0] or last.text
        pieces[attempts[-1]] = last._replace(fix=Fix.NO if cues.MERE_RETRY.fullmatch(action) else Fix.STATED)
    stands = not cues.WITHDRAWN.search(whole)
    if cues.SWEEP.search(whole):
        stands = stands and bool(cues.TRIAGED.search(whole))
        pieces = [piece._replace(fix=Fix.NO) if cues.REVIEW.search(piece.text) else piece for piece in pieces]
    for index in reversed(range(len(pieces))):
        piece = pieces[index]
        if not stands:
            pieces[index] = piece._replace(fix=Fix.NO)
        elif cues.NO_FIX.search(piece.text) and not cues.ATTEMPT.match(piece.text):
            stands = False
    return Passage(_shortened(pieces), context)


def _shortened(pieces: list[Piece]) -> list[Piece]:
    """Of a long traceback or story, the start, the fix and what states an error."""
    if len(pieces) <= _MAX_PIECES:
        return pieces
    fixes = [index for index, piece in enumerate(pieces) if piece.fix][: _MAX_PIECES // 4]
    errors = [index for index, piece in enumerate(pieces) if cues.TROUBLE.search(piece.text)]
    wanted = dict.fromkeys([0, *fixes, *errors[:10], *reversed(errors), *range(_MAX_PIECES)])
    return [pieces[index] for index in sorted(list(wanted)[:_MAX_PIECES])]
