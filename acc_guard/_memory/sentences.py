"""Cuts a note into sentences, and tells those that say what to do or how things are from chatter. It does no I/O."""

from acc_guard._failures.patterns import lazy_regex
from acc_guard._words import is_irregular

_LIMIT, _LONGEST = 300, 600
_START = r"(?:^|[.!;:,\n]\s*)[-*>\s]*(?:please )?"
_GUIDANCE = lazy_regex(
    rf"(?i){_START}(?:always|never|don['’]t|do not|avoid|prefer|use|run|keep|make sure|remember|only|enable|disable|set"
    r"|check|pin|deploy|ensure|turn o(?:n|ff)|lessons?|rule|decision|principle|takeaway|whenever)"
    r"\b(?! (?:mind|worry|it up|going|been))"
    r"|\b(?:must|should|shall|prefers|decided|forbidden|(?:not )?allowed|required|lesson learn\w+|ought to)\b"
    r"|\b(?:next time|from now on|in (?:the )?future|going forward|note (?:to|for) (?:self|future))\b"
    r"|\b(?:we|user) (?:always|never)\b"
    r"|必须|不要|不能|不得|禁止|严禁|切勿|务必|总是|始终|永远|应该|一定要|记得|记住|教训|原则|决策|决定|偏好|喜欢|前要|前先"
)
_COMMAND = lazy_regex(r"(?:^|[.:;,] |\n)[-*>\s]*([A-Za-z]+) (?:the|an?|each|every|any) (?!day|night|week)[a-z]")
"""A bare verb with its object, as in "weigh the parcel", is a command."""
_NO_VERB = lazy_regex(
    r"\w*(?:ed|ing|ly|[^s]s)|a(?:bout|fter|ll|lso|nd|t|gain|re)|b(?:ut|y|efore|ecause|oth|ehind|etween)|f(?:or|rom)|i[fn]"
    r"|into|just|half|like|maybe|no[tw]|o(?:[fnr]|nce|nly|ver)|per|quite|s(?:o|ince|uch|till)|t(?:o|hen|hat|hough|oday)"
    r"|un(?:der|til)|w(?:h\w+|ith\w*|ere)|did|had|left|read|cut|hit|yet"
)
_STANDING = lazy_regex(
    r"(?i)\b(?:is|are|uses?|runs?|lives|listens|depends|requires|needs|expires?|starts|owns|takes|supports|likes|has"
    r"|always|never|happens?|works|wants|goes|allows)\b(?! \w+ing\b)|\w: \S|是|使用|位于|依赖|需要|为|运行|每[天周月]"
)
_PASSING = lazy_regex(
    r"(?i)\b(?:i|i'm|you|he|she|today|tonight|yesterday|tomorrow|thanks|thank|hello|hi|hey|lol|wow|ok|okay)\b"
    r"|^(?:it|that|this|there|here)\b|[!！]|今天|昨天|明天|谢谢|你好|哈哈"
)
_PIECE = lazy_regex(
    r"(?P<fence>`{3,}|~{3,})(?s:.*?)(?:(?P=fence)|\Z)\s*"
    r'|(?:["“][^"”\n]{1,300}?(?:(?=[.!?]["”])|["”])|'
    r"`[^`\n]+`|\b(?:e\.g|i\.e|vs|etc|Mr|Ms|Dr)\.|(?<![^\n])\d+\.|(?!```|~~~|[.!?][\"”')]?(?:\s|$))[^\n。！？])+"
    r"(?:[.!?。！？]+[\"”')]?)?\s*"
)
_OPENING = lazy_regex(
    r"^(?:[-*+•>] +|\d+[.)] +)?(?:\[?\d\d?:\d\d\]?[ :-]+)?(?:\*\*[^*]{1,60}(?:\*\* ?[-\u2013\u2014:]|:\*\*) +)?"
)
_LAST_GAP = lazy_regex(r"(?s).*(?=[\s，；、])")
_MIN_WORDS = 3


def is_guidance(text: str) -> bool:
    """Return whether a text says what to do."""
    if text.rstrip().endswith(("?", "？")):
        return False
    verbs = (verb.lower() for verb in _COMMAND.findall(text))
    return bool(_GUIDANCE.search(text)) or any(not (_NO_VERB.fullmatch(verb) or is_irregular(verb)) for verb in verbs)


def sentences(text: str) -> list[str]:
    """Return the sentences outside code blocks, without their list marks, times and bold labels."""
    pieces = (match[0] for match in _PIECE.finditer(text) if not match["fence"])
    return [said for piece in pieces if (said := _OPENING.sub("", piece.strip()).replace("**", ""))]


def is_lasting(text: str) -> bool:
    """Return whether a text is a rule or states how things are, and is neither chatter nor a question."""
    if is_guidance(text):
        return True
    is_whole = len(text.split()) >= _MIN_WORDS or not text.isascii()
    return is_whole and bool(_STANDING.search(text)) and not (_PASSING.search(text) or text.endswith(("?", "？")))


def gist(text: str, limit: int = _LIMIT) -> str:
    """Shorten a text to whole sentences and code blocks: the first, those that give guidance, then what else fits."""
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
