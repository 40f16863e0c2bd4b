"""Finds the notes that give a new value for what an earlier note has stated, in whatever words. It does no I/O.

A false conflict hides a true fact. So two sentences must give one kind of value for one subject, nothing in them may
set two things apart, and the later must announce a change unless they are very much alike. It reads English.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

from acc_guard._memory.sentences import sentences
from acc_guard._memory.statements import FILLERS
from acc_guard._memory.topics import Entry, earliest, is_telling, words_of
from acc_guard._memory.values import CHANGE, TAKES_OVER, VALUE, VERBS, plain_value, tells_of_change
from acc_guard._records.episode import Fact
from acc_guard._words import STOP_WORDS, is_irregular, stem

_LABEL = re.compile(
    r"(?i)(?:#|\b(?:invoice|order|ticket|issue|pr|case|job|build|step|room|unit|node|server|batch|no\.) #?)\d+\b"
    r"|\b(?=[\w-]*\d)(?=[\w-]*[a-z])\w[\w-]*"
)
_NAME = re.compile(
    r"(?:\b([a-z]+) (?:now )?(?:the )?|^|(?<=[,:;.] ))(?:The |Our )?"
    r"((?:(?:Mrs?|Ms|Dr)\. )?[A-Z][\w&-]+(?: [A-Z][\w&-]+)*)"
)
_KEEPER = re.compile(
    r"(?i)\b(?:handled|managed|owned|done|carried out|run|led|maintained|covered|taken over) by (?:the |our )?(\w+)"
    rf"|(\w+) (?:now |will |has |is )?(?:{TAKES_OVER}|handles|owns|manages|leads|looks after"
    r"|responsible for|in charge of)\b|((?-i:[A-Z])\w+) holds the\b"
)
_DUTY = re.compile(rf"{TAKES_OVER} ([^,;:.]+)")
_KEEPS = ("handles", "owns", "manages", "leads", "looks", "holds", "responsible", "charge")
_SWITCH = re.compile(r"(?i)\b(?:switch|migrat|replac|instead|(?:moved|changed) over)")
_USING = ("name use", "name uses", "name on", "name with", "name from", "name through", "name via")
_SUPPLIED = re.compile(r"\b(?:supplied|provided|hosted) by\b")
_FORMER = re.compile(
    r"(?i)\b(?:was |used to (?:\w+ ){1,3}|(?:instead of|not|no longer|previously|formerly|(?:up|down) from)\b.{0,12})$"
)
_FROM_TO = re.compile(r"(?i)\bfrom (?:port )?\0.{0,12} to\b")
_UNSETTLED = re.compile(
    r"(?i)\?|\b(?:if|might|(?-i:may)(?![^,;:]{0,40} (?:more than|at most))|also|as well|too(?=[.,;!]|$)"
    r"|could|would|maybe|perhaps|whether|never|propos\w+|suggest\w+|consider\w*|wants?"
    r"|ask(?:s|ed)|offer(?:s|ed)|plans? to|temporar\w+|one-off|just (?:this|for)|(?:week|time|today|month) only"
    r"|wonder\w+|claimed|claims (?:that|the)|rumou?r\w*|not true|wrongly|by mistake|accidentally"
    r"|reverted(?! (?:back )?to\b)"
    r"|(?:today|tonight|tomorrow|(?:this|next) \w+)['’]s"
    r"|for (?:now|today|this)|until|so far|while \w+ (?:is|are))\b"
    r"|(?:\bnot|n['’]t) (?:be |been |yet )?(?:chang|mov|rais|switch)"
)
_PRESENT = re.compile(r"(?i)\b(?:is|are|has|have|needs?|must|will)\b")
_PAST = re.compile(
    r"(?i)\b(?:was|were|had|did|left|today|yesterday|tonight|tomorrow|last(?! (?:for )?$)|next|\w{2,}[^\We]ed)\b"
)
_REASON = re.compile(r"(?i)(?:^(?:since|although|though|while|given that)|\bbecause) (?!.*\bnow\b)[^,;:]*$")
"""A value that follows is part of the reason, and not what the sentence states."""
_CLAUSE = re.compile(r"[:;] |, (?:so|and|but) | that ")
_TOKEN = re.compile(r"\w+|[^\w\s]")
_ROLES = frozenset(("for", "at", "in", "of", "to", "from", "on", "with"))
_ARTICLES = frozenset(("the", "a", "an", "our"))
_LIGHT = STOP_WORDS | FILLERS | {"about", "after", "before", "over", "up", "out", "via", "only", "back", "port"}
_BOLD = re.compile(r"\*\*([^*\n]{1,60})\*\*")
_DAY = re.compile(r"\b\w+day['’]s \w+(?= > |$)")
"""A heading such as "Monday's notes" names no subject."""
_LONGEST = 400


class Claim(NamedTuple):
    """Represents a sentence that gives a value as one that holds."""

    entry: int
    text: str
    values: dict[str, set[str]]
    """Its values by their kind."""
    former: set[str]
    """The values that it says no longer hold."""
    tokens: list[str]
    words: set[str]
    subject: set[str]
    """The words that open its clause."""
    lead: set[str]
    """The words of its clause before the value."""
    title: set[str]
    names: set[str]
    labels: set[str]
    is_change: bool
    is_news: bool
    """Whether any sentence of its entry tells of a change."""


def _claim(entry: int, text: str, title: str, *, is_news: bool) -> Claim | None:
    if len(text) > _LONGEST or _UNSETTLED.search(text):
        return None
    is_change, values, former, first = bool(CHANGE.search(text)), defaultdict(set), set(), len(text)
    is_handover = re.search(TAKES_OVER, text) is not None
    numbered = [label.span() for label in _LABEL.finditer(text) if not VALUE.match(text, label.start())]
    found = [
        (kind, match[kind], *match.span())
        for match in VALUE.finditer(text)
        if (kind := match.lastgroup) and not any(start <= match.start() < end for start, end in numbered)
    ]
    rest = VALUE.sub(lambda match: "\0" * len(match[0]), text)
    # A capital at the start of a sentence shows a name only if another follows.
    named = [match for match in _NAME.finditer(rest) if match.start(2) or " " in match[2]]
    found += [(f"name {match[1]}", match[2], *match.span(2)) for match in named if match[1]]
    found += [("keeper", match[n], *match.span(n)) for match in _KEEPER.finditer(text) if (n := match.lastindex)]
    for kind, written, start, end in found:
        value, clause = plain_value(kind, written), _CLAUSE.split(text[:start])[-1]
        after = _CLAUSE.split(text[start:])[0]
        if _FORMER.search(clause) or (is_change and _FROM_TO.search(f"{clause[-10:]}\0{text[end : end + 16]}")):
            former.add(value)
        elif _REASON.search(text[:start]) or (is_handover and kind != "keeper"):
            continue
        elif is_change or (kind == "keeper" and not clause) or not _is_event(clause + after, clause):
            unit = re.match(r" ([a-z]+)", text[end:]) if kind == "number" else None
            values[f"number {stem(unit[1])}" if unit and is_telling(unit[1]) else kind].add(value)
            first = min(first, start)
    if not values:
        return None
    tokens = _TOKEN.findall(CHANGE.sub(" ; ", re.sub("\0+", "=", rest)).lower())
    lead = [*words_of(_CLAUSE.split(rest[:first])[-1].rpartition(", ")[2])]
    labels = {text[start:end].casefold() for start, end in numbered}
    names = {match[2].casefold() for match in named}
    words = {stem(token) for token in tokens if is_telling(token) or token in names} - {"port"} | labels
    subject, headed = {*lead[:2], *labels}, {stem(word) for word in _TOKEN.findall(title.lower()) if _is_word(word)}
    return Claim(
        entry, text, dict(values), former, tokens, words, subject, {*lead}, headed, names, labels, is_change, is_news
    )


def _is_word(token: str) -> bool:
    return token[0].isalpha() and token not in _LIGHT


def _is_event(clause: str, before: str) -> bool:
    """Return whether a clause tells of one occasion, or has no verb before its value, as a reading or a count has."""
    words = before.lower().split()
    is_past = _PAST.search(before) or any(map(is_irregular, set(words) - {"goes", "people", "children"}))
    return not words or (bool(is_past) and not _PRESENT.search(clause))


def is_later(fact: Fact, other: Fact) -> bool:
    """Return whether a fact is known to be the later of two. If the other has no date, announcing a change shows it."""
    if earliest(fact) > other.at:
        return True
    return earliest(fact) > earliest(other) and bool(CHANGE.search(fact.text)) and not CHANGE.search(other.text)


class Change(NamedTuple):
    older: int
    newer: int
    is_sure: bool
    """If it is not, it needs another sign."""
    is_announced: bool
    sentences: tuple[str, str]


_LATEST = 20
_FEW = 3
_SURE = 2


def changes(entries: Sequence[Entry]) -> Iterator[Change]:
    """Yield the pairs of entries, which must be in order of time, in which the later may replace the earlier."""
    holders: defaultdict[tuple[str, str], list[Claim]] = defaultdict(list)
    replaced: set[int] = set()
    for index, entry in enumerate(entries):
        titles = [*_DAY.sub("", entry.title).split(" > "), *_BOLD.findall(entry.body)[:1]]
        # The entry's own heading leads to earlier claims as one of its words does.
        title, heading, is_news = " ".join(titles), [f"#{titles[-1]}"] * bool(titles[-1]), tells_of_change(entry.body)
        claims = [claim for text in sentences(entry.body) if (claim := _claim(index, text, title, is_news=is_news))]
        for new in claims:
            earlier = {
                (kind, id(old)): old
                for kind in new.values
                for word in (*sorted(new.words), *heading * new.is_change)
                for old in holders.get((_family(kind), word), [])[-_LATEST:]
                if old.entry not in replaced and earliest(entries[old.entry].record) < earliest(entry.record)
            }
            weighed = [
                (points, old, kind)
                for (kind, _), old in earlier.items()
                if (points := _points(old, new, kind, holders))
            ]
            most = max((points for points, _, _ in weighed), default=0)
            best = [old for points, old, _ in weighed if points == most]
            # Of two earlier values that fit equally well, nobody can tell which has changed.
            is_sure = most >= _SURE and all(old.values == best[0].values for old in best)
            for old in best[-_FEW:]:
                replaced.update([old.entry] if is_sure else [])
                yield Change(old.entry, index, is_sure, new.is_change and len(best) == 1, (old.text, new.text))
        for claim in claims:
            for key in {(_family(kind), word) for kind in claim.values for word in (*claim.words, *heading)}:
                holders[key].append(claim)


def _family(kind: str) -> str:
    return "name" if kind.startswith("name ") else kind


def _points(old: Claim, new: Claim, kind: str, holders: dict[tuple[str, str], list[Claim]]) -> int:
    """Count the signs that a claim gives a new value of this kind for an old one. One sign alone is only a doubt."""
    is_name, now = _family(kind) in ("name", "keeper"), new.values[kind]
    before = old.values.get(kind, set())
    if _family(kind) == "name" and not before and _SWITCH.search(new.text):
        using = (*_USING, "name by") if _SUPPLIED.search(old.text) else _USING
        before = {value for each, values in old.values.items() if each in using for value in values}
    if not before or before & now or (is_name and not new.is_change) or _currencies(before) != _currencies(now):
        return 0
    # Beside another value, a name says what that value belongs to.
    if is_name and any(_family(each) not in ("name", "keeper") for each in old.values.keys() & new.values.keys()):
        return 0
    shared = old.words & new.words
    if kind == "keeper" and (duty := _DUTY.search(new.text)):
        # A whole duty changes hands only if the later sentence adds no word to it.
        if not (taken := {*words_of(CHANGE.sub(" ", duty[1]))} - {*map(stem, before)}) & old.words:
            return 0
        if not taken <= old.words:
            return 1
        if taken == old.words - {*map(stem, (*before, *_KEEPS))} and old.labels == new.labels:
            return len(shared) + 1
    if is_name and any(
        value in "".join(claim.tokens) for claim, values in ((old, now), (new, before - new.former)) for value in values
    ):
        return 0
    # A name of several words is one sign.
    signs = len(shared) - sum(len(words_of(name)) - 1 for name in old.names & new.names if words_of(name))
    is_near = kind != "port" and _is_near(before, now)
    if (old.labels and new.labels and old.labels != new.labels) or _are_set_apart(old, new, shared, is_name, is_near):
        return int(new.is_change and bool(before & new.former))
    if not new.is_change:
        others = (old.values[each] != new.values[each] for each in old.values.keys() & new.values.keys() - {kind})
        is_alike = signs >= _FEW and 2 * len(shared) >= max(len(old.words), len(new.words))
        # Where nothing tells of a change, a word more may name another case.
        is_alike &= new.is_news or new.words <= old.words | old.title
        is_alike |= new.is_news and signs >= _SURE and old.words == new.words
        is_plain = not (any(others) or old.is_change or kind.startswith("number") or old.labels != new.labels)
        return _SURE if is_alike and is_plain and old.names == new.names else int(signs + new.is_news >= _SURE)
    if new.former and not before & new.former and not is_name:
        return 0
    if not shared or (signs == 1 and all(len(holders[_family(kind), word]) > _FEW for word in shared)):
        return int(bool(shared) or is_near)
    is_subject = bool(shared & old.subject or kind not in old.values or shared & old.title & new.title)
    return signs + is_subject + is_near + _SURE * bool(before & new.former)


def _currencies(values: set[str]) -> set[str]:
    return {
        sign for value in values for sign in re.findall(r"[$£¥€₹]|usd|eur|gbp|chf", value) if re.search(r"\d", value)
    }


def _is_near(before: set[str], now: set[str]) -> bool:
    """Return whether one amount has become another that is within a quarter of it, as two unrelated ones seldom are."""
    amounts = [re.fullmatch(r"[$£¥€₹]?(\d{2,12}(?:\.\d+)?)", value) for value in (*before, *now)]
    numbers = sorted(float(amount[1]) for amount in amounts if amount)
    return len(amounts) == len(numbers) == 2 and numbers[1] <= 1.25 * numbers[0]


def _are_set_apart(old: Claim, new: Claim, shared: set[str], is_name: bool, is_near: bool) -> bool:
    """Return whether the words around the shared ones show two things, as in "print server" and "sync server"."""
    if not is_name and old.names - new.names and new.names - old.names:
        return True
    if len({_PLACES & (claim.words | claim.title) for claim in (old, new)}) > 1:
        return True
    if {*map(stem, _POSSESSOR.findall(new.text))} - {*map(stem, old.tokens)} - old.title - _PRONOUNS:
        return True
    if {stem(word) for word in _AFTER_NOW.findall(new.text) if _is_word(word)} - VERBS - {*map(stem, old.tokens)}:
        return True
    # In "the API docs moved", the word before the verb is what has changed.
    triples = zip(new.tokens, new.tokens[1:], new.tokens[2:], strict=False)
    heads = (own for first, own, last in triples if last == ";" and stem(first) in shared)
    if not is_near and {stem(word) for word in heads if _is_word(word)} - VERBS - {*map(stem, old.tokens)} - old.title:
        return True
    frame = SequenceMatcher(None, old.tokens, [token for token in new.tokens if token != ";"], autojunk=False)
    if frame.ratio() >= _ONE_FRAME:
        # The same sentence has been written of something else, or under the heading of something else.
        places = [(frame.a[a:b], frame.b[c:d]) for _, a, b, c, d in frame.get_opcodes()]  # type: ignore[attr-defined]
        named = (
            {*old.names, *new.names, *old.values.get("keeper", ()), *new.values.get("keeper", ())} if is_name else ()
        )
        known = shared | VERBS | {stem(word) for word in " ".join(named).split()}
        if any(
            all(
                any(_is_word(word) and stem(word) not in known | {*map(stem, other)} for word in own)
                for own, other in (pair, pair[::-1])
            )
            for pair in places
        ):
            return True
        if old.title - new.title - new.words and new.title - old.title - old.words:
            return True
    common = {*map(stem, old.tokens)} & {*map(stem, new.tokens)}
    ours, theirs = _surroundings(old, shared, common), _surroundings(new, shared, common)
    both = {place for place in ours & theirs if not (is_name and place[0] in _ROLES)}
    # Later notes often shorten a name, but a word that is added to it makes another thing.
    added = {
        place
        for place in theirs
        if (place[0] == "before" and place[1] in old.lead) or (place[0] == "after" and len(shared) == 1)
    }
    return any(not (is_near and side == "after") for side, _ in both | added)


_AFTER_NOW = re.compile(r"\bnow ([a-z]+)")
_POSSESSOR = re.compile(r"\b([a-z]+)['’]s\b")
_PRONOUNS = frozenset(("it", "that", "there", "let", "he", "she"))
_ONE_FRAME = 0.6
_PLACES = frozenset(map(stem, ("staging", "production", "prod", "local", "internal", "external", "replica", "legacy")))


def _surroundings(claim: Claim, shared: set[str], common: set[str]) -> set[tuple[str, str]]:
    """Return the places where a word of the claim's own narrows a shared one: beside it, or after a preposition."""
    places = set()
    for first, second in pairwise(claim.tokens):
        for side, own, other in (("before", first, second), ("after", second, first)):
            is_verb = own.endswith(("s", "ing") if side == "before" else ("s", "ing", "ed"))
            if stem(other) in shared and _is_word(own) and stem(own) not in common | VERBS and not is_verb:
                places.add((side, stem(other)))
    for first, second in pairwise(token for token in claim.tokens if token not in _ARTICLES):
        if first in _ROLES and _is_word(second) and stem(second) not in common:
            places.add((first, ""))
    return places
