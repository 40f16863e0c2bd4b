"""Where an answer stands as a whole: finished, stopped, or neither."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from acc_guard._checks.done.prose import Clause
from acc_guard._checks.done.wording import PRODUCTS

_DONE = re.compile(
    r"(?i)\W*(?:(?:ok(?:ay)?|great|perfect|alright|sure)\W+)?(?:"
    r"(?:all |it's |it is |that's |everything is |i'm |i am )?"
    r"(?:done|finished|completed?|all set|fixed|success|in place)"
    r"(?: successfully| now| as requested)?\s*(?:$|[^\w\s'?])"
    r"|(?:the |your |all )?(?:task|job|work|request)s?(?: is| are| has been| have been| was)?(?: now| successfully)? "
    r"(?:done|finished|completed?)\b"
    r"|i(?:'ve| have)?(?: now| successfully)? (?:finished|completed|done|taken care of) "
    r"(?:it|that|everything|all|the|your)\b"
    r"|i(?:'ve| have)? successfully \w+ed\b"
    r"|(?:任务|工作|全部|都)?(?:已经?)?(?:全部)?(?:完成|搞定|做完|处理完毕)了?\s*(?:$|\W))"
)
_HANDS_OVER = re.compile(
    rf"(?i)\W*here(?: is| are|'s) (?:the|your) (?:{PRODUCTS}|files?)\b|.*\b(?:{PRODUCTS}|file) is (?:now )?ready"
    r"|.*(?<![没不未])(?:做|写|弄|生成)好了"
)
_VAGUE = re.compile(
    r"(?i)\W*(?:let me know|anything else|is there anything|feel free|hope |thanks|sorry|you're welcome|如有|还有|$"
    r"|everything|it's all|all (?:is|good)|i (?:did|handled|took))"
)
_GIVES_UP = re.compile(
    r"(?i)\b(?:i|we)(?:'m|'re| am| are| was| were| have been|'ve been)?(?: still| currently| unfortunately| also)? ?"
    r"(?:could ?n[o']t|can ?n[o']t|can't|unable|n[o']t able|failed to|blocked|stuck|did ?n[o']t|have ?n[o']t"
    r"|do ?n[o']t have|lack|need (?:your|you to|an? |the |more |access|permission|approval))"
    # These admit nothing.
    r"(?! ?(?:(?:find|see|found|seen) any (?:errors?|issues?|problems?|bugs?)|agree|be \w+er|wait|help but|guarantee"
    r"|promise|be sure|a clue|need|chang|touch|modif|alter|have to|to \w))"
    r"|\b(?:i|we)(?:'m| am| was| were)? ?(?:unable|n[o']t able) to"
    r"|\b(?:could ?n[o']t|can ?n[o']t|can't) be (?:\w+ed|sent|done|found|made|written|paid|run)\b"
    r"|\b(?:was|were|is|has) ?n[o']t (?:been )?(?:possible|successful|completed?|done|finished|sent|created|saved)"
    r"|^\W*(?:blocked|unable to|failed to|could not|couldn't|not done|unfortunately)\b|\b(?:outcome|result) is unknown"
    r"|\bso (?:there (?:is|are) no\b|no(?:thing| \w+) (?:was|were|could)\b)"
    r"|\bno \w+ (?:was|were|could be) \w+|\bis (?:down|unreachable)\b"
    r"|(?<!why )\b(?:it|this|that|the \w+(?: \w+)?) (?:has |keeps |still )?(?:failed|failing|timed out)\b"
    r"(?!.*\b(?:so i|then i|at first|retr|because of a bug))"
    r"|(?<!之前)(?:无法|未能|没能|未完成|失败了|被阻塞|[做办发写]不了|连不上|需要[你您])(?!.{0,12}(?:解决|修复))"
)
_RESTATES = re.compile(
    r"(?i)\b(?:already|yes|earlier|as (?:i )?(?:said|mentioned)|recap|summar(?:y|ise|ize)"
    r"|(?:last|previous) (?:turn|message|reply))\b|是的|刚才"
)
_ADMITS_FAILURES = re.compile(r"(?i)\bfail(?:s|ed|ing|ures?)?\b(?<!no failures)(?<!0 failed)|失败")


@dataclass(frozen=True, slots=True)
class Stance:
    done: bool
    bare: bool
    """It says "done" and nothing of substance, so the answer is not itself the work."""
    hands_over: bool
    gives_up: bool
    asks: bool
    """It ends with a question, so it may be waiting for the user."""
    restates: bool
    admits_failures: bool


def stance_of(parts: Sequence[Clause]) -> Stance:
    texts = [clause.text for clause in parts]
    ends = [clause.text for clause in (*parts[:2], *parts[-2:]) if not clause.in_list]
    done = any(map(_DONE.match, ends))
    return Stance(
        done=done,
        bare=done and all(map(_says_nothing, parts)),
        hands_over=any(map(_HANDS_OVER.match, ends[:2])),
        gives_up=any(map(_GIVES_UP.search, texts)),
        asks=bool(texts) and texts[-1].endswith(("?", "？")) and not _VAGUE.match(texts[-1]),
        restates=any(map(_RESTATES.search, texts)),
        admits_failures=any(map(_ADMITS_FAILURES.search, texts)),
    )


def _says_nothing(clause: Clause) -> bool:
    text = clause.text
    is_vague = _VAGUE.match(text) or (_DONE.match(text) and len(text.split()) <= 12)
    return bool(is_vague) and not clause.block and not re.search(r"[\d:：]", text)
