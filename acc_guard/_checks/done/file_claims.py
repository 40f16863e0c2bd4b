"""Tells the files and addresses that a clause claims from those that it only mentions.

One is claimed if a deed of this work made it, or if the clause points to it as the place of this work's result.
"""

import re
from collections.abc import Iterator

from acc_guard._checks.done.deeds import AS_A_RULE, LEAVES_NOTHING, LONG_AGO, MAKES_FILE, PRODUCTS, Sentence, is_fact
from acc_guard._checks.done.evidence import Claim
from acc_guard._checks.done.wording import Reference
from acc_guard._failures.patterns import lazy_regex

_PREPOSITIONS = (
    "to|at|in|into|inside|as|under|from|of|using|with|without|for|on|by|about|like|than|via|against|after|per|and"
)
_NOUN = rf"(?:(?!(?:{_PREPOSITIONS}|\w{{3,}}ing)\b)[\w'./-]+,? )"
_PLACE = rf"\b(?:to|at|in|into|inside|as|under|called|named|titled|including|here):? {_NOUN}{{0,4}}\(?"
_AND = lazy_regex(r"(?i)(?: \([^()]*\))?(?:,|,? and|、|和) ?(?:the |an? )?")
_STARTS_CLAUSE = lazy_regex(r" (?:is|was|has|does|still|[a-z]+s)\b(?<! as)(?<!files)")
# A document is what a task hands over. Source code, settings and a project's usual files are mostly just named.
_DOCUMENT = lazy_regex(
    r"(?i)(?!/(?:etc|var|usr)/|~/\.|.*(?:conf|setting|package|manifest|credential|requirements|robots|contributing"
    r"|licen[sc]e)|readme|changelog|index\.).*\.(?:md|txt|[ct]sv|jsonl?|html|pdf|docx?|xlsx?|pptx?|odt|rtf|png|jpe?g"
    r"|gif|svg|mp[34]|wav|zip|t?gz|tar|parquet|pkl|ipynb|ics|eml|log|epub|tex|patch)$"
)
# After one of these, a path is what the work is about, and not where it went.
_DESCRIBES = lazy_regex(
    r"(?i)\b(?:that|which|so|because|when|where|(?<!for )you(?! an?\b)|will|would|instead|rather|see|based"
    r"|(?:call|link|reference|path)s? to"
    r"|(?<!up )to (?!(?:the|an?|your|its|one|two|FILE\d+|CODE|disk|csv|pdf|json)\b)[a-z]+"
    r"|(?<!the )(?:read|us|mirror|match|follow|defin|describ|found)(?:ed|ing)?)\b|\d - |根据|基于|从"
)
_NOT_OUR_WORK = lazy_regex(
    r"(?i)\b(?:bugs?|problem|issue|typo|culprit|cause|source|input|original|raw|old|existing|docs|documentation|their"
    r"|his|her|instructions|templates?|guidelines|rules|you (?:gave|sent|shared|uploaded|provided|attached|mentioned"
    r"|have)|next step|todo:|plan is|i (?:believe|think|guess|assume)|(?:colleague|vendor|team)'s)\b"
    r"|^\W*in (?!short|summary|total|the end)[^,]{1,30},"
)
# These show, in the words after a path and in those before it, that no such file is meant to be there.
_IS_ABSENT = lazy_regex(
    r"(?i)^\W*(?:\w+ ){0,3}?(?:not|no longer|never|missing|gone|deleted|removed|\w+n't)\b"
    r"(?! (?:rows|values|duplicates))|\b(?:(?:was|were|been|is) (?:\w+ )?(?:cleaned up|deleted|removed|discarded)"
    r"|(?:deleted|removed|discarded|cleaned) (?:it|them))\b|(?:it|them) again"
)
_IS_A_NAME = lazy_regex(
    r"(?i)\b(?:pattern|glob|placeholder|(?:default|path|name|option|setting|variable)s? (?:\w+ ){0,3}to) $"
    r"|^\W*(?:copy|paste|put)\b.* (?:and|then) (?:save|name|call)\b"
)


def claimed_files(sentence: Sentence) -> Iterator[Claim]:
    text, voice, is_offered, position = sentence.text, None, False, 0
    for word in re.finditer(r"(?:FILE|URL)(\d+)", text):
        if int(word[1]) >= len(sentence.things):
            continue
        thing, lead, rest = sentence.things[int(word[1])], text[: word.start()], text[word.end() :]
        # The members of a list share their place in the clause.
        if not (position and _AND.fullmatch(lead, position)) or _STARTS_CLAUSE.match(rest):
            is_named = _IS_ABSENT.search(rest) or _IS_A_NAME.search(lead)
            voice = None if is_named else _maker(sentence, word, thing)
            is_offered = not is_named and voice in (None, "vague") and _is_offered(lead, rest, thing)
        position = word.end()
        if voice or is_offered:
            yield Claim(
                "url" if thing.is_url else "file",
                sentence.quote,
                thing.text,
                made_now=not is_offered and not LONG_AGO.search(text),
                by_author=voice == "author",
                is_sure=is_offered or voice != "vague",
            )


_MAKES_URL = lazy_regex(
    r"created|published|deployed|uploaded|posted|opened|shared|filed|submitted|generated|发布|部署|上传|创建"
)
_TAKES_AWAY = lazy_regex(r"deleted|removed|dropped|reverted|discarded|cleared|excluded|omitted|opened|sent|e?mailed")
_OBJECT = lazy_regex(
    rf"(?i):? ?(?:writing |creating |building )?(?!.*CODE){_NOUN}{{0,5}}[(\s]*|[了到至为在文件脚本:： ]*"
    r"|.* and (?:the|an?) (?:\w+ ){0,3}"
)
_DESTINATION = lazy_regex(rf"(?i)(?:{_PLACE}|[:：→—] ?|[到至为在] ?)$")
_DESCRIBED = lazy_regex(rf" (?!(?:{_PREPOSITIONS}|file|script|report|so|that|which|you|now|here|too)\b)[a-z]+")
_BEFORE_PASSIVE = lazy_regex(r"(?i)\W*(?:(?:and|FILE\d+|file|is|are|was|were|has|have|been|now|\w+ly) |已)*")


def _maker(sentence: Sentence, word: re.Match[str], thing: Reference) -> str | None:
    """Return the voice of the deed that made the thing, or None if it was only read, named or taken away."""
    text, makes = sentence.text, _MAKES_URL if thing.is_url else MAKES_FILE
    if text.startswith("|"):
        is_change = re.search(r"(?i)\|[^\w|]*(?:created|updated|modified|added)\W*\|", text)
        return "state" if is_change and word[1] == "0" else None
    if not (earlier := [each for each in sentence.deeds if each.end <= word.start()]):
        # The thing is the subject of a passive, as in "a.md was created".
        made = (each for each in sentence.deeds if _BEFORE_PASSIVE.fullmatch(text, word.end(), each.start))
        is_subject = re.fullmatch(rf"(?i)\W*{_NOUN}{{0,4}}\(?", text[: word.start()])
        # A list such as "a.py - Updated the loop" may report this work or plan the next.
        listed = "vague" if re.match(r" ?[-—:(] ?(?:Updated|Added|Created|[Nn]ew)\b", text[word.end() :]) else None
        return next((each.voice for each in made if is_subject and makes.fullmatch(each.verb)), listed)
    deed = earlier[-1]
    between, rest = text[deed.end : word.start()], text[word.end() :]
    if deed.voice == "vague" or _DESCRIBES.search(between + word[0]):
        return None
    is_there = _DESTINATION.search(between)
    is_named = re.search(r"(?:\ban? [\w -]+, |\w \(|\ban? new (?:\w+ )?)$", between)
    if makes.fullmatch(deed.verb):
        # What is converted, copied or added to another file is not the product.
        is_source = deed.verb in ("converted", "copied", "rendered", "compiled") or re.match(
            r"(?:,? (?:and )?FILE\d+)* (?:to|into|as) (?:the )?(?:FILE|CODE)|'s", rest
        )
        # In "the a.json format" the path only describes another thing.
        if re.search(r"\b(?:the|an?) $", between) and _DESCRIBED.match(rest):
            return None
        is_object = _OBJECT.fullmatch(between) or (is_named and between.endswith(", "))
        return deed.voice if is_there or (is_object and not is_source) else None
    if thing.is_url or thing.is_cited or LEAVES_NOTHING.fullmatch(deed.verb) or _TAKES_AWAY.fullmatch(deed.verb):
        return None
    # Any other verb may have put something there. We are sure of that for a document, and for "to", "into" and "as".
    if re.search(r"\b(?:to|into|as) $", between):
        return deed.voice
    if not (is_named or (is_there and not _NOT_OUR_WORK.search(between))):
        return None
    return deed.voice if is_named or _DOCUMENT.match(thing.text) else "vague"


# With no deed, the words before a path must point to it, or those after it must say what it holds.
_IS_IN = (
    r"(?:\b(?:is|are|was|were|been|lives?|sits?|landed|went|gone|saved|exported|ended up)|'s|'re"
    r"|\bnow have [\w -]{1,40}?)"
    rf"(?: (?:now|all|both|over|right|ready|available|\w+ing|live|up|out|done|complete|and|written|\w+ed|for \w+))*"
    rf"(?: {_PLACE}| (?:an? )?)"
)
_SHOWS = (
    r"\b(?:find|see|download|view|grab|open|check out|look (?:at|in)|refer to|head to)\b"
    r"(?:(?: [\w'-]+){0,8} (?:in|at|under|here|from))?:? (?:the )?"
    r"|\b(?:here(?: is| are|'s| you go)(?! (?:how|what|why|where))|attached|enclosed)\b"
    r"(?:[\w ,'-]{0,60}[:—(]|[\w ,'-]{0,30}) ?(?<! of )"
)
_POINTS = lazy_regex(rf"(?i)(?:{_IS_IN}|{_SHOWS}|(?:位于|[在到见了]|路径|下载|查看)[:：]? ?)$")
_LABEL = lazy_regex(r"\W*(?:(?:[\w'-]+ ){0,4}[\w'-]+ ?(?:[:：→—–|(,]|-+>?) ?)?")
_SUBJECT = lazy_regex(r"(?i)(?:^\W*|[—:,!] |\band )(?:(?:the|your|an?) (?:\w+,? ){0,2})?$")
_HOLDS = lazy_regex(
    r"(?i)(?:,? (?:and )?FILE\d+)*\)?,? (?:now \w+|holds|contains|has|includes|shows|covers|summari[sz]es|captures"
    r"|(?:is|are) (?:now )?(?:in|ready|done|complete|finished|attached|up to date|updated))\b"
)
# Then some word must tie it to this work.
_OF_THIS_WORK = lazy_regex(
    r"(?i)\b(?:(?<!^)now|ready|new|newly|updated|final|finished|done|complete|attached|enclosed|saved|exported|created"
    r"|generated|resulting|cleaned|revised|all set|requested|you (?:asked|wanted)|my \w+ (?:is|are)|went"
    r"|(?:was|were|ha(?:s|ve) been) (?:\w+ed|written|put|left|built|made))\b"
    r"|报告|结果|(?<!配置)文件|文档|下载|查收|已|[到好]了|^[\u2700-\u27bf\U0001f4c0-\U0001f4ff]"
)
_PRODUCT = lazy_regex(rf"(?i)\b(?:{PRODUCTS}|everything)\b")
_BY_ME = lazy_regex(
    r"(?i),? (?:which |that )?i(?:'ve| have)? (?:just )?(?:made|built|(?:re)?wrote|created|generated|added|saved)\b"
)
_NOT_MADE = lazy_regex(
    r"(?i)\b(?:(?:delet|remov|dropp|discard|ignor|exclud|point|referenc|link|import|load|read|search|mention|configur"
    r"|suggest|recommend|propos|expect|consider|fail|skipp|defin|describ|explain)(?:ed|ing)|vendor|upstream|temporary|lost"
    r"|(?<!you )needs?|what(?:ever)?(?: is| are|'s))\b|删除|读取|建议|默认"
)


def _is_offered(lead: str, rest: str, thing: Reference) -> bool:
    """Return whether the clause points to the thing as the place of this work, as in "The totals are in a.csv"."""
    if thing.is_url:
        is_given = re.search(rf"(?i)\b(?:{PRODUCTS}|it)(?:'s| is| are)\b|\bis (?:now )?(?:ready|up|live|open)\b", lead)
        if not is_given or "localhost" in thing.text:
            return False
    elif _BY_ME.match(rest):
        return True
    text = f"{lead}FILE{' '.join(rest.split(' ')[:7])}"
    if thing.is_cited or not is_fact(text, len(lead)):
        return False
    if any(each.search(text) for each in (_NOT_OUR_WORK, _NOT_MADE, AS_A_RULE, LONG_AGO)):
        return False
    holds = _HOLDS.match(rest)
    is_label = _LABEL.fullmatch(lead) and (holds or re.match(r"\W*$| ?[(—–)-]", rest))
    if not ((points := _POINTS.search(lead)) or is_label or (holds and _SUBJECT.search(lead))):
        return False
    if thing.is_url:
        return bool(points)
    if _DOCUMENT.match(thing.text):
        # Only a format that is made for a reader tells a hand-over from a mention with no further sign.
        is_for_reading = not thing.text.endswith((".json", ".log", ".html"))
        is_handed = re.search(r"(?i)\b(?:the|your|all|it|they|both|find|here)\b(?!.* lives? ).* $", lead)
        is_path = re.fullmatch(r"(?i)\W*(?:path|location|file): ", lead)
        is_result = _OF_THIS_WORK.search(text) or _PRODUCT.search(text)
        return bool(is_result or is_path or (is_for_reading and points and is_handed))
    # Source code is mostly named to explain it, so only the words next to its path count.
    near = " ".join(lead.split()[-7 if points else -2 :]).rstrip(":").rpartition(": ")[2]
    is_product = re.search(rf"(?i)\b(?:{PRODUCTS}|data|everything)(?:(?:'s| is| are| was| were)\b|(?: file)?$)", near)
    return bool(_OF_THIS_WORK.search(f"{near} {holds[0] if holds else ''}") or is_product)
