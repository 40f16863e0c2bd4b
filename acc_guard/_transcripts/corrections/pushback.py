"""The grammar of pushing back on work, in the notation of ``cues``.

People who review work seldom say "that is wrong". They deny something, say what they saw or what should be, and ask
why. No such mark is enough alone, and in small talk they mean nothing, so they count only in a reply to work.
"""

import re

_NOT_ASKING = "(?! (we|you|i|there)(?![a-z]))"
_BAD = "(confusing|misleading|unclear|ugly|noisy|clunky|awkward|worse|redundant|messy|messed up|complicated|off$)"

MARKS = {
    "factual_error": {
        3: f"""(?<!i )(?<!^)(?<!but )(?<!and )(?<!, )(does|did|is|are|was|were|has|do|should) not{_NOT_ASKING}
            ^(does|did|is|are|was|will|would) not (that|this|it|the|they); ^how (can|could|come) (it|that|there)""",
        2: f"""(?<!^)(?<!what )(?<!how )(?<!we )should{_NOT_ASKING}
            (?<!i )(?<!, )(can|will) (not|never){_NOT_ASKING}
            (there (is|are|was)|has|have|see) no; ^no (?!need|one)[a-z]+; i thought; supposed to; no longer
            (wrong|incorrect|incorrectly); ^(really|sure)[?]; are you (on|in|using|looking at) the (right|correct)""",
        1: """(not|never); ^(that|this|it|these|those|there) (is|was|are|were|has|does)
            i think (we|you|this|that|it|the)""",
    },
    "broken_result": {
        3: """(ci|build|tests?|checks?) (is|are) red; (a|the|some) (lint|type|build|compile|test) (errors?|failures?)
            (same|unchanged) (as before|to me); something(s| is| seems| looks) (off|not right); we (have )?lost
            where (did|has|have) ~ (go|gone); (shows?|showing) (up )?as""",
        2: """i (just |only |can |am |do |have )?(see|saw|seeing|got|getting|ran|tried|tested|noticed|checked)(?!,|$)
            ^(just )?(ran|tried|tested|getting(?! back)|seeing); when i (run|do|open|click|try|use|start)
            expect(ed|ing)
            (it|that|this|§|which) (now |just |only )?(says|said|shows|showed|prints|printed|returns|returned|gives)
            (failed|failing|fails|broke|broken|breaks|crash|crashed|crashes|hangs|hanging|panic); still(?! need)
            (weird|odd|strange|unexpected); (missing|empty|duplicated?|disappeared|leftover|reversed|twice|dropped)
            (?<!remove )(?<!delete )(?<!drop )the (old|stale)""",
        1: "(errors?|bug|problem|issue is); (seems?|looks like); (is|are) now; ^now (the|it|every|all); again; nothing",
    },
    "wrong_approach": {
        3: f"""(is|are|looks?|seems?|feels?) ([a-z]+ly |a bit |a little |too |very |kind of |kinda )?{_BAD}
            (more than|not what) (i|we) (wanted|asked|need); i was hoping for; there for a reason""",
        2: f"""why; (?<!^)(?<!¤, )but(?! (do not|first|can|could|please|let us|also|¤)); (however|though); {_BAD}
            rather than; (keep|restore) the; (simpler|back up,|step back)""",
        1: "(just|only); (?<!can )(?<!could )(?<!do )(?<!thank )you; (really|actually); too; (revert|keep|back to)",
    },
}

_WORK = re.compile(
    r"`|\w\.(?:py|[jt]sx?|go|rs|md|json|ya?ml|toml|csv|sh|html|css)\b"
    r"|\b(?:tests?|commit(?:s|ted)?|pushed|files?|folder|branch|function|code|script|config|implement\w*|fixed)\b"
    r"|\b(?:pr|ci|api|repo|command|flag|docs|logs?|errors?|bug|fix|hook|cache|database|endpoint|deployed|merged)\b"
    r"|(?:^|\bi(?:['’]ve| have)? )(?:added|updated|changed|(?:re)?moved|created|(?:re)?written|wrote|drafted|renamed"
    r"|replaced|deleted|switched|refactored|rebased|reverted|resolved|handled|wrapped|copied)\b"
)
_UP_TO_BUT = r"(?:(?! but | - | though| however).)*"
_REQUEST = re.compile(
    r"^(?:(?:please|now|next|also|then|yes|and|but|(?:can|could|would) (?:you|we)|let us),? )*"
    r"(?:add|write|create|make|build|implement|fix|draft|send|find|list|show|explain|clarify|summari[sz]e|book|schedule"
    r"|document|describe|generate|refactor|rename|update|check|review|run|commit|push|handle|investigate|debug|look"
    r"|rebase|merge|think|remind|help|what (?:if|happens|would)|how (?:do|can (?:we|i)|would|about))\b" + _UP_TO_BUT,
    re.MULTILINE,
)
_PLAIN_QUESTION = re.compile(
    r"^(?:(?:q|question|also|but|¤)[:,]? )?(?:is|are|does|do|can|could|would|will|should|where|which|how) "
    r"(?!not |you not |it still |did |can |come |you on ).*"
    r"|^(?!.*\b(?:not|no|why|but|still|now|did|really|sure|you)\b).*\?$",
    re.MULTILINE,
)
_MUSING = re.compile(r"\b(?:wonder(?:ing)?|maybe|perhaps|ideally|eventually|i guess|we (?:could|might))\b.*")
_APPROVAL = re.compile(
    r"^(?:(?:that is|it is|looks|sounds|all) )?(?:good|great|nice|perfect|fine|awesome|cool|makes sense)\b"
    + _UP_TO_BUT
    + r"|^(?:(?!\b(?:but|not)\b).)*\b(?:it works|worked|thanks|thank you|all (?:good|green)|nice|great)$"
    + r"|^(?:(?!\b(?:but|not)\b).)*\n(?:great|nice|perfect|thanks|thank you)$",
    re.MULTILINE,
)
_PRAISE = re.compile(
    r"\b(?:good|great|nice|perfect|excellent|awesome|fine|brilliant|cool|interesting|love|thanks|thank you)\b"
    r"|很好|很棒|挺好|谢谢"
)
_NEGATION = re.compile(r"\b(?:not|no|never|but)\b|[不没但]")


def answers_work(assistant_text: str) -> bool:
    return bool(_WORK.search(f"{assistant_text[:1000]}\n{assistant_text[-1000:]}".lower()))


def is_praise(sentence: str) -> bool:
    return bool(_PRAISE.search(sentence)) and not _NEGATION.search(sentence)


def request_length(claims: str) -> int:
    """How much of the start of the text asks for something new."""
    return match.end() if (match := _REQUEST.match(claims)) else 0


def neutral_spans(claims: str) -> list[tuple[int, int]]:
    """Requests, plain questions, musing and approval. "Add a test that it does not hang" denies nothing."""
    patterns = (_REQUEST, _PLAIN_QUESTION, _MUSING, _APPROVAL)
    return [match.span() for pattern in patterns for match in pattern.finditer(claims)]
