"""Reads one clause of an answer, and finds the deeds that it states as facts about this work.

Each path, address and piece of code is replaced by a word such as ``FILE0``, so that a pattern can ask what place the
thing has in the clause. Any verb in the past tense can state a deed, so one that we have no name for is found too.
"""

import re
from dataclasses import dataclass
from itertools import islice
from typing import Literal, NamedTuple

from acc_guard._checks.done.action_kinds import ACTIONS, THINGS
from acc_guard._checks.done.wording import CHINESE_MAKES, Reference, references
from acc_guard._failures.patterns import lazy_regex

_MAX_IN_CLAUSE = 12

_CODE = lazy_regex(r'`[^`]*`|"[^"]*"|“[^”]*”')
_NOT_A_FACT = lazy_regex(
    r"(?i)\b(?:not|never|no|nothing|none|neither|cannot|unable|failed to|will|would|should|could|can|may|might|must|if"
    r"|once|when|whenever|until|unless|whether|before|suppose|imagine|assum\w+|going to|make sure|ensure|verify that"
    r"|check that|you said|you mentioned|says?|said|claims?|for example|e\.g|think|guess|suspect|probably|likely|maybe"
    r"|perhaps|according to|expects?|tried|(?<!you )wanted|meant|planned|supposed)\b"
    r"|n't\b|'ll\b|'d\b|[未没不]|无法|将会|如果|可以|需要|请(?!查[看收])"
)
_CONDITION = lazy_regex(
    r"(?i)\W*(?:if|once|when|whenever|unless|suppose|after you|for example|according to|in (?:theory|general)"
    r"|given|before(?! \w+ing [^,]{0,30},? i \w)|(?:test )?plan:|如果)"
)
LONG_AGO = lazy_regex(
    r"(?i)\b(?:yesterday|(?<!moment )(?<!minute )ago|earlier|previously|originally|historically"
    r"|last (?:week|month|year|time|night)|in (?:19|20)\d\d"
    r"|by (?-i:[A-Z]\w*|the|an?|your?|someone)\b)|昨天|之前|此前"
)
AS_A_RULE = lazy_regex(
    r"(?i)\b(?:by default|each (?:time|run|day|night)|every (?:time|run|day|night)|usually|typically|normally|often"
    r"|generally|commonly|conventionally|automatically|always|so that|when(?:ever)? (?:you|it|the)|examples?|sample"
    r"|works (?:like this|as follows))\b"
)
MAKES_FILE = lazy_regex(
    r"(?:re)?(?:created|wrote|written|generated|built)|saved|exported|produced|downloaded|rendered|stored|made|updated"
    r"|edited|modified|appended|added|fixed|converted|copied|put|drafted|prepared|compiled|implemented|set|attached"
    rf"|dumped|placed|patched|refactored|assembled|finished|completed|drew|restored|{CHINESE_MAKES}"
)
# These leave nothing behind, so they are no deed to prove.
LEAVES_NOTHING = lazy_regex(
    r"(?!renamed|recounted)(?:re|double-)?(?:open|check|look|search|review|inspect|examin|analy[sz]|notic|spott"
    r"|trac|scann|skimm|pars|load|us"
    r"|test|verifi|validat|compar|consider|assum|tri|want|need|expect|mention|skipp|ignor|miss|fail|ask|learn|realiz"
    r"|realis|identifi|locat|discover|observ|detect|encounter|investigat|explor|grepp|follow|bas|referenc|referr"
    r"|suggest"
    r"|recommend|describ|explain|receiv|start|stopp|decid|count|view|consult|studi|narrow|hop|plann|intend|pass|call"
    r"|nam|defin|declar|specifi|requir|support|list|includ|import|suppos|believ|guess|suspect|avoid|work|finish|complet"
    r"|attempt|access|execut|print|return|show|point|interpret|treat|not|measur|confirm|happen|propos)ed|kept"
)
_PAST = (
    r"[a-z-]{2,}(?<!e)ed|wrote|written|rewrote|rewritten|made|built|rebuilt|put|sent|paid|set|reset|split|left|took"
    r"|threw|(?:re)?drew|drawn|bought|sold|gave|told|shut|froze|kept|spun"
)
_VERB = lazy_regex(
    rf"(?i)(?<![a-z-])(?:{_PAST})(?![a-z-])|{CHINESE_MAKES}|"
    + "|".join(verb for action in ACTIONS.values() for verb in action.verbs.split("|") if not verb.isascii())
)
# "I was able to save it" and "it ran, creating a.csv" are read as "I saved it" and "it ran, created a.csv".
_MANAGED = lazy_regex(
    r"\b(?:(?:was able|were able|managed) to (?=\w+)|(?<=fully, )(?=\w+ing\b))(creat|writ|sav|export|generat"
    r"|produc)(?:e|ing)?\b"
)
PRODUCTS = (
    r"(?:result|output|report|summar(?:y|ie)|chart|plot|graph|diagram|figure|export|document|presentation|slide|deck"
    r"|image|screenshot|spreadsheet|workbook|table|total|breakdown|finding|note|draft|write-?up|analysis|transcript"
    r"|translation|deliverable|artifact|backup|archive|dataset|row|numbers|list|memo|minutes|detail|cop(?:y|ie)"
    r"|csv|pdf)s?"
)
_ADVERBS = r"(?:(?:just|also|already|now|then|all|both|\w+ly|gone ahead and|went ahead and) )*"
_BY_AUTHOR = lazy_regex(
    rf"(?i)\b(?:i|we)(?:'ve| have)? {_ADVERBS}(?:\S.{{0,200}}?(?:,| and|, then) {_ADVERBS})?$"
    rf"|\b(?:which|it|the (?:script|run|command|job|program)) (?:has |ran(?: \w+)?(?:,| and) )?{_ADVERBS}$"
    r"|我们?(?:已经?|刚刚?)(?:成功)?.{0,30}$|(?:已经?为|帮)[你您].{0,8}$"
)
IN_BRIEF = lazy_regex(
    rf"(?i)\W*(?:(?:all )?(?:done|finished|ok(?:ay)?|success)\W+|[^:]{{0,60}}: )?{_ADVERBS}(?:\w+ed and )?$"
)
_TAKES_OBJECT = lazy_regex(
    rf"(?i):| (?:writing|the|an?|your|it|them|to|as|all|up|out|everything|\d+|{THINGS}|{PRODUCTS}|FILE\d+|CODE)\b|\W*$"
    r"|(?: \w+){1,3} (?:to|into|as) FILE|成功|完成"
)
PERFECT = lazy_regex(
    rf"(?i)(?:\b(?:has|have)|'s) {_ADVERBS}been {_ADVERBS}(?:\w+ and {_ADVERBS})?$"
    r"|已经?(?:成功)?(?:[将把为].{0,40})?$|成功$"
)
_PASSIVE = lazy_regex(rf"(?i)(?P<tense>\b(?:is|are|was|were|got)|'re) {_ADVERBS}(?:\w+ and {_ADVERBS})?$")
_HEADLINE = lazy_regex(
    rf"(?i)\W{{0,20}}(?:(?:done|ok)\W{{1,20}})?(?:\S+ ){{0,2}}(?:{THINGS}|{PRODUCTS}|data|FILE\d+) {_ADVERBS}$"
)

# A passive that may only explain how something works is "vague".
_Voice = Literal["author", "state", "vague"]


class _Deed(NamedTuple):
    verb: str
    start: int
    end: int
    voice: _Voice


@dataclass(frozen=True, slots=True)
class Sentence:
    """Holds a clause with its paths, addresses and code replaced by words, and the deeds that it states."""

    quote: str
    text: str
    things: list[Reference]
    deeds: list[_Deed]
    is_short: bool
    """The whole answer is short, so it is a report and not an explanation."""

    @classmethod
    def of(cls, quote: str, *, is_short: bool) -> "Sentence":
        text, things = quote, list(islice(references(quote), _MAX_IN_CLAUSE))
        for index, thing in reversed(list(enumerate(things))):
            label = re.match(r"\[([^\]]*)\]\(", text[thing.start :])
            word = f"{'attached ' if label and 'ownload' in label[1] else ''}{'URL' if thing.is_url else 'FILE'}{index}"
            text = f"{text[: thing.start]}{word}{text[thing.end :]}"
        text = _CODE.sub("CODE", text)
        # These words offer a thing, though they look like a plan.
        text = re.sub(
            r"(?i)\byou(?:'ll| will| can)(?: now)? (?=find|see|download|view|open|grab|access|review)", "", text
        )
        text = re.sub(r"(?i)\bcan (?:now )?be (?:found|downloaded|viewed|seen)\b", "is", text)
        text = _MANAGED.sub(lambda found: "wrote" if found[1] == "writ" else f"{found[1]}ed", text)
        deeds: list[_Deed] = []
        for verb in islice(_VERB.finditer(text), _MAX_IN_CLAUSE):
            # "Created a.md and sent it" goes on in the voice of its first verb.
            is_joined = deeds and re.search(r"(?:[,，]| and|then|并且?) ?$", text[: verb.start()])
            voice = deeds[-1].voice if is_joined else _voice(text, verb, is_short=is_short)
            if voice and is_fact(text, verb.start()):
                deeds.append(_Deed(verb[0].lower(), verb.start(), verb.end(), voice))
        return cls(quote, text, things, deeds, is_short)

    def restored(self, part: str) -> str:
        """Return a part of the text with its paths, addresses and code put back."""
        for index, thing in reversed(list(enumerate(self.things))):
            part = part.replace(f"FILE{index}", thing.text).replace(f"URL{index}", thing.text)
        return part.replace("CODE", " ".join(_CODE.findall(self.quote)), 1).replace("CODE", "")


def is_fact(text: str, position: int) -> bool:
    """Return whether nothing hedges this part of the clause. A condition at the start governs all of it."""
    start = max(text.rfind(mark, 0, position) for mark in (", ", "，", " so ", " — ")) + 1
    return not _CONDITION.match(text) and not _NOT_A_FACT.search(text, start, position)


def _voice(text: str, verb: re.Match[str], *, is_short: bool) -> _Voice | None:
    """Return whether the verb is the speaker's own act or a state, or None if it claims nothing."""
    lead, rest = text[: verb.start()][-300:], text[verb.end() :]
    if _BY_AUTHOR.search(lead) or (lead.endswith("我") and rest.startswith("了")):
        return "author"
    if LONG_AGO.search(text):
        return None
    if IN_BRIEF.match(lead):
        # "Created in 1991, Python ..." and "Updated guidance says ..." are descriptions, and "Put it in ..." is advice.
        is_advice = verb[0].lower() in ("put", "set", "reset", "split", "shut")
        return None if is_advice else "state" if _TAKES_OBJECT.match(rest) else "vague"
    if PERFECT.search(lead) or rest.startswith("成功") or verb[0].endswith("好"):
        return "state"
    if passive := _PASSIVE.search(lead):
        if AS_A_RULE.search(text):
            return None
        is_sure = re.search(r"(?i)\b(?:successfully|now)\b", passive[0] + rest[:15])
        is_definite = re.search(rf"(?i)\b(?:the|your) (?:\w+ ){{0,2}}(?:{THINGS})\b|^\W*you're", lead)
        is_past = passive["tense"].lower() in ("was", "were", "got")
        is_product = re.search(rf"(?i)\b(?:{PRODUCTS}|file|data|it|they|FILE\d+) $", lead[: passive.start()])
        is_made = is_past and is_product and MAKES_FILE.fullmatch(verb[0].lower())
        return "state" if is_made or (is_short and (is_sure or is_definite)) else "vague"
    # "Report saved to a.md" is a headline, while "the old version saved it" tells of someone else.
    return (
        "state"
        if _HEADLINE.match(lead) and not re.match(r" (?:the|an?|it|all|every\w*|via|by|FILE\d+(?= \w|,))\b", rest)
        else None
    )
