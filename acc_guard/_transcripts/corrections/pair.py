"""Weighs the evidence that needs both messages: the same "no" answers a question and rejects a statement."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from acc_guard._failures.patterns import lazy_regex
from acc_guard._transcripts.corrections import cues, phrases
from acc_guard._transcripts.corrections.cues import FAINT, LIKELY, STRONG, SURE, Sign

_ASKED = lazy_regex(
    r"\?|吗|要不要|是否|^(?:do|did|would|will|are|is|can|shall|should|have|want) (?:you|i|we|me|there|that|it)\b"
    r"|let me know|anything else",
    re.MULTILINE,
)
_CLAIMED = lazy_regex(
    r"\b(?:done|fixed|added|updated|implemented|created|changed|removed|resolved|pushed|committed|deployed|passes|pass"
    r"|passing|works|sent|should work|now|complete|ready)\b|✅|已|完成|好了"
)
_NO = lazy_regex(
    r"(?:(?:wait|actually),? )?(?:(?:no|nope|nah)\b[ ,]*)+"
    r"(?:$|(?<=,)|(?<=, )|-|(?=(?:i|it|that|this|you|we|the|use|do|not|just|let|please|wait)\b))|不是?的?(?:,|$)",
    re.MULTILINE,
)
_CONTENT = lazy_regex(
    r"[\s,-]*(?:¤|(?:that|it|this) (?:is|will be|sounds|looks) (?:all|it|fine|ok|okay|good|great|perfect|everything)"
    r"|i am (?:good|fine|ok|all set)|i (?:agree|do not think so|have not|do not mind)|all good|go ahead"
    r"|first\b|not (?:yet|now))"
)
_ECHOED_DENIAL = lazy_regex(r"\s*(?:it|that|they) \w+ not$", re.MULTILINE)
_ACTUALLY = lazy_regex(r"^(?:(?:wait|no|hmm),? )?(?:actually\b|(?:it|that) is actually\b|其实|实际上),? ?(.*)", re.M)
_NEW_WISH = lazy_regex(
    r"(?:can|could|would|let us|yes|yeah|please|i (?:would|will|am|need|want|think|do|have|also|just|like|love)"
    r"|before|while|one more|go ahead|do you|what|how|is there)\b|我|还|也|.*(?:¤|\b(?:also|too|as well)\b)|$"
)
_OBJECTION = lazy_regex(r"(?:wait,? )?but\b(?! (?:first|before|also|let us|can|could|please|yes|thanks))|但是?|可是")
_FORBIDDEN = lazy_regex(
    r"^(?:(?:no|wait|but|please),? )*(?:do not|never) (?!you|we|i |know|think|mind|care|heard|been|saw|seen|knew|had).+"
    r"|^(?:别|不要)(?![忘的人担客急紧了]).+"
)
_DAY = lazy_regex(r"\b(?:mon|tues|wednes|thurs|fri|satur|sun)day|(?:周|星期)[一二三四五六日天]")
_FURTHER = lazy_regex(r"\b(?:also|too|another|return|back|then|about|try|next|now)\b|也|再")
_DENIED = lazy_regex(
    r"(?:\b(?:does|did|is|are|was|has|have|will) (?:not|no)|, not|^not) (?:an? |the |on |in |for )?(\w{3,})"
)
_RETORT = lazy_regex(r"(?:it|they|we|you|there) (?:is|are|do|does|did|can)(?P<denial> not)?(?:,| though\b)")
_NEGATIVE = lazy_regex(r"\b(?:not|no|never)\b")
_ERROR = lazy_regex(r"Traceback \(most|^(?:[\w.]{0,60}(?:Error|Exception)|error|fatal|panic):|\bFAIL(?:ED)?\b", re.M)
_POINTS_BACK = lazy_regex(r"\b(?:it|that|this|these|those|they|them|you|your)\b|^the |§")
_TERM = lazy_regex(r"[a-z0-9]{4,}|(?=([\u4e00-\u9fff]{2}))")
_COMMON = lazy_regex(
    "that|this|with|have|what|when|will|would|should|could|there|they|them|then|than|from|your|just|like|also|been"
    "|were|does|here|some|more|only|about|into|still|want|need|know|think|sure|really|very|much|going|able"
)
_STEM = 5
_FEW_WORDS = 3
_SHORT = 120


@dataclass
class Pair:
    """Holds the assistant's message and the user's reply to it.

    ``said`` is the user's own words, and ``claims`` is what those assert.
    """

    assistant_text: str
    user_text: str
    said: str
    claims: str

    @cached_property
    def before(self) -> str:
        return cues.spelled(self.assistant_text)

    @cached_property
    def asked(self) -> bool:
        return bool(_ASKED.search(self.before[-300:]))

    @cached_property
    def terms(self) -> set[str]:
        return _terms(self.before)

    def takes_up(self, text: str) -> bool:
        """Return whether the text is about something that the assistant spoke of."""
        return not self.terms.isdisjoint(_terms(text))

    def points_back(self, text: str) -> bool:
        """Return whether the text refers to the assistant's message, by a pronoun or by its subject."""
        return bool(_POINTS_BACK.search(text)) or self.takes_up(text)


def signs_for(pair: Pair, found: list[Sign]) -> list[Sign]:
    """Return what the shape of the reply and the assistant's message add to the cues that were found."""
    return [*_opening(pair), *_contradiction(pair), *_subject(pair, found)]


def _opening(pair: Pair) -> Iterator[Sign]:
    if no := _NO.match(pair.claims):
        yield from _refusal(pair, pair.claims[no.end() :])
    elif _OBJECTION.match(pair.claims):
        yield Sign(STRONG if phrases.answers_work(pair.assistant_text) or not pair.asked else FAINT)
    if actually := _ACTUALLY.search(pair.claims):
        if _NEW_WISH.match(actually[1]) or phrases.is_praise(actually[1]):
            return
        yield Sign(SURE if actually.start() == 0 and not pair.asked else STRONG, "factual_error")


def _refusal(pair: Pair, rest: str) -> Iterator[Sign]:
    # "No, it does not" agrees with a denial, and rejects anything else.
    if _CONTENT.match(rest) or (_ECHOED_DENIAL.match(rest) and " not" in pair.before[-150:]):
        return
    if not pair.asked:
        yield Sign(SURE)
        return
    # A report of work often ends in an offer. A "no" that goes on about the work itself does not answer that.
    report = "\n".join(line for line in pair.before.splitlines() if not _ASKED.search(line))
    about_the_work = phrases.answers_work(report) and not _terms(report).isdisjoint(_terms(rest))
    yield Sign(STRONG if about_the_work else FAINT)


def _contradiction(pair: Pair) -> Iterator[Sign]:
    """Yield signs that the user forbids or denies the very thing that the assistant spoke of."""
    if not pair.asked and (forbidden := _FORBIDDEN.match(pair.claims)):
        yield Sign(SURE if pair.points_back(forbidden[0]) else STRONG, "unwanted_action")
    days = set(_DAY.findall(pair.claims))
    stated = set(_DAY.findall(pair.before)) if days else days
    if stated and days.isdisjoint(stated) and not _FURTHER.search(f"{pair.claims} {pair.before}"):
        yield Sign(LIKELY, "factual_error")
    if not pair.asked and _retorts(pair):
        yield Sign(SURE, "factual_error")
    for denied in () if pair.asked or pair.claims.endswith("?") else _DENIED.finditer(pair.claims):
        if denied.start() <= _SHORT and pair.takes_up(denied[1]) and f"not {denied[1]}" not in pair.before:
            yield Sign(STRONG if denied[0].startswith((",", "not")) else LIKELY)
            return


def _retorts(pair: Pair) -> bool:
    """Return whether a short "they don't" contradicts a claim, or "it does" a denial."""
    retort = _RETORT.match(pair.claims)
    return retort is not None and bool(retort["denial"]) != bool(_NEGATIVE.search(pair.before[-150:]))


def _subject(pair: Pair, found: list[Sign]) -> Iterator[Sign]:
    """Yield signs that a complaint is about the assistant, which has just reported work or spoke of that subject."""
    faults = [sign for sign in found if sign.name in ("broken_result", "incomplete_work")]
    reported = any(sign.points >= (STRONG if sign.mark else LIKELY) for sign in faults)
    pasted = _ERROR.search(pair.user_text[:4000])
    if (reported or pasted) and _CLAIMED.search(pair.before):
        if pasted and pair.takes_up(_ERROR.sub("", pair.user_text[:4000]).lower()):
            yield Sign(STRONG, "broken_result")
        elif pasted and (reported or not pair.said):
            yield Sign(LIKELY, "broken_result")
        if reported:
            yield Sign(LIKELY if pair.takes_up(pair.claims) else FAINT, "broken_result")
    elif _objects_to_it(pair, [sign for sign in found if sign.points == STRONG]):
        yield Sign(FAINT)


def _objects_to_it(pair: Pair, strong: list[Sign]) -> bool:
    # A bare "are you sure?" gives no reason, and stays doubtful.
    opens = any(sign.opening and not sign.mark for sign in strong) and pair.claims.count(" ") >= _FEW_WORDS
    if opens and phrases.answers_work(pair.assistant_text):
        return True
    return bool(strong) and len(pair.claims) < _SHORT and pair.takes_up(pair.claims)


def _terms(text: str) -> set[str]:
    found = (match[0] or match[1] for match in _TERM.finditer(text))
    return {term.rstrip("s").replace("y", "i")[:_STEM] for term in found if not _COMMON.fullmatch(term)}


# Evidence against: a reply that moves on, asks or answers may use the words of a complaint without being one.

_NEW_TOPIC = lazy_regex(
    r"(?:.{0,20}[\n,] ?)?(?:(?:an? |the |one |now )?(?:unrelated|separately|(?:new|another|next|different) "
    r"(?:task|topic|feature|bug|issue|thing))\b|next(?: up)?[,:]|implement (?:the following|this) plan|另外)"
)
_THINKING_ALOUD = lazy_regex(
    r"(?:also,? |just )?(?:(?:i am )?wondering|i wonder|(?:so|if) i understand|to (?:confirm|be sure|recap)"
    r"|(?:quick )?q(?:uestion)?[:,]|(?:getting |going )?back to|(?:wh)?oops)"
)
_NEW_START = lazy_regex(r"(?:hi|hello)\b|请?帮我|请?(?:写|添加|创建|实现|修复|生成|解释)")
_YES = lazy_regex(r"(?:yes|yep|yup|yeah|sure|great|perfect|thanks|thank you)\b|好的|可以")
_SHORT_QUESTION = 120
_LONG_REPLY = 250


def signs_against(pair: Pair, found: list[Sign]) -> Iterator[Sign]:
    request = phrases.request_length(pair.claims)
    thinks_aloud = _THINKING_ALOUD.match(pair.claims) or _THINKING_ALOUD.match(pair.said.removeprefix("ok, "))
    if _NEW_TOPIC.match(pair.claims):
        yield Sign(-SURE)
    elif _NEW_START.match(pair.claims) or 0 < request == len(pair.claims) or thinks_aloud:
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
