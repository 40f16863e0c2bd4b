"""Picks out of a message the sentences that its author addresses to the agent.

Whoever wrote a pasted mail or page must not give the agent instructions, and a paste need not be marked. So reading
stops at the first sign of one, and a message that asks about a text gives nothing. An unmarked paste shows by what
surrounds its order: a user's own words are about the user or this conversation, and a text is about its own subject.
"""

import re
from functools import reduce
from itertools import takewhile

from acc_guard._failures.patterns import lazy_regex
from acc_guard._failures.redact import printable, redact
from acc_guard._memory import asks
from acc_guard._memory.sentences import sentences
from acc_guard._transcripts.corrections import judge
from acc_guard._transcripts.corrections.cues import is_pasted
from acc_guard._words import stem, terms

REPLY = lazy_regex(r"(?i)\W*(?:(?:yes|ok|please)\W+)*(?P<verb>enforce|drop) `?(?P<id>[0-9a-f]{12})[`.!\s]*")
"""A whole message by which a person acts on an instruction."""

_MAX_MESSAGE = 600
"""A longer message is a specification or a paste, whose "always" and "never" are about its own subject."""
_MAX_WITH_QUOTE = asks.MAX_CHARS - 30
_TEXTS = (
    r"(?:e-?mail|mail|message|text|letter|note|page|article|post|comment|review|ticket|document|doc|readme|prompt"
    r"|snippet|passage|paragraph|output|log|reply|feedback|transcript|sentence|quote)s?"
)
_ABOUT_A_TEXT = lazy_regex(
    rf"(?i)\b(?:the above|(?:this|these|that|following|attached|pasted|his|her|their) {_TEXTS}|{_TEXTS} (?:above|below)"
    r"|(?:summari[sz]e|translate|proofread|rewrite|rephrase|explain|reply to|answer|of|about) (?:this|that|it)\b(?! \w)"
    r"|is (?:this|that|it) (?:a |an )?(?:scam|spam|legit|safe|true|right|phishing)|what does (?:this|that|it) mean"
    r"|(?:make|turn|put|word|shorten|polish|edit|improve|tidy|clean|format) (?:this|these)"
    r"(?= (?:sound|read|more|less|into|in|up|as|an?|\w+er\W*$)\b|\W*$)|make (?:it|that) (?:sound|read)\b"
    r"|(?:fix|check|correct|improve) (?:the|my) (?:grammar|spelling|wording|tone)\W*$"
    r"|what do you think|thoughts\?|forwarded message|original message)|翻译|总结一下|以上|这封|这段"
)
_JOKES = lazy_regex(
    r"(?i)\b(?:lol|lmao|rofl|(?:ha){2,}|jk|(?:just|only|i'?m) (?:kidding|joking))\b|\s/s\s*$|[.!] not!"
    r"|[😂🤣😜😝🙃😉]|哈哈|开玩笑"
)
_COMMISSIONS = lazy_regex(
    r"(?i)(?:(?:please|now|can you|could you) )*(?:(?:write|draft|compose|create|generate|make|design) (?:me |us )?"
    r"(?:an?|the|some) |add (?:an?|the) (?:line|sentence|section) |pretend |imagine |act as |role-?play|you are an? )"
)
"""What follows such a request describes the piece or the part, unless it says that it is to last."""
_REPORTS = lazy_regex(
    r"(?i)(?<!\bi )(?<!\bwe )(?<!\bi just )(?<!\bi already )\b(?:says|they say|said|wrote|writes|reads|states"
    rf"|replied|told me|tells me|thinks|insists|according to|sent (?:me|us|this))\b"
    r"|\w's (?:rule|motto|advice)\b|\b(?:here(?:'s| is| are)|fwd?|i (?:got|received|found))\b"
    rf"|\b{_TEXTS} from\b|[他她们户板]说|写道|如下"
)
_STARTS_A_PASTE = lazy_regex(r"(?i)```|~~~|<[A-Za-z][\w-]*[ >].*</|^\s*(?:<\w|[-=_*]{3}|#|(?:dear|hi|hello) \w+,\s*$)")
_LEAD = lazy_regex(
    r"(?i)(?:(?:no+|nope|wrong|again|actually|wait|ok(?:ay)?|yes|thanks|hey|ugh|sorry|also|and|btw|oh|please|note"
    r"|important|remember|for the record|by the way|fyi|ps|heads[- ]up"
    r"|(?:(?:just|an?|one|two|another|more|last|other|few|some|new|quick|small|general|important|house|ground) )*"
    r"(?:thing|rule|note|reminder|request|point|tip|preference)s?(?: though| to (?:remember|note|keep in mind))?"
    r"|(?:that'?s|that is|this is) (?:wrong|not right|incorrect)|(?:as |like )?i(?:'ve| have)? (?:already |just )?"
    r"(?:told you|said)(?: before| already| twice)?|不对|不是|错了|不|记住|我说过了?)"
    r"\s*(?:[,:;!\uff0c\uff1a]|\s[-\u2013\u2014])\s*|i (?:already )?told you (?:to|that) |[-*\u2022] |\d\d?[.)] "
    r"|(?:can you |could you |please )?(?:remember|note|write down|keep in mind|(?:add to|update) [\w.]+\.md) that )+"
)
_MAY_LEAD = lazy_regex(r"(?i)(?:from now on|going forward|in (?:the )?future): *")
_CHOICE_IN_TWO = re.compile(r"(?i)(\b(?:do not|don['\u2019]?t) use(?: [^\s.]+){1,3})[.!] +use\b")
_PAST = lazy_regex(r"(?i)\b(?:was|were|had|did|went|broke|got|lost|took|\w+[^e]ed)\b")
_ONLY_THERE = lazy_regex(r"(?i)(?=.*\bonly\b)(?:only )?(?:on|in|for)(?: \S+){1,4}")
"""A message may open with the limit of its instruction, as in "On staging only"."""
_LABEL = lazy_regex(r"[:\uff1a](?:\s|$)|\uff1a")
_OF_US = lazy_regex(
    r"(?i)\b(?:i|me|my|here|th(?:is|e) (?:repo\w*|project|codebase|team))\b|^(?:it|that|we use)\b|我(?!们)|这个项目"
    r"|^you (?!have (?:won|been)|are\b|will\b|may\b|can\b)|^.{0,20}\b(?:good|great|fine|perfect|nice)\W*$"
)
"""The sentence speaks of the user, the agent or their work."""
_CODE_OR_WORD = lazy_regex(r'`[^`]*`|(?<=\s)["“][^"”]{1,30}["”]')
_QUOTATION = lazy_regex(r"""["“”「『«]|(?<!\w)['\u2018][^'\u2019]{31}|^['\u2018]""")


def own_sentences(message: str, assistant_text: str = "") -> list[str]:
    """Return the sentences without their secrets, and without an opening such as "No, I told you:"."""
    said = _unmarked(message, assistant_text)
    wishes = [each for each in said if asks.is_standing(each)]
    if not wishes or not _reads_as_a_text(said, wishes, assistant_text):
        return _with_shared_limits(said, message)
    # A correction is about the agent's work, whatever else it tells of. A bare "never" must not pass for one.
    rest = reduce(lambda text, wish: text.replace(wish, ""), wishes, message)
    is_correction = assistant_text and judge(assistant_text, rest).verdict == "correction"
    return _with_shared_limits(said, message) if is_correction else [each for each in said if each not in wishes]


def _with_shared_limits(said: list[str], message: str) -> list[str]:
    """Add to each instruction the limits that may be meant for it too: later ones, and one that opens the message.

    Each is quoted with its own sentence, since alone it would allow what the user may never have allowed.
    """
    found = list(said)
    for place, other in enumerate(said):
        proviso = asks.parts(other)[2]
        # An exception within the sentence of a task is that task's alone.
        is_order = asks.is_standing(other) or ((proviso or re.match("(?i)use ", other)) and asks.is_request(other))
        if not (is_order and asks.makes_an_exception(other)):
            continue
        opens = proviso and message.lstrip().startswith(proviso)
        for at, each in enumerate(found if opens else found[:place]):
            if at != place and asks.is_standing(each):
                quote = other if len(each + other) < _MAX_WITH_QUOTE else proviso or other
                stop = "" if each.rstrip('"')[-1] in ".!。\uff01" else "."
                found[at] += stop + ' Possible exception: "{}."'.format(quote.replace('"', "'").rstrip(".!。\uff01"))
    return found


def _reads_as_a_text(said: list[str], wishes: list[str], assistant_text: str) -> bool:
    """Return whether the message tells of something else before its first wish, or gives more than a reason each."""
    known = set(map(stem, terms(assistant_text)))

    def is_foreign(sentence: str) -> bool:
        words = asks.ask_of(sentence).words
        is_tied = _OF_US.search(sentence) or 2 * len(words & known) >= len(words)
        return sentence not in wishes and asks.is_statement(sentence) and not is_tied

    foreign = [place for place, each in enumerate(said) if is_foreign(each)]
    # What went wrong once is the reason for a ban, and a ban that is not the user's makes the agent do nothing.
    is_ban = not any(asks.ask_of(wish).wanted for wish in wishes)
    is_misplaced = any(
        place < said.index(wishes[0]) and not (is_ban and _PAST.search(said[place])) for place in foreign
    )
    # A firm writes of "our" staff and "your" account.
    is_to_a_customer = all(re.search(rf"(?i)\b{word}\b", " ".join(said)) for word in ("(?:our|we|us)", "your"))
    return bool(foreign) and (is_misplaced or len(foreign) > len(wishes) or is_to_a_customer)


def _unmarked(message: str, assistant_text: str) -> list[str]:
    """Return the sentences before the first mark of somebody else's words."""
    if len(message) > _MAX_MESSAGE:
        first, *others = filter(str.strip, message.split("\n")) if message.strip() else [""]
        message = "\n".join([first, *takewhile(asks.is_proviso, others)])
    if len(message) > _MAX_MESSAGE or _ABOUT_A_TEXT.search(message) or _JOKES.search(message):
        return []
    found: list[str] = []
    is_commission = False
    for line in filter(str.strip, redact(message).split("\n")):
        if _STARTS_A_PASTE.search(line) or is_pasted(line, assistant_text):
            break
        for sentence in _sentences_of(line):
            bare = _CODE_OR_WORD.sub("", sentence)
            opening, *rest = _LABEL.split(bare, maxsplit=1)
            is_quoted = _QUOTATION.search(bare) or _REPORTS.search(bare)
            if (at := _limited_by(sentence, found)) is not None:
                # An instruction is kept with its proviso or not at all.
                if is_quoted:
                    return found[:at]
                found[at] += (" " if found[at][-1] in ".!。\uff01" else ". ") + sentence
            elif is_quoted or (rest and not asks.is_standing(opening)):
                return found
            elif sentence and (not is_commission or asks.says_from_now_on(sentence)):
                found.append(sentence)
            is_commission |= _COMMISSIONS.match(sentence) is not None
    return found


def _limited_by(sentence: str, before: list[str]) -> int | None:
    """Return the place of the instruction that this sentence limits. Only reasons may stand between them."""
    if not asks.is_proviso(sentence) or (asks.is_standing(sentence) and not re.match(r"(?i)but\b", sentence)):
        return None
    for place, each in reversed(list(enumerate(before))):
        if asks.is_standing(each) or asks.is_request(each):
            return place
        if not asks.is_statement(each):
            break
    return None


def _sentences_of(line: str) -> list[str]:
    """Return a line's sentences without their openings. A choice that is told in two becomes one."""
    found: list[str] = []
    for whole in sentences(_CHOICE_IN_TWO.sub(r"\1, use", printable(_without_lead(line.strip())))):
        sentence = _MAY_LEAD.sub("From now on, ", _without_lead(whole)).strip()
        choice = f"{found[-1].rstrip('.!')}, n{sentence[1:]}" if found and sentence[:4].lower() == "not " else ""
        if choice and asks.is_short_choice(choice):
            found[-1] = choice
        elif found and _ONLY_THERE.fullmatch(found[-1]) and len(found) == 1:
            found.insert(0, sentence)
        else:
            found += asks.as_orders(sentence)
    return found


def _without_lead(text: str) -> str:
    return text[lead.end() :] if (lead := _LEAD.match(text)) else text
