"""Without a model: which notes are meant to last, and the part of one that is its fact."""

import re

_LIMIT, _LONGEST = 300, 600
_START = r"(?:^|[.!;:,\n]\s*)[-*>\s]*(?:please )?"
_GUIDANCE = re.compile(
    rf"(?i){_START}(?:always|never|don['’]t|do not|avoid|prefer|use|run|keep|make sure|remember|only|enable|disable|set"
    r"|check|pin|deploy|ensure|turn o(?:n|ff)|lessons?|rule|decision|principle)\b(?! (?:mind|worry|it up|going|been))"
    r"|\b(?:must|should|shall|prefers|decided|forbidden|(?:not )?allowed|required|lesson learn\w+)\b"
    r"|\b(?:we|user) (?:always|never)\b"
    r"|必须|不要|不能|不得|禁止|严禁|切勿|务必|总是|始终|永远|应该|一定要|记得|记住|教训|原则|决策|决定|偏好|喜欢|前要|前先"
)
_STANDING = re.compile(
    r"(?i)\b(?:is|are|uses?|runs?|lives|listens|depends|requires|needs|expires?|starts|owns|takes|supports|likes|has"
    r"|always|never|happens?|works|wants|goes|allows)\b(?! \w+ing\b)|\w: \S|是|使用|位于|依赖|需要|为|运行|每[天周月]"
)
_PASSING = re.compile(
    r"(?i)\b(?:i|i'm|you|he|she|today|tonight|yesterday|tomorrow|thanks|thank|hello|hi|hey|lol|wow|ok|okay)\b"
    r"|^(?:it|that|this|there|here)\b|[!！]|今天|昨天|明天|谢谢|你好|哈哈"
)
_PIECE = re.compile(
    r"(?P<fence>`{3,}|~{3,})(?s:.*?)(?:(?P=fence)|\Z)\s*"
    r"|(?:`[^`\n]+`|\b(?:e\.g|i\.e|vs|etc|Mr|Ms|Dr)\.|(?<![^\n])\d+\.|(?!```|~~~|[.!?][\"')]?(?:\s|$))[^\n。！？])+"
    r"(?:[.!?。！？]+[\"')]?)?\s*"
)
_LAST_GAP = re.compile(r"(?s).*(?=[\s，；、])")
_MIN_WORDS = 3


def is_guidance(text: str) -> bool:
    """Whether it says what to do."""
    return bool(_GUIDANCE.search(text)) and not text.rstrip().endswith(("?", "？"))


def is_lasting(text: str) -> bool:
    """A rule, or a statement of how things are: neither chatter nor a question."""
    if is_guidance(text):
        return True
    is_whole = len(text.split()) >= _MIN_WORDS or not text.isascii()
    return is_whole and bool(_STANDING.search(text)) and not (_PASSING.search(text) or text.endswith(("?", "？")))


def gist(text: str, limit: int = _LIMIT) -> str:
    """Whole sentences and code blocks, in their order: the first, those that give guidance, then what else fits."""
    if len(text := text.strip()) <= limit:
        return text
    pieces = [match[0] for match in _PIECE.finditer(text)] or [text]
    first = next((n for n, piece in enumerate(pieces) if not piece.startswith(("```", "~~~", "#"))), 0)
    if len(pieces[first]) > limit * _LONGEST // _LIMIT:
        return _cut(pieces[first].lstrip("`~"), limit)
    chosen, size = {first}, len(pieces[first])
    for n, piece in enumerate(pieces):
        if n != first and is_guidance(piece) and size + len(piece.rstrip()) <= limit:
            chosen.add(n)
            size += len(piece)
    for n, piece in enumerate(pieces):
        if n not in chosen:
            if size + len(piece.rstrip()) > limit:
                break
            chosen.add(n)
            size += len(piece)
    return "".join(pieces[n] for n in sorted(chosen)).strip()


def _cut(text: str, limit: int) -> str:
    head = text[: limit - 3]
    return (whole[0] if (whole := _LAST_GAP.match(head)) else head).rstrip() + "..."
