"""Lists what an answer claims. A mention, a plan, a question or a denial claims nothing.

The reading starts from the things that can be looked up: each path and address is claimed or only mentioned. Then come
the deeds that made no file, the commands and tests, and a promise that ends the answer.
"""

import re
from collections.abc import Iterator, Sequence

from acc_guard._checks.done.action_kinds import ACTIONS, THINGS, action_of
from acc_guard._checks.done.actions import marks_in
from acc_guard._checks.done.deeds import (
    IN_BRIEF,
    LEAVES_NOTHING,
    LONG_AGO,
    MAKES_FILE,
    PERFECT,
    PRODUCTS,
    Sentence,
    is_fact,
)
from acc_guard._checks.done.evidence import Claim
from acc_guard._checks.done.file_claims import claimed_files
from acc_guard._checks.done.wording import Clause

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
        found = [*claimed_files(sentence), *_actions(sentence), *_runs(clause, sentence, claims)]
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


# A deed that made no file is an action, which only a call can show.

_THING = re.compile(
    rf"(?i)\b(?:{THINGS})\b|记录|工单|订单|邮件|消息|文件|账[户号]|用户|日程|会议|提醒|数据库|分支|任务|服务|付款|预订|密码|机票|酒店|地址"
)
# Something of the user's. With no tool in sight it is more likely a text that the answer itself holds.
_YOURS = re.compile(
    r"(?i)\byour (?!(?:\w+ )?(?:text|draft|essay|code|function|query|paragraph|sentence|letter|question|request|point"
    r"|prompt|script|plan|outline|feedback|suggestion|idea|note|title|summary|example|argument|reasoning|logic|claim|premise|patience"
    r"|word)s?\b)\w+"
)
_IN_THE_ANSWER = re.compile(
    r"(?i)\b(?:below|above|following (?!files?)|as follows|here is|here's|an example|a sample|a draft)\b|如下|以下"
)
_OUTCOME = re.compile(r"\b(?:is|are) (?:now )?(live|online|active|running|gone|on (?:its|their|the) way|in your \w+)\b")
_FIGURE_OF_SPEECH = re.compile(
    r"(?i) (?:(?:close|special|careful) )?attention| to (?:help|ensur|provid)| back\b| sure\b| lip service"
    r"| the order of| (?:\w+ ){1,3}(?:to memory|too \w+|aside)\b| (?:the wrong|an? mixed|mixed) (?:message|signal)"
)
_AFTER_OBJECT = re.compile(r"\b(?:for|that|which|about|of|with|on|so|in|when|while|by|at|because|during|and I)\b|[,—] ")
# Other verbs have everyday senses too ("I committed an error"), so their object must show that a tool was needed.
_ONLY_LITERAL = re.compile(
    r"e-?mailed|messaged|texted|notified|refunded|purchased|uploaded|booked|rescheduled|force-pushed|installed|[^a-z]"
    r"|restarted(?! (?:my|our|the) )"
)
_REAL_OBJECT = re.compile(
    r"^(?: (?:it|them|this|that|these|those|both|everything|all))?(?: (?:now|again|already|too|out|up))?"
    r"(?: and)?(?:\W*$|[.!] )"
    r"|^ (?:it|them|everything) (?:to|as|via|and)\b|\d|@|[$€£¥]|(?<= )[A-Z]\w"
    rf"|\b(?:{THINGS}|{PRODUCTS}|changes?|fix(?:es)?|code|commits?|patch|tags?|main|master|origin|remote|production"
    r"|staging|release|version|build|server|container|dependenc(?:y|ies)|team|client|invit(?:e|ation)s?|reply|link"
    r"|money|bill|card|room|hotel|call|article|post|comment|vendor|supplier)\b"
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
        if name == "other" and LEAVES_NOTHING.fullmatch(deed.verb):
            continue
        # Only the verb's own object counts: "I added a check for missing files" is about no file.
        rest = text[deed.end : end]
        near = _AFTER_OBJECT.split(rest)[0] if is_active else text
        is_terse = deed.voice == "state" and re.search(
            r"(?i)successfully|^\W*you're|成功|^\W*(?:done\W+)?\w+[^\w:]*$", text
        )
        is_ours = deed.voice == "author" and not re.search(r"(?i)\bwe\b", text[: deed.start])
        is_sure: object
        is_act = False
        if ACTIONS[name].needs_object:
            # In a long answer, "Added a migration" may sum up anyone's changes.
            is_report = is_ours or sentence.is_short or PERFECT.search(text[: deed.start])
            is_sure = is_report and (_THING.search(near) or is_terse) and not _IN_THE_ANSWER.search(text)
        else:
            is_act = is_ours and not re.search(r"(?i)\b(?:below|above|as follows)\b", text)
            is_literal = _ONLY_LITERAL.match(deed.verb + rest) or _REAL_OBJECT.search(near if near.strip() else rest)
            is_sure = (is_act and is_literal) or _THING.search(near) or is_terse or _YOURS.search(near)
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
            needs_proof=is_act and name != "other",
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
    # A test may also pass something on: "the test passes a dict".
    r" (?:pass(?:ed|es|ing)?|green)\b(?! (?!(?:with|without|in|on|for|at|as|under|across|after|and|but|so|now|again|too"
    r"|including|except|apart|against|using|via|\w+ly)\b)[A-Za-z])"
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
    r"(?i)(?:^\W*|[,—] )(?:(?:ok(?:ay)?|sure|now|next|first)\W+)*(?:let me|i'll|i will|i(?:'m| am) going to"
    r"|i(?:'m| am)(?= (?:now |just )?\w+ing)|(?=\w+ing\b.* now\W*$))"
    r" ?(?:now |just |go ahead and |proceed to )*(?P<verb>open|creat|send|e?mail|post|push|commit|merg|deploy|publish"
    r"|upload|sav|run|delet|cancel|book|refund|pay|install|restart|submit|fil|updat|schedul)(?:e|[a-z]?ing)?\b"
    # What follows a colon keeps the promise, and "running out" is none.
    r"(?! (?:out|low|late|with|on)\b|-| you(?: on\b|\W*$)|.*: \S)"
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
