"""Evidence that needs both messages: the same "no" answers a question and rejects a statement."""

import re
from collections.abc import Iterator

from acc_guard._transcripts.corrections import words
from acc_guard._transcripts.corrections.cues import FAINT, LIKELY, STRONG, SURE, Sign

_ASKED = re.compile(
    r"\?|吗|要不要|是否|^(?:do|did|would|will|are|is|can|shall|should|have|want) (?:you|i|we|me|there|that|it)\b"
    r"|let me know|anything else",
    re.MULTILINE,
)
_CLAIMED = re.compile(
    r"\b(?:done|fixed|added|updated|implemented|created|changed|removed|resolved|pushed|committed|deployed|passes|pass"
    r"|passing|works|sent|should work|now|complete|ready)\b|✅|已|完成|好了"
)
_NO = re.compile(
    r"(?:(?:no|nope|nah)\b[ ,]*)+(?:$|(?<=,)|(?<=, )|-|(?=(?:i|it|that|this|you|we|the|use|do|not|just|let|please)\b))"
    r"|不是?的?(?:,|$)",
    re.MULTILINE,
)
_CONTENT = re.compile(
    r"[\s,-]*(?:¤|(?:that|it|this) (?:is|will be|sounds|looks) (?:all|it|fine|ok|okay|good|great|perfect|everything)"
    r"|i am (?:good|fine|ok|all set)|i (?:agree|do not think so|have not|do not mind)|all good|go ahead|not (?:yet|now))"
)
_ACTUALLY = re.compile(r"^(?:(?:wait|no),? )?actually\b,? ?(.*)", re.MULTILINE)
_NEW_WISH = re.compile(
    r"(?:can|could|would|let us|yes|yeah|please|i (?:would|will|am|need|want|think|do|have|also|just|like|love)"
    r"|before|while|one more|also|go ahead|do you|what|how|is there)\b|.*(?:¤|\b(?:also|too|as well)\b)|$"
)
_PRAISE = re.compile(r"\b(?:good|great|nice|perfect|excellent|awesome|fine|brilliant|love|thanks|thank you)\b|很好|很棒|谢谢")
_OBJECTION = re.compile(r"(?:wait,? )?but\b|但是?|可是")
_PAUSE = re.compile(r"(?:wait|hold on|hang on|hmm)\b|等等|等一下")
_RESERVATION = re.compile(r"\b(?:but|however|though)\b")
_ERROR = re.compile(r"Traceback \(most|^(?:[\w.]{0,60}(?:Error|Exception)|error|fatal|panic):|\bFAIL(?:ED)?\b", re.M)
_NEW_TOPIC = re.compile(r"\b(?:unrelated|separately|(?:new|another|next|different) (?:task|topic|bug|issue))\b|另外")
_REQUEST = re.compile(
    r"(?:(?:please|now|next|also|then|can you|could you|let us),? )*(?:add|write|create|make|build|implement|fix|draft"
    r"|send|find|list|show|explain|summari[sz]e|book|schedule|document|describe|generate|refactor|rename|update)\b"
    r"|请?帮我|请?(?:写|添加|创建|实现|修复|生成|解释)"
)
_YES = re.compile(r"(?:yes|yep|yup|yeah|sure|great|perfect|thanks|thank you)\b|好的|可以")


def signs(assistant_text: str, user_text: str, said: str, claims: str, found: list[Sign]) -> Iterator[Sign]:
    """What the opening of the reply and the assistant's message add to the cues that were found, or take away."""
    before = words.spelled(assistant_text[-300:])
    if no := _NO.match(claims):
        yield from _refusal(claims[no.end() :], asked=bool(_ASKED.search(before)))
    if actually := _ACTUALLY.search(claims):
        content = _NEW_WISH.match(actually[1]) or _PRAISE.search(actually[1])
        yield Sign(FAINT) if content else Sign(STRONG, "factual_error")
    if _OBJECTION.match(claims):
        yield Sign(STRONG)
    elif _PAUSE.match(said) or _RESERVATION.search(claims):
        yield Sign(FAINT)
    broken = any(sign.name in ("broken_result", "incomplete_work") and sign.points >= LIKELY for sign in found)
    pasted = _ERROR.search(user_text[:4000])
    if (broken or pasted) and _CLAIMED.search(f"{assistant_text[:300]}\n{before}".lower()):
        yield Sign(FAINT if broken else LIKELY, "broken_result")
    if _NEW_TOPIC.search(claims) or _REQUEST.match(claims):
        yield Sign(-LIKELY)
    elif _YES.match(said):
        yield Sign(-FAINT)


def is_praise(sentence: str) -> bool:
    return bool(_PRAISE.search(sentence)) and not re.search(r"\b(?:not|no|never|but)\b|[不没但]", sentence)


def _refusal(rest: str, *, asked: bool) -> Iterator[Sign]:
    if not _CONTENT.match(rest):
        yield Sign(FAINT if asked else SURE)
