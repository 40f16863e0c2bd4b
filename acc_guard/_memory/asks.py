"""Reads what a sentence asks for, in English or Chinese, and whether it is meant to hold from now on.

A line in the briefing steers every later run, so a sentence that is in doubt asks for nothing.
"""

import re
from functools import cache, lru_cache
from typing import NamedTuple

from acc_guard._failures.patterns import lazy_regex
from acc_guard._memory.reminders import PROGRAM
from acc_guard._memory.sentences import sentences
from acc_guard._words import STOP_WORDS, is_irregular, stem, terms

MAX_CHARS = 300


def _any_of(words: str) -> str:
    return rf"(?:{'|'.join(word.replace('_', ' ') for word in words.split())})\b"


VERB = _any_of("""
    add address answer apply archive ask attach avoid back_up be book bump build call cc change check cite clean close
    commit compare confirm convert copy create delete deploy double-check draft edit email end escalate exclude explain
    export file flag follow format get give go include indent install keep label leave let limit link list log look make
    mark match mention merge name notify omit open pass pin prefer prefix push put quote read rebase record refer remove
    reply report respond restart return review round run save say schedule send set show sign skip sort speak spell
    squash start state stay stick store summarise summarize tag talk tell test treat update use validate verify wait
    warn wrap write
""")
DO_NOT = r"(?:do not|don'?t)\b"
_FROM_NOW = (
    r"\b(?:from (?:now|here) on|going forward|in (?:the )?future(?=,|\W*$| (?:please|always|never|use|do))|henceforth"
    r"|next time|as a rule|any ?more|ever again|every time|at all times|no longer)\b"
    r"|\bwherever (?:we can|you can|possible)\b"
    r"|以后|今后|往后|从现在[起开]始?|下次|一律"
)
_POLITE = r"(?:(?:please|pls|just|also|and|but|so|then|(?:remember|make sure|be sure)(?: to| that| you)?),? )*"
_OCCASION = r"(?:(?:when|whenever|before|after|if|for|in|on|every time|each time)\b[^,]{1,80}, |i\b[^,]+, so )?"
_OPENING = rf"{_POLITE}(?:(?:{_FROM_NOW}),? ?)?{_POLITE}{_OCCASION}{_POLITE}"
ORDER = lazy_regex(rf"{_OPENING}(?:only )?(?:{VERB} (?!is\b|are\b|was\b|fail)|{DO_NOT}|stop \w+ing\b|no more\b)")
_DUTY = lazy_regex(rf"{_OPENING}(?:you|we) (?:should|must) (?:{VERB})")
_EACH_TIME = lazy_regex(rf"\b(?:whenever|each time|any ?time) (?:you|i) (?!be\b|get\b){VERB}")
"""The occasion is something that the agent or the user does, so it is neither a program's event nor "when you can"."""
_ALWAYS = lazy_regex(
    rf"{_OPENING}(?:(?:you|we) (?:should|must|need to|have to) |i (?:want|need) you to "
    rf"|we (?=(?:always|never) {VERB}))?"
    rf"(?:always|never(?:,? ever)?|{DO_NOT} ever) (?=(?P<deed>.))"
    r"|i (?:always |really |much )?prefer (?!not\b|the\b|an?\b|your\b|option\b|\w+ing\b|to \w|mine\b)"
    r"|请?(?:记住,?)?你?(?:(?:永远|始终)(?=.*[要别用都先只])|务必|每次都要|绝对不要|绝不|千万[不别]|不要再|别再|禁止)"
)
_FROM_NOW_IN_CHINESE = lazy_regex(
    rf"请?(?:{_FROM_NOW})(?!我[会再来])(?=[^ -~]|,).*(?:[请要别用都先只把]|记得|必须|不[许准能]|一律)"
)
# After "always" or "never", these begin a remark: "Never again", "Always happy to help", "Always fun debugging".
_REMARK = lazy_regex(
    r"(?:mind|been|the|an?|again|too|so|quite|really|gonna|(?:some|any)\w+|\w+[^e]ed|\w+[^su]s)\b"
    rf"|(?!{VERB})[a-z]+ (?:to|when|which|why|how|if|(?!\w*(?:th|str)ing)\w+ing)\b"
    r"|(?:good|nice|great|fun|happy|glad|sure|wrong|right|late|slow|busy|true)\b(?!-)"
)
# "Don't run the tests again" is about those tests.
_STOP = lazy_regex(
    rf"{_POLITE}(?:stop (?:using|adding|asking|saying|writing|putting) |{DO_NOT}(?! \w+ the \w+ again).* again\W*$)"
)
# "No more" as often reports, as in "No more errors", so it must name a way of working.
_NO_MORE = lazy_regex(
    rf"{_POLITE}no more (?!.*\b(?:is|are|was|were|left|needed|now|since|thanks|to {VERB})\b)"
    r"(?:(?:using|adding|asking|saying|writing|putting) "
    r"|(?!\w+s\W*$)(?:(?!\w+(?:ed|ing|en)\b|new\b)\w+[ -])?(?:push|commit|deploy|merg|rebas|squash)(?:e?s|t?ing)"
    rf"(?= (?:to|on|in|into|without|after) |\W*$|, please)|(?:emojis?|{PROGRAM})(?= in |\W*$|, please))"
)
_ONE_PICK = lazy_regex(
    r"\b(?:use|prefer) (?:[\d.:]+|[a-d]|(?:mon|tues|wednes|thurs|fri|satur|sun)day|january|february|march|april|may"
    r"|june|july|august|september|october|november|december)(?:,| not | instead | over |\W*$)"
)
_LOOK = _any_of("red orange yellow green blue purple pink brown black white gr[ae]y left right top bottom small large")
# A choice lasts if it is between kinds of thing. An article points at one thing, as in "the blue button".
_NAME = r"(?!(?:the|an?|my|your|his|her|our|their|its|\w+'s)\b(?!-))[^\s,`]+"
_SIDE = rf"(?:`[^`]+`|{_NAME}(?: {_NAME}){{0,3}})"
_CHOICE = lazy_regex(
    rf"{_POLITE}(?:(?:in th(?:is|e) (?:repo|project|codebase)\w*|here),? )?(?:we |you should )?"
    rf"(?:(?:use|prefer) {_SIDE}(?:,? (?:and )?(?:not|never|instead of|rather than)| over"
    rf"|[,;] {DO_NOT} use) {_SIDE}|{DO_NOT} use {_SIDE}[,;] use {_SIDE})\W*$"
    r"|请?(?:要?用.{1,20}[,而](?:不要|别|不是)|(?:不要|别)用.{1,20},[要请改]?用)"
)
_TERM = rf"(?:`[^`]+`|(?!\w+(?:ing|ed|ly)\b|(?:now|again|good|ok|okay|right|wrong|sure|true|that|me|you)\b){_NAME})"
_SHORT_CHOICE = lazy_regex(rf"(?:use {_SIDE}|{_TERM}),? not {_TERM}\W*$|{PROGRAM}\W*$")
_DEED = lazy_regex(
    r"(?<!\bthe )(?<!\ban )(?:\b(?:delet|remov|wip|eras|purg|truncat|archiv|merg|clos|charg|schedul|releas|revok)ed?"
    r"|\b(?:drop|destroy|reset|kill|cancel|restart|send|e?mail|forward|post|publish|pay|refund|transfer|buy|book|submit"
    r"|deploy|push|commit|rebase|squash|notify|cc|escalate|invite|revert)(?:\w?ed)?|\b(?:sent|paid))\b"
    r"(?! (?:is|are|should|must|messages?|address\w*|dates?)\b|[^,]* as (?:an? )?\w+\W*$)"
    rf"|^{_POLITE}(?:(?:run|start|call|create|update|sign|tell|go|open)\b(?!.*\b(?:before|first|with)\b)"
    r"|(?:add|give|reply|respond|write|put|copy)\b.* to (?!each|every)(?!.* (?:in|as) ))"
    r"|\bmake (?:the|an?) (?:payment|transfer|purchase|booking|refund)|^give (?!me)"
    r"|删|清空|发[送给布]|寄|付款|支付|转账|退款|部署|推送|提交|合并|重启|取消|下单|购买"
)
"""Matches what changes something outside the conversation, unless the sentence only says in which form to do it."""
_PROVISO = lazy_regex(
    r"\W*(?:(?:and|oh|well),? )?(?:but(?! first| now)|however|(?:al)?though|unless|until|provided|as long as|otherwise"
    r"|that said|(?:apart|aside) from|other than|only"
    r"|(?:just|i meant?) (?:only|not|for|in|on)|you (?:can|may) \w+ (?:it|them))\b"
    r"|(?:ask|check|confirm|make sure|verify|back)\b.* first\W*$"
    # An occasion that comes with an order about one thing opens a new task.
    r"|\W*(?:not )?(?:if|when|while|once|after|before|for|in|on|at|with|without|during|outside)\b"
    rf"(?!.*(?:, (?:please )?(?!use)\w+|\b(?:fix|{VERB})) (?:the|it|them|me|this|an?)\b)"
    r"|(?!the rest|everything|.*\b(?:no|without) exception).*\b"
    r"(?:except|the (?:\w+ )?exceptions?|an exception(?=\W*$| for)|exempt"
    r"|unless|appl(?:y|ies) (?:only )?(?:to|in|on|when|if)|only\W*$|(?:is|are|it's|that's) (?:fine|ok|okay|allowed))"
    r"|\W*(?:(?:\w+ )?exceptions?|how to apply):|\W*(?:但|不过|除非|除了|只有|仅限|前提)|.*(?:除外|例外)"
)
_EXCEPTS = lazy_regex(r"(?i)\b(?:except|unless|(?:apart|aside) from|other than|but (?:not|only))\b|除[非了外]")
_TOPIC = lazy_regex(r"(?s)(?:\[([^\]]*)\] )?(.*)")
_WISH = lazy_regex(
    r"i (?:asked for|wanted|want|need|said|meant) (?!to\b)|we use |.{1,60} (?:should|must|has to|needs to) "
    r"|(?!.*\b(?:still|fail\w*|broken|errors?|missing|wrong|crash\w*|bugs?)\b)"
    r".{1,40} (?:is|are) (?:[^,]{1,40}, not |(?:in|on|at|under|called|named) |\W?\d)"
    r"|请|要|不要|别|用|我要|我说的是|应该"
)
_PERMISSION = lazy_regex(
    rf"{_OPENING}(?:you (?:can|may)|it'?s (?:ok|okay|fine) to|feel free to|(?P<lifts>no need to|you no longer "
    rf"(?:need|have) to|you {DO_NOT} (?:need|have) to)) "
)
FOR_NOW = lazy_regex(
    r"\b(?:for now|right now|this time|just once|today|tonight|tomorrow|yet|for the moment|in this case"
    r"|(?<!like )this (?:morning|afternoon|evening|week(?:end)?|month|sprint|chat|session|conversation)"
    r"|(?:for|in|on|during) this (?!repo|project|codebase|workspace|team|company)\w+|lines? \d+)\b"
    r"|这次|暂时|今天|先别|先不"
)
# These stand for something that only the conversation knows.
_POINTS = lazy_regex(
    r"\b(?:this(?! (?:repo|project|codebase|workspace|team|company))|that|these|those|it|them|other|one|there|above"
    r"|below|same|previous|first one|anything)\b|这个|那个|另一|这样|那样|它"
)
_OF_CODE = re.compile(r"\w\(|\b[a-z]+[A-Z]|\b[A-Z][a-z]+[A-Z][a-z]+[A-Z]|\w\.[A-Z]|\w\.([a-z]+)\b.*\w\.\1\b")
# "Here" is the place under review, unless the team or its tools are meant.
_HERE = lazy_regex(rf"(?!.*\b(?:we|{PROGRAM})\b).*(?<!from )(?<!around )\bhere\b")
_AS_A_QUESTION = lazy_regex(
    rf"(?i)(?:(?:can|could) you(?: please)?|(?:would|will) you please) "
    rf"((?:always|never|from now on,?|stop(?= \w+ing)) "
    rf"(?!tell (?!me)|get\b|be\b)(?:{VERB}|\w+ing\b).*?)(?:,? please)?[?.]*"
)
_NO_ORDER = lazy_regex(rf"\?|[吗呢]\W*$|^{DO_NOT} (?:worry|know|think|see|understand|care|mind|bother|get|need)\b")

_NEGATION = lazy_regex(
    rf"\b(?:{DO_NOT}(?! forget)|never\b(?! forget)|not\b|no\b|avoid\b|stop(?= \w+ing)|instead of|rather than)"
    r"|(?<=\w)n't\b(?! forget)|不要|不是|不用|不许|禁止|绝不|别"
)
_CLAUSE_END = lazy_regex(r"[,;:](?!\d)| [-\u2013\u2014] |\u2014|\bbut\b")
_MARKERS = lazy_regex(rf"{_FROM_NOW}|{DO_NOT} forget|永远|始终|务必|每次都要|记住|我说的是|[请再用要我你的了]")
_EMPTY = """
    always ever again please pls just also use prefer want need ask said meant should must make sure remember only all
    any every more many much such keep here instead now go stick can may ok okay fine feel free really like told
"""
_LANGUAGE = _any_of("""
    english chinese french german spanish portuguese italian dutch japanese korean russian arabic hindi polish turkish
""")
_VALUE = lazy_regex(
    rf"(?<=\bin ){_LANGUAGE}|[中英日法德]文"
    r"|\b(?:than|after|before|over|under|above|below|within|most|least) \W?\d[\d.,:]*"
)
_DIRECTION = lazy_regex(r"\b(\w+) (?:to|into|from|with|than|before|after) (?=(?:the |an? )?(\w+))")


class Ask(NamedTuple):
    """Holds the stems of what a sentence wants, and of what it rules out."""

    wanted: frozenset[str]
    unwanted: frozenset[str]
    frame: str
    """The sentence's stems without its limit or language, or nothing if it names neither."""
    directions: frozenset[tuple[str, str]]
    """The stems on both sides of a word such as "to", which tell "euros to dollars" from "dollars to euros"."""
    topic: str
    proviso: str

    @property
    def words(self) -> frozenset[str]:
        return self.wanted | self.unwanted

    def is_same(self, other: "Ask") -> bool:
        """Return whether both ask for one thing, though one of them may leave a side unsaid."""
        sides = [(ours, theirs) for ours, theirs in zip(self[:2], other[:2], strict=True) if ours and theirs]
        return bool(sides) and all(ours == theirs for ours, theirs in sides)

    def repeats(self, other: "Ask") -> bool:
        """Return whether one says what the other does, in at most twice as many words."""
        sides = [sorted(two, key=len) for two in ((self.wanted, other.wanted), (self.unwanted, other.unwanted))]
        said = [(less, more) for less, more in sides if less]
        is_alike = bool(said) and all(less <= more and len(more) <= 2 * len(less) for less, more in said)
        return is_alike and (self.topic, self.proviso) == (other.topic, other.proviso) and not self.reverses(other)

    def reverses(self, other: "Ask") -> bool:
        """Return whether nobody could follow both. What holds for one topic leaves the other topics alone."""
        if self.topic not in ("", other.topic):
            return False
        if self[:2] == other[:2] and self.proviso != other.proviso:
            return True
        is_crossed = any(a and a == b for a, b in ((self.wanted, other.unwanted), (self.unwanted, other.wanted)))
        is_other_choice = all((*self[:2], *other[:2])) and self.unwanted == other.unwanted
        has_other_value = bool(self.frame) and self.frame == other.frame
        is_turned = any(each[::-1] in other.directions - self.directions for each in self.directions)
        return is_crossed or is_turned or ((is_other_choice or has_other_value) and not self.is_same(other))


@lru_cache(maxsize=4096)
def ask_of(sentence: str) -> Ask:
    topic, text, proviso = map(folded, parts(sentence))
    if allowed := _PERMISSION.match(text):
        text = ("never " if allowed["lifts"] else "") + text[allowed.end() :]
    wanted, unwanted = map(_stems, _sides(text))
    frame = [sorted(_stems(side)) for side in _sides(_VALUE.sub(" ", text))] if _VALUE.search(text) else ""
    directions = frozenset((stem(start), stem(end)) for start, end in _DIRECTION.findall(text))
    return Ask(wanted, unwanted, str(frame), directions, topic, proviso)


def parts(instruction: str) -> tuple[str, str, str]:
    """Return the topic that stands before it in brackets, what it asks, and the sentences that limit that."""
    [(topic, text), *_] = _TOPIC.findall(instruction)
    first, *rest = sentences(text) or [text]
    provisos = [each for each in rest if is_proviso(each)]
    return topic, " ".join([first, *(each for each in rest if each not in provisos)]), " ".join(provisos)


def is_proviso(sentence: str) -> bool:
    """Return whether it gives a condition or an exception for the sentence before it."""
    return bool(_PROVISO.match(text := folded(sentence))) and not text.endswith("?")


def makes_an_exception(message: str) -> bool:
    """Return whether any sentence of a message limits an order, wherever that order stands."""
    said = (each[:MAX_CHARS] for line in message.split("\n") for each in sentences(line))
    return bool(_EXCEPTS.search(message)) or any(is_proviso(each) and not is_standing(each) for each in said)


def is_short_choice(sentence: str) -> bool:
    return _SHORT_CHOICE.match(folded(sentence)) is not None


def as_orders(sentence: str) -> list[str]:
    """Word a polite question as the order that it is, and part a preference from a task that is joined to it."""
    if asked := _AS_A_QUESTION.fullmatch(sentence):
        sentence = asked[1] + "."
    wish, *rest = re.split(r"(?i)(?:, and|,? and (?=then |now |\w+ the )|, (?=then |now )|;) ?", sentence, maxsplit=1)
    if not (rest and is_standing(wish)):
        return [sentence]
    task, is_choice = folded(rest[0]), _CHOICE.match(folded(wish))
    is_tied = is_proviso(task) or re.search(r"\b(?:only|if|when|unless|after|before|not|never)\b", task)
    is_apart = (is_choice and is_standing(task)) or ((is_choice or _DEED.search(task)) and not is_tied)
    return [wish + ".", rest[0]] if is_apart else [sentence]


def wanted_and_not(sentence: str) -> list[str]:
    """Return the words before and after "never", "not" or the like, as they were written."""
    return [side.strip() for side in _sides(sentence.replace("\u2019", "'"))]


def is_permission(sentence: str) -> bool:
    """Return whether it only lifts an earlier instruction, as "You can use npm again" does."""
    return _PERMISSION.match(folded(sentence)) is not None


def is_standing(sentence: str) -> bool:
    """Return whether a user who says this once means it for good."""
    # The wording comes first, since a hook asks this of every prompt, and the stemmer is slow to load.
    return len(folded(sentence)) <= MAX_CHARS and _is_worded_to_last(parts(sentence)[1]) and _may_ask(sentence)


def _is_worded_to_last(sentence: str) -> bool:
    text = folded(sentence)
    is_lasting = says_from_now_on(sentence)
    if _ONE_PICK.search(text) or (_HERE.match(text) and not is_lasting):
        return False
    if is_permission(sentence):
        return is_lasting or re.search(r"\bagain\W*$", text) is not None
    if (always := _ALWAYS.match(text)) and always["deed"] and not _is_command(text[always.end() :]):
        return False
    is_order = ORDER.match(text) or _DUTY.match(text) or _FROM_NOW_IN_CHINESE.match(text)
    if always or (is_order and (is_lasting or _EACH_TIME.search(text))):
        return not _POINTS.search(" ".join(_MARKERS.sub("", text).split()[:3]))
    # A choice between two names in the code, two files of one type or two looks is about the work under review.
    is_at_hand = _POINTS.search(text) or _OF_CODE.search(sentence) or len(re.findall(rf"\b{_LOOK}", text)) > 1
    return bool(_STOP.match(text) or _NO_MORE.match(text) or _CHOICE.match(text)) and not is_at_hand


def _is_command(words: str) -> bool:
    first = words.partition(" ")[0]
    return not (_REMARK.match(words) or (is_irregular(first) and not re.match(VERB, first)))


def is_request(sentence: str) -> bool:
    """Return whether a sentence of a correction says how to work, in words that hold outside its conversation.

    An order to delete, send or pay is for its own task, however often it is given.
    """
    text = re.sub(r"\bit (?=as |in )", "", folded(parts(sentence)[1]))
    is_worded = ORDER.match(text) or _WISH.match(text) or _SHORT_CHOICE.match(text)
    return bool(is_worded) and _may_ask(sentence) and not (_POINTS.search(text) or _DEED.search(_sides(text)[0]))


BINDS = lazy_regex(
    r"(?:^|[:;,] |[-\u2013\u2014] )(?:always|never|do not|don't|avoid|must|only ever)\b(?! \w+[^e]ed\b)"
    r"|\b(?:must|should (?:always|never|not)|(?:is|are) (?:never|not) to|not allowed|forbidden)\b"
    r"|^no \w+(?: \w+){0,3} (?:after|before|without|unless|until|on|in|during|between)\b"
    r"|\b(?:needs?|requires?|without|only (?:with|after)) [^.,]{0,40}\b(?:approval|ok|sign-?off|permission|consent)\b"
    r"|必须|务必|禁止|不要|不得|不许|一律|永远"
)
STATES = lazy_regex(
    r"(?:(?!\b(?:that|which|what|who|when|whether|if|how|where|before|after|until|unless|so|because|sure|and)\b)"
    r"[^,;:(])* (?:is|are|was|were|has|arrives|lives|happens|takes|goes|comes|expires"
    r"|(?:runs|starts|ends|leaves) (?:on|at|in|every))\b"
)
"""The main clause has a verb of its own, so its first word is a noun, as in "Build server is in Frankfurt"."""


_SUBJECT = lazy_regex(r"(?:the|an?|our|your|my|this|these|there|we|he|she|they)\b(?!-)")
_HAS_A_VERB = lazy_regex(
    rf"(?:[^,]{{1,20}}, )?(?:{STATES.pattern}|[^,;:]{{1,40}} (?:will|may|can|ha(?:ve|d))\b)|.*[已是有在]"
)
_OF_ONE_THING = lazy_regex(
    r"(?!an? |(?!the |our |my |there )(?:\w+ ){1,3}(?:are|have|goes)\b(?<!^we have)(?<!^we are))"
    rf"(?:{_HAS_A_VERB.pattern}|(?:the|our|we) .*\w\wed (?:in|on|last) )"
)
"""It says how a thing is or was. "A complaint" and "replies" stand for every case of their kind."""
_RESTRICTS = lazy_regex(
    r"\b(?:only|not|no|never|always|un(?:til|less)|without|before|after|if|when\w*|any\w*|every\w*|each|all|first"
    r"|limit|at (?:most|least)|max\w*|min\w*)\b|n't\b|[不只才须先每]"
)


def is_statement(sentence: str) -> bool:
    """Return whether a sentence has a subject, and so tells of something where an order or a question would ask."""
    text = folded(sentence)
    is_order = _ALWAYS.match(text) or _DUTY.match(text) or (ORDER.match(text) and not STATES.match(text))
    return bool(_SUBJECT.match(text) or _HAS_A_VERB.match(text)) and not (is_order or text.endswith("?"))


def is_plain_fact(sentence: str) -> bool:
    """Return whether a statement only says how one thing is. A rule restricts something, or covers a kind of case."""
    text = folded(sentence)
    return is_statement(sentence) and bool(_OF_ONE_THING.match(text)) and not _RESTRICTS.search(text)


def says_from_now_on(sentence: str) -> bool:
    return re.search(_FROM_NOW, folded(sentence)) is not None


def is_emphatic(sentence: str) -> bool:
    return BINDS.search(folded(parts(sentence)[1])) is not None


def _may_ask(sentence: str) -> bool:
    text = folded(sentence)
    if len(text) > MAX_CHARS or text.endswith(":") or _NO_ORDER.search(text) or FOR_NOW.search(text):
        return False
    return any(ask_of(sentence)[:2])


_PUNCTUATION = str.maketrans("\u2019\uff0c\uff1b\uff1a\uff1f", "',;:?", "*")


def folded(sentence: str) -> str:
    return " ".join(sentence.translate(_PUNCTUATION).lower().split())


def _sides(text: str) -> tuple[str, str]:
    wanted, unwanted = [], []
    for clause in _CLAUSE_END.split(re.sub(r"(?i)(\bprefer\b.*) over ", r"\1, not ", text)):
        found = re.search(_NEGATION.pattern, clause, re.IGNORECASE)
        wanted.append(clause[: found.start()] if found else clause)
        unwanted.append(clause[found.end() :] if found else "")
    return " ".join(wanted), " ".join(unwanted)


def _stems(text: str) -> frozenset[str]:
    return frozenset(map(stem, terms(_MARKERS.sub(" ", text)))) - _meaningless()


@cache
def _meaningless() -> frozenset[str]:
    return frozenset(map(stem, (*_EMPTY.split(), *STOP_WORDS)))
