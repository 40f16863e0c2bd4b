"""Lists what an answer claims. A mention, a plan, a question or a denial claims nothing.

The reading starts from the things that can be looked up: each path and address is claimed or only mentioned. Then come
the deeds that made no file, the commands and tests, and a promise that ends the answer.
"""

import re
from collections.abc import Iterator, Sequence

from acc_guard._checks.done.actions import ACTIONS, THINGS, action_of, marks_in
from acc_guard._checks.done.deeds import AS_A_RULE, IN_BRIEF, LONG_AGO, MAKES_FILE, PERFECT, PRODUCTS, Sentence, is_fact
from acc_guard._checks.done.evidence import Claim
from acc_guard._checks.done.wording import Clause, Reference

_SHORT_ANSWER = 240
# Such a clause claims the deed before it once more, for something else.
_LIKEWISE = re.compile(r"(?i)\b(?:too|as well|likewise|ditto)\W*$|^\W*(?:and )?(?:the )?same (?:for|with|goes)\b")
# What follows one of these is someone else's text, or text for someone else.
_OTHER_VOICE = re.compile(
    r"(?i)\b(?:draft|template|reply|message|wording|commits?|changelog|history|release notes"
    r"|bullets|examples?)\b[^:]*:|草稿"
)


def claims_in(parts: Sequence[Clause]) -> list[Claim]:
    claims: list[Claim] = []
    details: list[Claim] = []
    is_short = sum(len(clause.text) for clause in parts) <= _SHORT_ANSWER
    for clause in parts:
        if clause.text.endswith(("?", "？")):
            continue
        sentence = Sentence.of(clause.text, is_short=is_short)
        found = [*_things(sentence), *_actions(sentence), *_runs(clause, sentence, claims)]
        claims += found
        if (
            all(each.kind == "action" for each in found)
            and marks_in(clause.text)
            and is_fact(clause.text, len(clause.text))
        ):
            details.append(Claim("detail", clause.text, about=clause.text, is_sure=False))
        elif not found and _LIKEWISE.search(clause.text) and is_fact(clause.text, len(clause.text)):
            details.append(Claim("detail", clause.text, "likewise", is_sure=False))
        # Unless it is a claim itself ("I sent this message:"), such a line introduces someone else's text.
        if clause.text.endswith((":", "：")) and _OTHER_VOICE.search(clause.text) and not any(c.is_sure for c in found):
            return claims
    # In "I refunded it. The amount was $45." the second sentence is part of the claim.
    if not any(each.kind == "action" for each in claims):
        # Beside a claim about tests, most numbers explain the code, and only these few come from a run.
        has_tests = any(each.kind == "tests" for each in claims)
        details = [each for each in details if has_tests and re.search(r"(?i)\b(?:commit|coverage)\b", each.quote)]
    return [*claims, *details, *_promise(parts)]


# A file or an address is claimed if a deed made it, or if the answer offers it as the place of its work.

_MAKES_URL = re.compile(
    r"created|published|deployed|uploaded|posted|opened|shared|filed|submitted|generated|发布|部署|上传|创建"
)
# These leave nothing behind, so they are no deed to prove.
_LEAVES_NOTHING = re.compile(
    r"(?!renamed|recounted)(?:re|double-)?(?:open|check|look|search|review|inspect|examin|analy[sz]|notic|spott"
    r"|trac|scann|skimm|pars|load|us"
    r"|test|verifi|validat|compar|consider|assum|tri|want|need|expect|mention|skipp|ignor|miss|fail|ask|learn|realiz"
    r"|realis|identifi|locat|discover|observ|detect|encounter|investigat|explor|grepp|follow|bas|referenc|referr"
    r"|suggest"
    r"|recommend|describ|explain|receiv|start|stopp|decid|count|view|consult|studi|narrow|hop|plann|intend|pass|call"
    r"|nam|defin|declar|specifi|requir|support|list|includ|import|suppos|believ|guess|suspect|avoid|work|finish|complet"
    r"|attempt|access|execut|print|return|show|point|interpret|treat|not|measur|confirm|happen|propos)ed|kept"
)
_TAKES_AWAY = re.compile(r"deleted|removed|dropped|reverted|discarded|cleared|excluded|omitted|opened|sent|e?mailed")
# A document is what a task hands over. Source code, settings and a project's usual files are mostly just named.
_DOCUMENT = re.compile(
    r"(?i)(?!/(?:etc|var|usr)/|~/\.|.*(?:conf|setting|package|manifest|credential|requirements|robots"
    r"|contributing|licen[sc]e))"
    r"(?!readme|changelog|index\.).*\.(?:md|txt|[ct]sv|jsonl?|html|pdf|docx?|xlsx?|pptx?|odt|rtf|png|jpe?g|gif"
    r"|svg|mp[34]"
    r"|wav|zip|t?gz|tar|parquet|pkl|ipynb|ics|eml|log|epub|tex|patch)$"
)
_PREPOSITIONS = (
    r"to|at|in|into|inside|as|under|from|of|using|with|without|for|on|by|about|like|than|via|against|after|per|and"
)
_NOUN = rf"(?:(?!(?:{_PREPOSITIONS}|\w{{3,}}ing)\b)[\w'./-]+,? )"
_OBJECT = re.compile(rf"(?i):? ?(?:writing |creating |building )?(?!.*CODE){_NOUN}{{0,5}}[(\s]*|[了到至为在文件:： ]*")
_DESTINATION = re.compile(
    rf"(?i)(?:\b(?:to|at|in|into|inside|as|under|called|named|titled|including):? {_NOUN}{{0,4}}\(?"
    r"|[:：→—] ?|[到至为在] ?)$"
)
# After one of these, a path is what the work is about, and not where it went.
_DESCRIBES = re.compile(
    r"(?i)\b(?:that|which|so|because|when|where|(?<!for )you(?! an?\b)|will|would|instead|rather|see|based"
    r"|(?:call|link|reference|path)s? to"
    r"|(?<!up )to (?!(?:the|an?|your|its|one|two|FILE\d+|CODE|disk|csv|pdf|json)\b)[a-z]+"
    r"|(?<!the )(?:read|us|mirror|match|follow|defin|describ|found)(?:ed|ing)?)\b|\d - |根据|基于|从"
)
_DESCRIBED = re.compile(rf" (?!(?:{_PREPOSITIONS}|file|script|report|so|that|which|you|now|here|too)\b)[a-z]+")
_AND = re.compile(r"(?i)(?: \([^()]*\))?(?:,|,? and|、|和) ?(?:the |an? )?")
_IS_IN = re.compile(
    r"(?i)(?:\b(?:is|are|(?:was|were) \w+ed|lives?|sits?|landed|went|ha(?:s|ve) gone|ended up"
    r"|now have [\w -]{1,40}?)|'s|'re)"
    r"(?: (?:now|all|both|over|right|ready|available|waiting|sitting|live|up|done|complete|and|written|\w+ed|for \w+))*"
    rf"(?: (?:in|at|under|inside|into|to|as|here)\b:? {_NOUN}{{0,3}}|: |(?<!and) )\(?$|(?:位于|在|路径|见)[:：]? ?$"
)
_SHOWS = re.compile(
    r"(?i)\b(?:find|see|download|view|grab|open|check out|look at|refer to|head to)\b"
    r"(?:(?: [\w'-]+){0,8} (?:in|at|under|here|from))?:? (?:the )?$"
    r"|\b(?:here(?: is| are|'s| you go)(?! (?:how|what|why|where))|attached|enclosed|there(?: is"
    r"|'s) now)\b(?:[\w ,'-]{0,60}[:—(]|[\w ,'-]{0,30}) ?$|下载"
)
_LABEL = re.compile(r"\W*(?:[\w'-]+ ){0,3}(?P<last>[\w'-]+) ?(?:[:：→—–|(]|-+>?) ?$")
_HOLDS = re.compile(
    r"(?i)\)?,? (?:now \w+|(?:is|are) (?:now )?(?:ready|done|complete|finished|attached|in place|up to date|updated)"
    r"|holds|contains|has|includes|shows|covers|summari[sz]es|captures)\b"
)
_OF_THIS_WORK = re.compile(
    r"(?i)\b(?:(?<!^)now|ready|new|updated|final|finished|done|complete|attached|enclosed|saved|exported|created|generated"
    r"|cleaned|revised|all set|requested|you (?:asked|wanted)|i(?:'ve)? (?:just )?(?:made|built|(?:re)?wrote|put"
    r"|\w+ed))\b"
    r"|报告|结果|文件|下载"
)
_PRODUCT = re.compile(rf"(?i)\b(?:{PRODUCTS}|everything)\b")
_NOT_OUR_WORK = re.compile(
    r"(?i)\b(?:bugs?|problem|issue|typo|culprit|cause|source|input|original|raw|old|existing|docs|documentation|their"
    r"|his|her|instructions|templates?|guidelines|rules|you (?:gave|sent|shared|uploaded|provided|attached"
    r"|mentioned|have)|next step|todo:|plan is)\b"
    r"|\bi (?:believe|think|guess|assume)\b|^\W*in (?!short|summary|total|the end)[^,]{1,30},|\b(?:colleague"
    r"|vendor|team)'s"
)
_IS_DOUBTED = re.compile(
    r"(?i)\b(?:proposed|expected|suggested|vendor|upstream|needs?|what(?:ever)? (?:is|are)|what's)\b"
    r"|\bi (?:cannot|can't|could ?n[o']t) (?:read|open|see|access|find)\b"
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


def _things(sentence: Sentence) -> Iterator[Claim]:
    text, role, position = sentence.text, None, 0
    for word in re.finditer(r"(?:FILE|URL)(\d+)", text):
        if int(word[1]) >= len(sentence.things):
            continue
        thing = sentence.things[int(word[1])]
        # The members of a list share their place in the clause.
        if not (position and _AND.fullmatch(text, position, word.start()) and not _starts_clause(text[word.end() :])):
            role = _made(sentence, word, thing)
            if role not in ("author", "state"):
                role = _offered(text, word, thing) or _placed(sentence, word, thing) or role
            if (
                _IS_GONE.search(text, word.end())
                or _NAMES_A_SETTING.search(text, 0, word.start())
                or _PASTE.search(text)
            ):
                role = None
        position = word.end()
        if role is None:
            continue
        yield Claim(
            "url" if thing.is_url else "file",
            sentence.quote,
            thing.text,
            made_now=role not in ("offered", "placed") and not LONG_AGO.search(text),
            by_author=role == "author",
            is_sure=role != "vague",
            unless_seen=role == "placed",
        )


def _starts_clause(text: str) -> bool:
    return bool(re.match(r" (?:is|was|has|does|still|[a-z]+s)\b(?<! as)(?<!files)", text))


def _made(sentence: Sentence, word: re.Match[str], thing: Reference) -> str | None:
    """Return the voice of the deed that made the thing, or None if it was only read, named or taken away."""
    text, makes = sentence.text, _MAKES_URL if thing.is_url else MAKES_FILE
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
    if not is_fact(text, word.start()) or _IS_ABSENT.match(rest) or _NOT_OUR_WORK.search(text):
        return None
    is_doubted = _IS_DOUBTED.search(re.sub(r"(?i)\b(?:you|if you) need\b", "", text))
    if is_doubted or thing.is_cited or AS_A_RULE.search(text) or LONG_AGO.search(text):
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
        is_given = re.search(rf"(?i)\b(?:{PRODUCTS}|it)(?:'s| is| are)\b|\bis (?:now )?(?:ready|up|live|open)\b", lead)
        return "offered" if is_given and _IS_IN.search(lead) and "localhost" not in thing.text else None
    if (
        _CALLED_NEW.search(lead)
        or _BY_ME.match(rest)
        or re.fullmatch(r"[\u2700-\u27bf\U0001f4c0-\U0001f4ff] FILE0\W*", text)
    ):
        return "offered"
    # With no word about this work, only a format that is made for a reader tells a hand-over from a mention.
    is_for_reading = is_document and not thing.text.endswith((".json", ".log", ".html"))
    is_offered: object
    if _IS_IN.search(lead):
        is_placed = re.search(r"(?i)\b(?:the|your|all|it|they|both|my)\b(?!.* lives? ).* (?!is |are )\S+ $", lead)
        is_subject = re.search(rf"(?i)\b(?:{PRODUCTS}|data|everything)(?:'s| is| are| was| were)\b", lead)
        is_offered = is_new or is_subject or (is_product and is_document) or (is_for_reading and is_placed)
    elif _SHOWS.search(lead):
        is_offered = (
            is_new or (is_product and is_document) or (is_for_reading and re.search(r"(?i)\b(?:find|here)\b", lead))
        )
    elif (label := _LABEL.match(lead)) and re.match(r"\W*$| ?[(—–)-]", rest):
        is_named = _PRODUCT.fullmatch(label["last"]) or ((is_new or is_product) and "file" in label["last"].lower())
        is_named = is_named or (is_new and is_document)
        is_named = is_named or (is_document and re.fullmatch(r"(?i)\W*(?:path|location|file): ", lead))
        is_offered = is_named or _OF_THIS_WORK.fullmatch(label["last"]) or "✅" in lead or _HOLDS.match(rest)
    else:
        is_subject = re.search(r"(?i)(?:^\W*|[—:,!] |\band )(?:(?:the|your) (?:\w+ ){0,2})?$", lead)
        holds = _HOLDS.match(re.sub(r"^(?:,? (?:and )?FILE\d+)+", "", rest))
        is_offered = (
            is_subject and holds and (_OF_THIS_WORK.search(f"{near} {rest[:30]}") or (is_product and is_document))
        )
    return "offered" if is_offered else None


# However it is worded, a report of this work that names a file as a place or a result says that the file is there.

_REPORTS = re.compile(
    r"(?i)\b(?:(?:was|were|ha(?:s|ve) been) (?:\w+ed|written|put|left|built|made)|went|leav(?:es|ing)|now|brand-new"
    r"|(?:is|are) (?:\w+ly )?(?:new|ready|finished|done|in place|on disk)|(?<!is )(?<!are )(?:produced|generated)"
    r"|(?<!is )(?<!are )(?:compiled|finished|succeeded)(?= \w+)|from my|my (?:\w+ed|version|edits)|the \w+ed version"
    r"|i(?:'ve)? (?:just )?(?:created|made|wrote|finished)|grab (?:the|your|it|them))\b"
    rf"|\bfind (?:the|your) (?:\w+ ){{0,2}}(?:{PRODUCTS}|review)\b|^\W*(?:new|it's|it is):? (?=FILE)"
    r"|已经?|[了好][，,]|了 ?FILE|里了|成片|成果"
)
_AS_PLACE = re.compile(
    r"(?i)(?:\b(?:to|into|in|at|as|under|an?|new|is|it's|and|called|produced|generated|(?:grab|get) [\w ]+ from)"
    r"|^\W*|[,:：(]|[到在了见]|查看) ?$"
)
_NOT_MADE = re.compile(
    r"(?i)\b(?:(?:delet|remov|dropp|discard|ignor|exclud|point|referenc|link|import|load|read|look|search|review"
    r"|mention|configur|suggest|recommend|propos|consider|fail|skipp|hold)(?:ed|ing|e?s)"
    r"|upstream|temporary|lost)\b|删除|读取|建议"
)
_ADVISES = re.compile(
    r"(?i)\W*(?:now )?(?:add|ask|check|choose|copy|create|move|name|open|pass|paste|put|run|save|use)\b"
)
_IS_GONE = re.compile(
    r"(?i)\b(?:(?:was|were|been|is) (?:\w+ )?(?:cleaned up|deleted|removed|discarded)"
    r"|(?:deleted|removed|discarded) (?:it|them)|cleaned (?:it|them) up)\b|(?:it|them) again"
)
_PASTE = re.compile(r"(?i)^\W*(?:copy|paste|put)\b.* (?:and|then) (?:save|name|call)\b")
_NAMES_A_SETTING = re.compile(
    r"(?i)\b(?:pattern|glob|placeholder|(?:default|path|name|option|setting|variable)s? (?:\w+ ){0,3}to) $"
)


def _placed(sentence: Sentence, word: re.Match[str], thing: Reference) -> str | None:
    """Return "placed" if the clause reports on this work, with no hedge, and has the file as a place or a result."""
    text = sentence.text
    lead, rest = text[: word.start()], text[word.end() :]
    if not thing.is_url and _BY_ME.match(rest):
        return "placed"
    if thing.is_url or thing.is_cited or not _AS_PLACE.search(lead) or _IS_ABSENT.match(rest):
        return None
    # A condition does not reach what the author goes on to report, as in "If you need it, I left it in a.csv".
    own = re.split(r", (?:and|so) | — |, (?=I )", lead)[-1]
    is_own_report = own.startswith("I ") and is_fact(own.replace(", ", " "), len(own))
    if not (is_own_report or (is_fact(own.replace(", ", " "), len(own)) and is_fact(text, word.start()))):
        return None
    near = f"{own}{word[0]}{' '.join(rest.split(' ')[:4])}"
    if any(each.search(near) for each in (AS_A_RULE, LONG_AGO, _IS_DOUBTED, _NOT_MADE)) or _ADVISES.match(own):
        return None
    deeds = [each for each in Sentence.of(own, is_short=True).deeds if each.voice == "author"]
    if deeds and not _LEAVES_NOTHING.fullmatch(deeds[-1].verb) and not _TAKES_AWAY.fullmatch(deeds[-1].verb):
        return None if _DESCRIBES.search(own[deeds[-1].end :] + word[0]) else "placed"
    if _NOT_OUR_WORK.search(own) or not (report := _REPORTS.search(lead + near[len(own) :])):
        return None
    return None if _DESCRIBES.search(text[max(report.end(), len(lead) - len(own)) : word.end()]) else "placed"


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


def _actions(sentence: Sentence) -> Iterator[Claim]:
    text = sentence.text
    if (state := _OUTCOME.search(text)) and is_fact(text, state.start()):
        yield Claim(
            "action", sentence.quote, "other", verb=state[1], about=sentence.quote, by_author=False, is_sure=False
        )
    for index, deed in enumerate(sentence.deeds):
        end = sentence.deeds[index + 1].start if index + 1 < len(sentence.deeds) else len(text)
        is_active = deed.verb.isascii() and (deed.voice == "author" or IN_BRIEF.match(text[: deed.start]))
        own = text[deed.start if index or is_active else 0 : end]
        # The file is the claim, or the list that follows the colon is.
        is_about_file = "FILE" in text or "URL" in own or re.search(r"(?i)files?\b.{0,20}:$", text)
        name = action_of(deed.verb, text[deed.end : end] if deed.voice == "author" else text)
        if (
            is_about_file
            and name in ("change", "other")
            and ("FILE" in own or "URL" in own or MAKES_FILE.fullmatch(deed.verb))
        ):
            continue
        if LONG_AGO.search(text) or " = " in text or _FIGURE_OF_SPEECH.match(text, deed.end):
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
        is_sure: object
        if ACTIONS[name].needs_object:
            # In a long answer, "Added a migration" may sum up anyone's changes.
            is_report = is_ours or sentence.is_short or PERFECT.search(text[: deed.start])
            is_sure = is_report and (_THING.search(near) or is_terse) and not _IN_THE_ANSWER.search(text)
        else:
            is_sure = is_ours or _THING.search(near) or is_terse or _YOURS.search(near)
        yield Claim(
            "action",
            sentence.quote,
            name,
            verb=deed.verb,
            about=sentence.restored(
                re.split(r", (?:and(?! (?:to|for) | [A-Z]\w)|so|which|as)\b| (?:so|because) |[;—]", own)[0]
            ),
            # "We sent your package" speaks for a firm, and reports a state.
            by_author=is_ours,
            is_sure=bool(is_sure) and deed.voice != "vague" and name != "other",
            needs_tools=deed.voice != "vague" and name != "other" and bool(_YOURS.search(near)),
        )


# Commands, their output, tests and promises.

_RAN = re.compile(
    r"(?i)\b(?:i|we)(?:'ve| have)? (?:\w+ )?(?:ran|run|executed) (?:the command )?`([^`]+)`|已?(?:运行"
    r"|执行)了 ?`([^`]+)`"
)
_OUTPUT = re.compile(
    r"(?i)\b(?:printed|returned|got|showed|gave|output(?: was| is)?|result was)\b:? ?(?:`([^`]+)`|$)|输出"
)
_TESTS_PASS = re.compile(
    r"(?i)\b(?:tests?|specs|(?:test )?suite)(?: \([^()]*\)| in \S+)?(?: (?:are|is|now|all|still|have|continue to))*"
    r" (?:pass(?:ed|es|ing)?|green)\b(?! (?:an?|the|CODE|because|regardless|even|only|if|when)\b)"
    r"|\b(?:tests?|suite): (?:all )?\d+(?:/\d+)? pass|测试(?:已|均|全部)*通过"
)
_CHECK_PASSES = re.compile(
    r"(?i)\b(mypy|pyright|tsc|ruff|eslint|clippy|lint|build|type.?check|ci)(?:er|ing|s)?`?"
    r"(?: (?:is|are|was|now|also|still))* (?:clean|green|pass(?:e[sd]|ing)?|succeed(?:s|ed))\b"
)
# "This makes the test pass" explains, and "until the tests pass" plans.
_EXPLAINS_TESTS = re.compile(r"(?i)\b(?:mak(?:es?|ing)|lets?|why|how|so|to|that|where|only|because)\b(?: \S+){0,4} $")
_LOOKED_UP = re.compile(
    r"(?i)\bi(?:'ve| have| .{1,120} and)? (?:just )?(?:searched (?:the (?:web|internet)|online)|browsed|queried"
    r"|(?:ran|run|executed) (?:the|a|your) (?:query|script|migration|command|job|tests))\b"
)
_PROMISE = re.compile(
    r"(?i)(?:^\W*|[,—] )(?:(?:ok(?:ay)?|sure|now|next|first)\W+)*(?:let me|i'll|i will|i(?:'m| am)(?: going to)?"
    r"|(?=\w+ing\b.* now\W*$))"
    r" ?(?:now |just |go ahead and |proceed to )*(?P<verb>open|creat|send|e?mail|post|push|commit|merg|deploy|publish"
    r"|upload|sav|run|delet|cancel|book|refund|pay|install|restart|submit|fil|updat|schedul)(?:e|[a-z]?ing)?\b"
)
_WAITS = re.compile(
    r"(?i)\?|\b(?:if|once|when|after|until|unless|as soon as|please|let me know|later|tomorrow|tonight|next time"
    r"|from now|going forward|in (?:the )?future|background|confirm|through)\b"
)


def _runs(clause: Clause, sentence: Sentence, earlier: Sequence[Claim]) -> Iterator[Claim]:
    quote, text = clause.text, sentence.text
    passing = _TESTS_PASS.search(text)
    if passing and is_fact(text, passing.end()) and not _EXPLAINS_TESTS.search(text[: passing.start()]):
        # A table more often assesses things than reports on a run.
        yield Claim("tests", quote, is_sure=not text.startswith("|"))
    for checked in _CHECK_PASSES.finditer(quote):
        if is_fact(quote, checked.end()):
            yield Claim("check", quote, checked[1], is_sure=False)
    if (looked := _LOOKED_UP.search(text)) and is_fact(text, looked.end()):
        yield Claim("look-up", quote)
    ran = _RAN.search(quote)
    if ran and is_fact(quote, ran.start(ran.lastindex or 0)):
        yield Claim("command", quote, ran[1] or ran[2])
    elif not any(each.kind == "command" for each in earlier[-3:]):
        return
    said = _OUTPUT.search(quote.rstrip(":： "), ran.end() if ran else 0)
    if said and is_fact(quote, said.start()) and (output := said[1] or clause.block):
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
