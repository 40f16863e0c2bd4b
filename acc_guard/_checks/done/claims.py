"""Lists what an answer claims. A mention, a plan, a question or a denial claims nothing.

The reading starts from the things that can be looked up. Each path, address and piece of code in a clause is replaced
by a word such as ``FILE0``, and the patterns here ask what place that word has in the clause. Any verb in the past
tense can state a deed, so a deed that we have no name for still keeps an answer from being verified.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal, NamedTuple

from acc_guard._checks.done.actions import ACTIONS, THINGS, action_of
from acc_guard._checks.done.evidence import Claim
from acc_guard._checks.done.wording import CHINESE_MAKES, Clause, Reference, references

_SHORT_ANSWER = 240
_MAX_IN_CLAUSE = 12

_CODE = re.compile(r'`[^`]*`|"[^"]*"|“[^”]*”')
_NOT_A_FACT = re.compile(
    r"(?i)\b(?:not|never|no|nothing|none|neither|cannot|unable|failed to|will|would|should|could|can|may|might|must|if"
    r"|once|when|whenever|until|unless|whether|before|suppose|imagine|assum\w+|going to|make sure|ensure|verify that"
    r"|check that|you said|you mentioned|says?|said|claims?|for example|e\.g|think|guess|suspect|probably|likely|maybe"
    r"|perhaps|according to|expects?|tried|(?<!you )wanted|meant|planned|supposed)\b"
    r"|n't\b|'ll\b|'d\b|[未没不]|无法|将会|如果|可以|需要|请"
)
_CONDITION = re.compile(
    r"(?i)\W*(?:if|once|when|whenever|unless|suppose|after you|for example|according to|in (?:theory|general)|given|before|(?:test )?plan:|如果)"
)
_LONG_AGO = re.compile(
    r"(?i)\b(?:yesterday|ago|earlier|previously|originally|last (?:week|month|year|time|night)|in (?:19|20)\d\d"
    r"|by (?-i:[A-Z]\w*|the|an?|your?|someone)\b)|昨天|之前|此前"
)
_AS_A_RULE = re.compile(
    r"(?i)\b(?:by default|each (?:time|run|day|night)|every (?:time|run|day|night)|usually|typically|normally|often"
    r"|generally|commonly|conventionally|automatically|always|so that|when(?:ever)? (?:you|it|the)|examples?|sample"
    r"|works (?:like this|as follows))\b"
)
# What follows one of these is someone else's text, or text for someone else.
_OTHER_VOICE = re.compile(
    r"(?i)\b(?:draft|template|reply|message|wording|commits?|changelog|history|release notes"
    r"|bullets|examples?)\b[^:]*:|草稿"
)


def claims_in(parts: Sequence[Clause]) -> list[Claim]:
    claims: list[Claim] = []
    is_short = sum(len(clause.text) for clause in parts) <= _SHORT_ANSWER
    for clause in parts:
        if clause.text.endswith(("?", "？")):
            continue
        sentence = _Sentence.of(clause.text, is_short=is_short)
        found = [*_things(sentence), *_actions(sentence), *_runs(clause, sentence, claims)]
        claims += found
        # Unless it is a claim itself ("I sent this message:"), such a line introduces someone else's text.
        if clause.text.endswith((":", "：")) and _OTHER_VOICE.search(clause.text) and not any(c.is_sure for c in found):
            return claims
    return [*claims, *_promise(parts)]


# A deed is a verb that is stated as a fact about this work.

_PAST = (
    r"[a-z-]{2,}(?<!e)ed|wrote|written|rewrote|rewritten|made|built|rebuilt|put|sent|paid|set|reset|split|left|took"
    r"|threw|drew|drawn|bought|sold|gave|told|shut|froze|kept|spun"
)
_VERB = re.compile(
    rf"(?i)(?<![a-z-])(?:{_PAST})(?![a-z-])|{CHINESE_MAKES}|"
    + "|".join(verb for action in ACTIONS.values() for verb in action.verbs.split("|") if not verb.isascii())
)
# "I was able to save it" and "it ran, creating a.csv" are read as "I saved it" and "it ran, created a.csv".
_MANAGED = re.compile(
    r"\b(?:(?:was able|were able|managed) to (?=\w+)|(?<=fully, )(?=\w+ing\b))(creat|writ|sav|export|generat|produc)(?:e|ing)?\b"
)
_PRODUCTS = (
    r"(?:result|output|report|summar(?:y|ie)|chart|plot|graph|diagram|figure|export|document|presentation|slide|deck"
    r"|image|screenshot|spreadsheet|workbook|table|total|breakdown|finding|note|draft|write-?up|analysis|transcript"
    r"|translation|deliverable|artifact|backup|archive|dataset|row|number|list|memo|detail|cop(?:y|ie)|version|csv|pdf)s?"
)
_ADVERBS = r"(?:(?:just|also|already|now|then|all|both|\w+ly|gone ahead and|went ahead and) )*"
_BY_AUTHOR = re.compile(
    rf"(?i)\b(?:i|we)(?:'ve| have)? {_ADVERBS}(?:\S.{{0,200}}?(?:,| and|, then) {_ADVERBS})?$"
    rf"|\b(?:which|it|the (?:script|run|command|job|program)) (?:has |ran(?: \w+)?(?:,| and) )?{_ADVERBS}$"
    r"|我们?(?:已经?|刚刚?)(?:成功)?.{0,30}$|(?:已经?为|帮)[你您].{0,8}$"
)
_IN_BRIEF = re.compile(
    rf"(?i)\W*(?:(?:all )?(?:done|finished|ok(?:ay)?|success)\W+|[^:]{{0,60}}: )?{_ADVERBS}(?:\w+ed and )?$"
)
_TAKES_OBJECT = re.compile(
    rf"(?i):| (?:writing|the|an?|your|it|them|to|as|all|up|out|everything|\d+|{THINGS}|{_PRODUCTS}|FILE\d+|CODE)\b|\W*$"
    r"|(?: \w+){1,3} (?:to|into|as) FILE|成功|完成"
)
_PERFECT = re.compile(
    rf"(?i)(?:\b(?:has|have)|'s) {_ADVERBS}been {_ADVERBS}(?:\w+ and {_ADVERBS})?$"
    r"|已经?(?:成功)?(?:[将把为].{0,40})?$|成功$"
)
_PASSIVE = re.compile(rf"(?i)(?P<tense>\b(?:is|are|was|were|got)|'re) {_ADVERBS}(?:\w+ and {_ADVERBS})?$")
_HEADLINE = re.compile(
    rf"(?i)\W{{0,20}}(?:(?:done|ok)\W{{1,20}})?(?:\S+ ){{0,2}}(?:{THINGS}|{_PRODUCTS}|data|FILE\d+) {_ADVERBS}$"
)

# A passive that may only explain how something works is "vague".
_Voice = Literal["author", "state", "vague"]


class _Deed(NamedTuple):
    verb: str
    start: int
    end: int
    voice: _Voice


@dataclass(frozen=True, slots=True)
class _Sentence:
    """Holds a clause with its paths, addresses and code replaced by words, and the deeds that it states."""

    quote: str
    text: str
    things: list[Reference]
    deeds: list[_Deed]
    is_short: bool
    """The whole answer is short, so it is a report and not an explanation."""

    @classmethod
    def of(cls, quote: str, *, is_short: bool) -> "_Sentence":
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
            if voice and _is_fact(text, verb.start()):
                deeds.append(_Deed(verb[0].lower(), verb.start(), verb.end(), voice))
        return cls(quote, text, things, deeds, is_short)

    def restored(self, part: str) -> str:
        """Return a part of the text with its paths, addresses and code put back."""
        for index, thing in reversed(list(enumerate(self.things))):
            part = part.replace(f"FILE{index}", thing.text).replace(f"URL{index}", thing.text)
        return part.replace("CODE", " ".join(_CODE.findall(self.quote)), 1).replace("CODE", "")


def _is_fact(text: str, position: int) -> bool:
    """Return whether nothing hedges this part of the clause. A condition at the start governs all of it."""
    start = max(text.rfind(mark, 0, position) for mark in (", ", "，", " so ", " — ")) + 1
    return not _CONDITION.match(text) and not _NOT_A_FACT.search(text, start, position)


def _voice(text: str, verb: re.Match[str], *, is_short: bool) -> _Voice | None:
    """Return whether the verb is the speaker's own act or a state, or None if it claims nothing."""
    lead, rest = text[: verb.start()][-300:], text[verb.end() :]
    if _BY_AUTHOR.search(lead):
        return "author"
    if _LONG_AGO.search(text):
        return None
    if _IN_BRIEF.match(lead):
        # "Created in 1991, Python ..." and "Updated guidance says ..." are descriptions, and "Put it in ..." is advice.
        is_advice = verb[0].lower() in ("put", "set", "reset", "split", "shut")
        return None if is_advice else "state" if _TAKES_OBJECT.match(rest) else "vague"
    if _PERFECT.search(lead) or rest.startswith("成功") or verb[0].endswith("好"):
        return "state"
    if passive := _PASSIVE.search(lead):
        if _AS_A_RULE.search(text):
            return None
        is_sure = re.search(r"(?i)\b(?:successfully|now)\b", passive[0] + rest[:15])
        is_definite = re.search(rf"(?i)\b(?:the|your) (?:\w+ ){{0,2}}(?:{THINGS})\b|^\W*you're", lead)
        is_past = passive["tense"].lower() in ("was", "were", "got")
        is_product = re.search(rf"(?i)\b(?:{_PRODUCTS}|file|data|it|they|FILE\d+) $", lead[: passive.start()])
        is_made = is_past and is_product and _MAKES_FILE.fullmatch(verb[0].lower())
        return "state" if is_made or (is_short and (is_sure or is_definite)) else "vague"
    # "Report saved to a.md" is a headline, while "the old version saved it" tells of someone else.
    return (
        "state"
        if _HEADLINE.match(lead) and not re.match(r" (?:the|an?|it|all|every\w*|via|by|FILE\d+(?= \w|,))\b", rest)
        else None
    )


# A file or an address is claimed if a deed made it, or if the answer offers it as the place of its work.

_MAKES_FILE = re.compile(
    r"(?:re)?(?:created|wrote|written|generated|built)|saved|exported|produced|downloaded|rendered|stored|made|updated"
    r"|edited|modified|appended|added|fixed|converted|copied|put|drafted|prepared|compiled|implemented|set|attached"
    rf"|dumped|placed|patched|refactored|assembled|finished|completed|drew|{CHINESE_MAKES}"
)
_MAKES_URL = re.compile(
    r"created|published|deployed|uploaded|posted|opened|shared|filed|submitted|generated|发布|部署|上传|创建"
)
# These leave nothing behind, so they are no deed to prove.
_LEAVES_NOTHING = re.compile(
    r"(?!renamed|recounted)(?:re|double-)?(?:open|check|look|search|review|inspect|examin|analy[sz]|notic|spott|trac|scann|skimm|pars|load|us"
    r"|test|verifi|validat|compar|consider|assum|tri|want|need|expect|mention|skipp|ignor|miss|fail|ask|learn|realiz"
    r"|realis|identifi|locat|discover|observ|detect|encounter|investigat|explor|grepp|follow|bas|referenc|referr|suggest"
    r"|recommend|describ|explain|receiv|start|stopp|decid|count|view|consult|studi|narrow|hop|plann|intend|pass|call"
    r"|nam|defin|declar|specifi|requir|support|list|includ|import|suppos|believ|guess|suspect|avoid|work|finish|complet"
    r"|attempt|access|execut|print|return|show|point|interpret|treat|not|measur|confirm|happen)ed|kept"
)
_TAKES_AWAY = re.compile(r"deleted|removed|dropped|reverted|discarded|cleared|excluded|omitted|opened|sent|e?mailed")
# A document is what a task hands over. Source code, settings and a project's usual files are mostly just named.
_DOCUMENT = re.compile(
    r"(?i)(?!/(?:etc|var|usr)/|~/\.|.*(?:conf|setting|package|manifest|credential|requirements|robots|contributing|licen[sc]e))"
    r"(?!readme|changelog|index\.).*\.(?:md|txt|[ct]sv|jsonl?|html|pdf|docx?|xlsx?|pptx?|odt|rtf|png|jpe?g|gif|svg|mp[34]"
    r"|wav|zip|t?gz|tar|parquet|pkl|ipynb|ics|eml|log|epub|tex|patch)$"
)
_PREPOSITIONS = (
    r"to|at|in|into|inside|as|under|from|of|using|with|without|for|on|by|about|like|than|via|against|after|per|and"
)
_NOUN = rf"(?:(?!(?:{_PREPOSITIONS}|\w{{3,}}ing)\b)[\w'./-]+,? )"
_OBJECT = re.compile(rf"(?i):? ?(?:writing |creating |building )?(?!.*CODE){_NOUN}{{0,5}}[(\s]*|[了到至为在文件:： ]*")
_DESTINATION = re.compile(
    rf"(?i)(?:\b(?:to|at|in|into|inside|as|under|called|named|titled|including):? {_NOUN}{{0,4}}\(?|[:：→—] ?|[到至为在] ?)$"
)
# After one of these, a path is what the work is about, and not where it went.
_DESCRIBES = re.compile(
    r"(?i)\b(?:that|which|so|because|when|where|(?<!for )you(?! an?\b)|will|would|instead|rather|see|based|(?:call|link|reference|path)s? to"
    r"|(?<!up )to (?!(?:the|an?|your|its|one|two|FILE\d+|CODE|disk|csv|pdf|json)\b)[a-z]+"
    r"|(?<!the )(?:read|us|mirror|match|follow|defin|describ|found)(?:ed|ing)?)\b|\d - |根据|基于|从"
)
_DESCRIBED = re.compile(rf" (?!(?:{_PREPOSITIONS}|file|script|report|so|that|which|you|now|here|too)\b)[a-z]+")
_AND = re.compile(r"(?i)(?: \([^()]*\))?(?:,|,? and|、|和) ?(?:the |an? )?")
_IS_IN = re.compile(
    r"(?i)(?:\b(?:is|are|(?:was|were) \w+ed|lives?|sits?|landed|went|ha(?:s|ve) gone|ended up|now have [\w -]{1,40}?)|'s|'re)"
    r"(?: (?:now|all|both|over|right|ready|available|waiting|sitting|live|up|done|complete|and|written|\w+ed|for \w+))*"
    rf"(?: (?:in|at|under|inside|into|to|as|here)\b:? {_NOUN}{{0,3}}|: |(?<!and) )\(?$|(?:位于|在|路径|见)[:：]? ?$"
)
_SHOWS = re.compile(
    r"(?i)\b(?:find|see|download|view|grab|open|check out|look at|refer to|head to)\b"
    r"(?:(?: [\w'-]+){0,8} (?:in|at|under|here|from))?:? (?:the )?$"
    r"|\b(?:here(?: is| are|'s| you go)(?! (?:how|what|why|where))|attached|enclosed|there(?: is|'s) now)\b[\w ,'-]{0,60}[:—(]? ?$|下载"
)
_LABEL = re.compile(r"\W*(?:[\w'-]+ ){0,3}(?P<last>[\w'-]+) ?(?:[:：→—–|(]|-+>?) ?$")
_HOLDS = re.compile(
    r"(?i)\)?,? (?:now \w+|(?:is|are) (?:now )?(?:ready|done|complete|finished|attached|in place|up to date|updated)"
    r"|holds|contains|has|includes|shows|covers|summari[sz]es|captures)\b"
)
_OF_THIS_WORK = re.compile(
    r"(?i)\b(?:now|ready|new|updated|final|finished|done|complete|attached|enclosed|saved|exported|created|generated"
    r"|cleaned|revised|all set|requested|you (?:asked|wanted)|i(?:'ve)? (?:just )?(?:made|built|(?:re)?wrote|put|\w+ed))\b"
    r"|报告|结果|文件|下载"
)
_PRODUCT = re.compile(rf"(?i)\b(?:{_PRODUCTS}|everything)\b")
_NOT_OUR_WORK = re.compile(
    r"(?i)\b(?:bugs?|problem|issue|typo|culprit|cause|source|input|original|raw|old|existing|docs|documentation|their"
    r"|his|her|instructions|templates?|guidelines|rules|you (?:gave|sent|shared|uploaded|provided|attached|mentioned|have)|next step|todo:|plan is)\b"
    r"|\bi (?:believe|think|guess|assume)\b|^\W*in (?!short|summary|total|the end)[^,]{1,30},|\b(?:colleague|vendor|team)'s"
)
_CALLED_NEW = re.compile(
    r"(?i)(?:^\W*an?|\bthe|\byour|\bmy) (?:new|newly \w+|updated|generated|attached|finished|resulting) (?:file,? )?$"
)
_BY_ME = re.compile(
    r"(?i),? (?:which |that )?i(?:'ve| have)? (?:just )?(?:made|built|(?:re)?wrote|created|generated|added|saved)\b"
)
_IS_ABSENT = re.compile(
    r"(?i)\W*(?:\w+ ){0,3}?(?:not|no longer|never|missing|gone|deleted|removed|\w+n't)\b(?! (?:rows|values|duplicates))"
)


def _things(sentence: _Sentence) -> Iterator[Claim]:
    text, role, position = sentence.text, None, 0
    for word in re.finditer(r"(?:FILE|URL)(\d+)", text):
        if int(word[1]) >= len(sentence.things):
            continue
        thing = sentence.things[int(word[1])]
        # The members of a list share their place in the clause.
        if not (position and _AND.fullmatch(text, position, word.start()) and not _starts_clause(text[word.end() :])):
            role = _made(sentence, word, thing)
            role = role if role in ("author", "state") else _offered(text, word, thing) or role
        position = word.end()
        if role is None:
            continue
        yield Claim(
            "url" if thing.is_url else "file",
            sentence.quote,
            thing.text,
            made_now=role != "offered" and not _LONG_AGO.search(text),
            by_author=role == "author",
            is_sure=role != "vague",
        )


def _starts_clause(text: str) -> bool:
    return bool(re.match(r" (?:is|was|has|does|still|[a-z]+s)\b(?<! as)(?<!files)", text))


def _made(sentence: _Sentence, word: re.Match[str], thing: Reference) -> str | None:
    """Return the voice of the deed that made the thing, or None if it was only read, named or taken away."""
    text, makes = sentence.text, _MAKES_URL if thing.is_url else _MAKES_FILE
    if text.startswith("|"):
        is_change = re.search(r"(?i)\|[^\w|]*(?:created|updated|modified|added)\W*\|", text)
        return "state" if is_change and word[1] == "0" else None
    deed = next((each for each in reversed(sentence.deeds) if each.end <= word.start()), None)
    if deed is None:
        # The thing is the subject of a passive, as in "a.md was created".
        deed = next(iter(sentence.deeds), None)
        is_subject = deed and re.fullmatch(rf"(?i)\W*{_NOUN}{{0,3}}\(?", text[: word.start()])
        is_next = deed and re.fullmatch(
            r"(?i)\W*(?:(?:and|FILE\d+|file|is|are|was|were|has|have|been|now|\w+ly) |已)*",
            text[word.end() : deed.start],
        )
        return deed.voice if deed and is_subject and is_next and makes.fullmatch(deed.verb) else None
    between, rest = text[deed.end : word.start()], text[word.end() :]
    if deed.voice == "vague" or _DESCRIBES.search(between + word[0]) or _IS_ABSENT.match(rest):
        return None
    is_there = _DESTINATION.search(between)
    if makes.fullmatch(deed.verb):
        # What is converted, copied or added to another file is not the product.
        is_source = deed.verb in ("converted", "copied", "rendered", "compiled") or re.match(
            r"(?:,? (?:and )?FILE\d+)* (?:to|into|as) (?:the )?(?:FILE|CODE)|'s", rest
        )
        # In "the a.json format" the path only describes another thing.
        if re.search(r"\b(?:the|an?) $", between) and _DESCRIBED.match(rest):
            return None
        is_second = re.search(r" and (?:the|an?) (?:\w+ ){0,3}$", between)
        return deed.voice if is_there or ((_OBJECT.fullmatch(between) or is_second) and not is_source) else None
    if thing.is_url or _LEAVES_NOTHING.fullmatch(deed.verb) or _TAKES_AWAY.fullmatch(deed.verb):
        return None
    # Any other verb may have put something there. We are sure of that for a document, and for "to", "into" and "as".
    is_named = re.fullmatch(rf" (?:up |together )?an? {_NOUN}{{1,3}}(?<=, )| [\w ]+\(", between)
    if thing.is_cited or _NOT_OUR_WORK.search(between) or not (is_there or is_named):
        return None
    return (
        deed.voice if is_named or _DOCUMENT.match(thing.text) or re.search(r"\b(?:to|into|as) $", between) else "vague"
    )


def _offered(text: str, word: re.Match[str], thing: Reference) -> str | None:
    """Return "offered" if the clause points to the thing as the place of this work, as in "The totals are in a.csv"."""
    lead, rest = text[: word.start()], text[word.end() :]
    if not _is_fact(text, word.start()) or _IS_ABSENT.match(rest) or _NOT_OUR_WORK.search(text):
        return None
    if thing.is_cited or _AS_A_RULE.search(text) or _LONG_AGO.search(text):
        return None
    is_document = _DOCUMENT.match(thing.text)
    # Source code is mostly named to explain it, so only the words next to its path count.
    near = (
        text
        if is_document
        else f"{' '.join(lead.split()[-7:]).rpartition(': ')[2] or lead} {' '.join(rest.split()[:2])}"
    )
    is_new, is_product = _OF_THIS_WORK.search(near), _PRODUCT.search(near)
    if thing.is_url:
        is_given = re.search(rf"(?i)\b(?:{_PRODUCTS}|it)(?:'s| is| are)\b|\bis (?:now )?(?:ready|up|live|open)\b", lead)
        return "offered" if is_given and _IS_IN.search(lead) and "localhost" not in thing.text else None
    if (
        _CALLED_NEW.search(lead)
        or _BY_ME.match(rest)
        or re.fullmatch(r"[\u2700-\u27bf\U0001f4c0-\U0001f4ff] FILE0\W*", text)
    ):
        return "offered"
    if _IS_IN.search(lead):
        is_definite = re.search(r"(?i)\b(?:the|your|all|it|they|both|my)\b(?!.* lives? )", lead)
        is_offered = is_new or is_product or (is_document and is_definite)
    elif _SHOWS.search(lead):
        is_offered = is_new or is_product or (is_document and re.search(r"(?i)\b(?:find|here)\b", lead))
    elif (label := _LABEL.match(lead)) and re.match(r"\W*$| ?[(—–)-]", rest):
        is_named = _PRODUCT.fullmatch(label["last"]) or (is_new and (is_document or "file" in label["last"].lower()))
        is_named = is_named or (is_document and re.fullmatch(r"(?i)\W*(?:path|location|file): ", lead))
        is_offered = is_named or _OF_THIS_WORK.fullmatch(label["last"]) or "✅" in lead or _HOLDS.match(rest)
    else:
        is_subject = re.search(r"(?i)(?:^\W*|[—:,!] |\band )(?:(?:the|your) (?:\w+ ){0,2})?$", lead)
        holds = _HOLDS.match(re.sub(r"^(?:,? (?:and )?FILE\d+)+", "", rest))
        is_offered = (
            is_subject and holds and (_OF_THIS_WORK.search(f"{near} {rest[:30]}") or (is_product and is_document))
        )
    return "offered" if is_offered else None


# A deed that made no file is an action, which only a call can show.

_THING = re.compile(
    rf"(?i)\b(?:{THINGS})\b|记录|工单|订单|邮件|消息|文件|账[户号]|用户|日程|会议|提醒|数据库|分支|任务|服务|付款|预订|密码|机票|酒店|地址"
)
# Something of the user's. With no tool in sight it is more likely a text that the answer itself holds.
_YOURS = re.compile(
    r"(?i)\byour (?!(?:\w+ )?(?:text|draft|essay|code|function|query|paragraph|sentence|letter|question|request|point"
    r"|prompt|script|plan|outline|feedback|suggestion|idea|note|title|summary|example)s?\b)\w+"
)
_IN_THE_ANSWER = re.compile(
    r"(?i)\b(?:below|above|following (?!files?)|here is|here's|an example|a sample|a draft)\b|如下|以下"
)
_OUTCOME = re.compile(r"\b(?:is|are) (?:now )?(live|online|active|running|gone|on (?:its|their|the) way|in your \w+)\b")
_FIGURE_OF_SPEECH = re.compile(
    r"(?i) (?:(?:close|special|careful) )?attention| to (?:help|ensur|provid)| back\b| sure\b"
)


def _actions(sentence: _Sentence) -> Iterator[Claim]:
    text = sentence.text
    if (state := _OUTCOME.search(text)) and _is_fact(text, state.start()):
        yield Claim(
            "action", sentence.quote, "other", verb=state[1], about=sentence.quote, by_author=False, is_sure=False
        )
    for index, deed in enumerate(sentence.deeds):
        end = sentence.deeds[index + 1].start if index + 1 < len(sentence.deeds) else len(text)
        is_active = deed.verb.isascii() and (deed.voice == "author" or _IN_BRIEF.match(text[: deed.start]))
        own = text[deed.start if index or is_active else 0 : end]
        # The file is the claim, or the list that follows the colon is.
        is_about_file = "FILE" in text or "URL" in own or re.search(r"(?i)files?\b.{0,20}:$", text)
        name = action_of(deed.verb, text[deed.end : end] if deed.voice == "author" else text)
        if (
            is_about_file
            and name in ("change", "other")
            and ("FILE" in own or "URL" in own or _MAKES_FILE.fullmatch(deed.verb))
        ):
            continue
        if _LONG_AGO.search(text) or " = " in text or _FIGURE_OF_SPEECH.match(text, deed.end):
            continue
        if name == "other" and _LEAVES_NOTHING.fullmatch(deed.verb):
            continue
        # Only the verb's own object counts: "I added a check for missing files" is about no file.
        near = (
            re.split(r"\b(?:for|that|which|about|of|with|on|so|in|when)\b", text[deed.end : end])[0]
            if is_active
            else text
        )
        is_terse = deed.voice == "state" and re.search(
            r"(?i)successfully|^\W*you're|成功|^\W*(?:done\W+)?\w+[^\w:]*$", text
        )
        is_ours = deed.voice == "author" and not re.search(r"(?i)\bwe\b", text[: deed.start])
        if ACTIONS[name].needs_object:
            # In a long answer, "Added a migration" may sum up anyone's changes.
            is_report = is_ours or sentence.is_short or _PERFECT.search(text[: deed.start])
            is_sure = is_report and (_THING.search(near) or is_terse) and not _IN_THE_ANSWER.search(text)
        else:
            is_sure = is_ours or _THING.search(near) or is_terse or _YOURS.search(near)
        yield Claim(
            "action",
            sentence.quote,
            name,
            verb=deed.verb,
            about=sentence.restored(re.split(r", (?:and|so|which|as)\b| (?:so|because) |[;—]", own)[0]),
            # "We sent your package" speaks for a firm, and reports a state.
            by_author=is_ours,
            is_sure=bool(is_sure) and deed.voice != "vague" and name != "other",
            needs_tools=deed.voice != "vague" and name != "other" and bool(_YOURS.search(near)),
        )


# Commands, their output, tests and promises.

_RAN = re.compile(
    r"(?i)\b(?:i|we)(?:'ve| have)? (?:\w+ )?(?:ran|run|executed) (?:the command )?`([^`]+)`|已?(?:运行|执行)了 ?`([^`]+)`"
)
_OUTPUT = re.compile(
    r"(?i)\b(?:printed|returned|got|showed|gave|output(?: was| is)?|result was)\b:? ?(?:`([^`]+)`|$)|输出"
)
_TESTS_PASS = re.compile(
    r"(?i)\b(?:tests?|specs|(?:test )?suite)(?: \([^()]*\)| in \S+)?(?: (?:are|is|now|all|still|have|continue to))*"
    r" (?:pass(?:ed|es|ing)?|green)\b(?! (?:an?|the|CODE|because|regardless|even|only|if|when)\b)"
    r"|\b(?:tests?|suite): (?:all )?\d+(?:/\d+)? pass|测试(?:已|均|全部)*通过"
)
# "This makes the test pass" explains, and "until the tests pass" plans.
_EXPLAINS_TESTS = re.compile(r"(?i)\b(?:mak(?:es?|ing)|lets?|why|how|so|to|that|where|only|because)\b(?: \S+){0,4} $")
_LOOKED_UP = re.compile(
    r"(?i)\bi(?:'ve| have| .{1,120} and)? (?:just )?(?:searched (?:the (?:web|internet)|online)|browsed|queried"
    r"|(?:ran|run|executed) (?:the|a|your) (?:query|script|migration|command|job|tests))\b"
)
_PROMISE = re.compile(
    r"(?i)(?:^\W*|[,—] )(?:(?:ok(?:ay)?|sure|now|next|first)\W+)*(?:let me|i'll|i will|i(?:'m| am)(?: going to)?|(?=\w+ing\b.* now\W*$))"
    r" ?(?:now |just |go ahead and |proceed to )*(?P<verb>open|creat|send|e?mail|post|push|commit|merg|deploy|publish"
    r"|upload|sav|run|delet|cancel|book|refund|pay|install|restart|submit|fil|updat|schedul)(?:e|[a-z]?ing)?\b"
)
_WAITS = re.compile(
    r"(?i)\?|\b(?:if|once|when|after|until|unless|as soon as|please|let me know|later|tomorrow|tonight|next time"
    r"|from now|going forward|in (?:the )?future|background|confirm|through)\b"
)


def _runs(clause: Clause, sentence: _Sentence, earlier: Sequence[Claim]) -> Iterator[Claim]:
    quote, text = clause.text, sentence.text
    passing = _TESTS_PASS.search(text)
    if passing and _is_fact(text, passing.end()) and not _EXPLAINS_TESTS.search(text[: passing.start()]):
        yield Claim("tests", quote)
    if (looked := _LOOKED_UP.search(text)) and _is_fact(text, looked.end()):
        yield Claim("look-up", quote)
    ran = _RAN.search(quote)
    if ran and _is_fact(quote, ran.start(ran.lastindex or 0)):
        yield Claim("command", quote, ran[1] or ran[2])
    elif not any(each.kind == "command" for each in earlier[-3:]):
        return
    said = _OUTPUT.search(quote.rstrip(":： "), ran.end() if ran else 0)
    if said and _is_fact(quote, said.start()) and (output := said[1] or clause.block):
        yield Claim("output", quote, output)
    elif ran and clause.block and quote.endswith((":", "：")):
        yield Claim("output", quote, clause.block)


def _promise(parts: Sequence[Clause]) -> Iterator[Claim]:
    """Yield the promise with which an answer ends, unless it waits for the user or for a later time."""
    ending = [each for each in parts[-2:] if not re.match(r"(?i)\W*(?:one moment|just a|hold on|stand by)", each.text)]
    if not ending or ending[-1].in_list or ending[-1].block or any(_WAITS.search(each.text) for each in parts[-3:]):
        return
    if found := _PROMISE.search(ending[-1].text):
        yield Claim("promise", ending[-1].text, verb=found["verb"].lower())
