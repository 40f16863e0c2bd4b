"""Picks the instructions out of a file of lasting notes, each with the headings that say where it holds."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from acc_guard._failures.patterns import lazy_regex
from acc_guard._failures.redact import printable
from acc_guard._memory import asks
from acc_guard._memory.sentences import sentences

_RULES = (
    r"(?:instructions?|rules?|guidelines?|polic(?:y|ies)|conventions?|preferences?|feedback|boundaries"
    r"|how (?:to|we) work|working (?:style|agreements?))"
)
_OF_INSTRUCTIONS = lazy_regex(
    rf"(?i)\b(?:{_RULES}|always|never|don'?ts|(?:working|dealing) with)\b|规则|规范|偏好|原则|约定"
)
_NO_TOPIC = lazy_regex(
    rf"(?i)(?:[\W\d_]|(?:{_RULES}|standing|general|important|critical|hard|house|ground|key|my|our|the|user|owner|agent"
    r"|and|other|misc|notes?|facts|memory|lessons?|learn(?:ed|t|ings)|things|to remember|work|s)\b"
    r"|规则|规范|偏好|原则|约定|用户|重要|教训)*+"
)
"""Such a heading says what kind of entry follows, and not where it holds."""
_OTHERS = r"(?:customer|client|vendor|supplier|guest|visitor|tenant|patient|student|reader|users)s?"
_NOT_IN_FORCE = lazy_regex(
    r"(?i)\b(?:(?<!how )(?<!what )(?<!not )to[- ]?dos?|tasks|next steps|open (?:items|questions)|backlog|ideas"
    # What has been given up, or not yet agreed.
    r"|archived?|obsolete|history|outdated|superseded|retired|revoked|no longer|not in (?:force|use)"
    rf"|(?:old|former|previous|past|deprecated|dropped|rejected|proposed|draft) (?:\w+ )?{_RULES}"
    # Other people's words.
    r"|jokes|mottos|sayings|(?:favou?rite|funny) quotes|quotes i like|pasted|forwarded|fwd|verbatim"
    r"|(?:survey|poll|interview) (?:answers|responses|results|comments)|testimonials"
    rf"|(?:e-?mail|mail|message|letter) from(?! (?:the )?(?:user|owner|me)\b)|{_OTHERS} (?:feedback|reviews|comments)"
    rf"|(?:feedback|reviews|comments) (?:from|by|of) (?:\w+ )?{_OTHERS}|{_OTHERS} (?:wrote|writes|said|says?))\b"
    r"|\((?:old|deprecated)\)|待办|已废弃|不再适用|旧规则|客户反馈"
)
_OPENS_A_MAIL = lazy_regex(r"(?i)(?:from|subject): |dear [\w. ]{1,30},")
_FENCED = re.compile(r"(?ms)^\s*(```|~~~).*?(?:\1|\Z)")
_BOLD = re.compile(r"\*\*[^*]{1,60}\*\*")
_QUALIFIES = lazy_regex(
    r"(?i)\W*(?:(?P<orders>(?:things to )?(?:never|do not|don'?ts?|avoid)|always)|before|after|when|if)\b"
)
_BULLET = re.compile(r"\s*(?:[-*+]|\d+[.)]) +")
_NO_ENTRY = lazy_regex(r"(?i)[>|#]|\[[ x]\]|~~|\[[^\]]*\]\(|\W*(?:why|reason|source|example)\W*:")
_HOW_TO_APPLY = lazy_regex(r"(?i)how to apply\b")
_LIMITS = lazy_regex(r"(?i)(?:but|however|except|exceptions?|unless|only (?:if|when|after))\b|但|除非|例外")
_AS_A_STATEMENT = lazy_regex(
    # An order that is reported, as in "Ann has asked me not to".
    r"\b(?:(?:asked|asks|told|tells|wants|expects) (?:me|us) (?:not|never|always|only) to|(?:asks|tells|expects) me to"
    r"|(?:asked|asks|insists) that (?:i|we))\b"
    # What the writer does or leaves as a rule.
    rf"|\b(?:(?:i|we) (?:always|never|should(?:n't| not)?|may not|(?:have|am|are)(?: not| never)? to)"
    rf"|i {asks.DO_NOT}) {asks.VERB}"
    r"|^(?!.*\b(?:was|were|did|had)\b).*\b(?:not|never)\b[^.;]{0,40}\b(?:by|from) me\b"
    # What holds for every case of a kind, or only on a condition.
    r"|^(?:any(?:one|body|thing)?|whoever) (?!.*\b(?:can|could|may|might|was|were|would|now|fine|welcome)\b)"
    r"|^(?:nothing|nobody|no one) (?:is|\w+[^a]s)\b.*\b(?:without|unless|until|before)\b"
    r"|^no (?!one\b|.*\b(?:was|were|did|had|came|got)\b)[^.;,]{1,60} (?:unless|without)\b"
    r"|(?:s wait|\bwaits) for [^.,]{0,40}(?:approval|sign-?off|signature|go-ahead|consent)\b"
    r"|\b(?:is|are) (?:(?:only )?to be|only ever) (?:\w+ed|sent|given|paid|made|done|kept|told|shown) \w"
    # What is reserved for one person.
    r"|\b(?:is|are) (?:for|up to) \w+(?: \w+)? (?:alone|only)\b|(?:^|[:;,] )only \w+(?: \w+)? may\b"
    r"|\b(?:no exceptions|without exception|under no circumstances|on no account)\b"
)
"""Matches a rule that is worded as a statement."""
_PREFERS = lazy_regex(r"\b(?:prefers?|dislikes|hates|likes|wants|expects|insists|would rather)\b|喜欢|偏好")
_OF_OTHERS = lazy_regex(
    r"(?!.*\b(?:user|owner)\b).*?\b(?:(?:likes|dislikes|hates) \w+ing|(?:wants|expects) (?:an?|to))\b"
)
"""A pastime, or what a third party is after, asks nothing of the agent."""
_HEARSAY = lazy_regex(
    r'["“][^"”]{25,}["”]|\b(?:e?mail|message|letter|page|site|customer|vendor|supplier|caller|sender)s?\b'
    r"[^,;:]{0,40} (?:said|says|wrote|writes|reads|claimed)\b.*"
)
_MAX_LABEL = 40
_MAX_TOPIC = 100


@dataclass
class Entry:
    note: int
    """The place of the note that holds it."""
    titles: list[str]
    text: str
    topic: str = ""
    more: str = ""
    """What later lines add: an exception, or how to apply it."""

    def __str__(self) -> str:
        text = f"{self.text.rstrip('.')}.{self.more}" if self.more else self.text
        return f"[{self.topic}] {text}" if self.topic else text


def written_in(name: str, notes: Sequence[tuple[str, str]]) -> list[Entry]:
    """Return the instructions in a file's notes, each of which is a heading and the text under it."""
    # A feedback file is named for its subject, which may well be tasks or history, so only "from" says whose it is.
    if (whose := re.search(r"(?i)feedback (?:from|by|of) .*", re.sub(r"[-_]", " ", name))) and _NOT_IN_FORCE.match(
        whose[0]
    ):
        return []
    found: dict[str, Entry] = {}
    for entry in filter(None, map(_as_instruction, list(_entries(notes)))):
        old = found.setdefault(entry.text, entry)
        if old.topic != entry.topic:
            old.topic = old.topic and entry.topic and f"{old.topic}; {entry.topic}"
        if entry.more not in old.more:
            old.more += entry.more
    return list(found.values())


def _entries(notes: Sequence[tuple[str, str]]) -> Iterator[Entry]:
    """Yield each paragraph and list item. A line that only adds to the last one is put into that."""
    last, last_heading, is_mail = None, None, False
    for place, (heading, body) in enumerate(notes):
        if heading != last_heading:
            last, last_heading, is_mail = None, heading, False
        label, parent = "", ""
        for block in re.split(rf"\n\s*\n|\n(?={_BULLET.pattern}|[>|]|\*\*|(?i:how to apply))", _FENCED.sub("", body)):
            text = printable(_BULLET.sub("", block, count=1) if _BULLET.match(block) else block).replace("**", "")
            is_nested = block.lstrip("\n").startswith((" ", "\t"))
            parent = parent if is_nested else ""
            is_mail |= _OPENS_A_MAIL.match(text) is not None
            if not text or is_mail or _NO_ENTRY.match(text):
                continue
            is_limit = _LIMITS.match(text) or (is_nested and not parent and asks.is_proviso(text))
            if last and (is_limit or _HOW_TO_APPLY.match(text) or last.more.endswith(":")):
                last.more += f" {text}"
            # A bold line, or one that introduces a list, is a heading too.
            elif text.endswith(":") or (_BOLD.fullmatch(block.strip()) and not _binds(text)):
                label, last = text, None
            else:
                last = Entry(place, [each.rstrip(":") for each in (*heading.split(" > "), label, parent) if each], text)
                yield last
                if not is_nested and len(text) <= _MAX_LABEL and not _binds(text):
                    parent = text


def _as_instruction(entry: Entry) -> Entry | None:
    if any(map(_NOT_IN_FORCE.search, entry.titles)):
        return None
    title, said = entry.titles[-1] if entry.titles else "", sentences(entry.text)
    qualifies = _QUALIFIES.match(title)
    is_listed = _OF_INSTRUCTIONS.search(title) or (qualifies and qualifies["orders"])
    is_wanted = any(map(_binds, said)) or (is_listed and not all(map(asks.is_plain_fact, said)))
    text = entry.text
    if len(text) > asks.MAX_CHARS:
        text = " ".join(each for each in said if _binds(each) or asks.is_proviso(each))
    if not (is_wanted or _HOW_TO_APPLY.match(entry.more.strip())) or not 0 < len(text) <= asks.MAX_CHARS:
        return None
    more = entry.more
    if len(more) > asks.MAX_CHARS:
        first, *rest = sentences(more) or [""]
        more = " ".join(["", first, *filter(asks.is_proviso, rest)])
    topics = (each for each in entry.titles[: -1 if qualifies else None] if not _NO_TOPIC.fullmatch(each))
    topic = re.sub(r"[\[\]]", "", printable(" > ".join(each[:_MAX_TOPIC] for each in topics)))
    # Without "Never" or "Before a release", an entry would say something else.
    return replace(entry, text=f"{title}: {text}" if qualifies else text, topic=topic, more=more)


def _binds(sentence: str) -> bool:
    """Return whether a sentence in a file of lasting notes is worded as an order or as somebody's preference."""
    text = asks.folded(sentence)
    if text.endswith("?"):
        return False
    text = text if asks.BINDS.match(text) else _HEARSAY.sub("", text)
    is_order = asks.ORDER.match(text) and not (re.match(r"[\w -]{1,25}:", text) or asks.STATES.match(text))
    is_preference = _PREFERS.search(text) and not _OF_OTHERS.match(text)
    is_rule = _AS_A_STATEMENT.search(text) and not asks.FOR_NOW.search(text)
    return bool(is_order or is_preference or is_rule or asks.BINDS.search(text))
