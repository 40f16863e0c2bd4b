"""Evidence against: a reply that moves on, asks or answers may use the words of a complaint without being one."""

import re
from collections.abc import Iterator

from acc_guard._transcripts.corrections import pushback
from acc_guard._transcripts.corrections.cues import FAINT, LIKELY, SURE, Sign
from acc_guard._transcripts.corrections.pair import Pair

_NEW_TOPIC = re.compile(
    r"(?:.{0,20}[\n,] ?)?(?:(?:an? |the |one |now )?(?:unrelated|separately|(?:new|another|next|different) "
    r"(?:task|topic|feature|bug|issue|thing))\b|next(?: up)?[,:]|implement (?:the following|this) plan|另外)"
)
_THINKING_ALOUD = re.compile(
    r"(?:also,? |just )?(?:(?:i am )?wondering|i wonder|(?:so|if) i understand|to (?:confirm|be sure|recap)"
    r"|(?:quick )?q(?:uestion)?[:,]|(?:getting |going )?back to|(?:wh)?oops)"
)
_NEW_START = re.compile(r"(?:hi|hello)\b|请?帮我|请?(?:写|添加|创建|实现|修复|生成|解释)")
_NUMBERED = re.compile(r"\s*1[.):].*\s2[.):]", re.DOTALL)
_YES = re.compile(r"(?:yes|yep|yup|yeah|sure|great|perfect|thanks|thank you)\b|好的|可以")
_SHORT_QUESTION = 120
_LONG_REPLY = 250


def signs(pair: Pair, found: list[Sign]) -> Iterator[Sign]:
    request = pushback.request_length(pair.claims)
    if _NEW_TOPIC.match(pair.claims):
        yield Sign(-SURE)
    elif _NEW_START.match(pair.claims) or 0 < request == len(pair.claims) or _discusses(pair):
        yield Sign(-LIKELY)
    elif request or _YES.match(pair.said):
        yield Sign(-FAINT)
    lone_mark = [(sign.mark, sign.points) for sign in found if sign.points > FAINT] == [(True, LIKELY)]
    if lone_mark and not pair.points_back(pair.claims):
        yield Sign(-LIKELY)
    yield from [Sign(-FAINT)] * (len(pair.claims) // _LONG_REPLY)
    # An assistant that only asked has made no mistake yet, and the reply is probably the answer.
    if len(pair.before) < _SHORT_QUESTION and all(line.endswith("?") for line in pair.before.splitlines()):
        yield Sign(-LIKELY)


def _discusses(pair: Pair) -> bool:
    """The user checks their own understanding, or answers a list of questions."""
    if _THINKING_ALOUD.match(pair.claims) or _THINKING_ALOUD.match(pair.said.removeprefix("ok, ")):
        return True
    return pair.asked and bool(_NUMBERED.match(pair.user_text[:2000]))
