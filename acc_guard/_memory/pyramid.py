"""Builds the upper levels of the pyramid from facts: draft rules, themes and the ontology.

Each has one id for its topic, and is updated or dropped as the facts beneath it change.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from acc_guard import _clock
from acc_guard._failures import escape
from acc_guard._memory import likeness
from acc_guard._memory.agent_records import item_of
from acc_guard._memory.facts import MAX_SOURCES, Facts, best_grade, gist, is_guidance
from acc_guard._memory.palace import INBOX, Rooms, subjects
from acc_guard._records.episode import LESSON, Fact
from acc_guard._records.failure import Category
from acc_guard._records.pattern import Pattern
from acc_guard._words import STOP_WORDS, terms

# A fact without a topic gets one from a tag, or else from the words that it shares with other facts.

_GENERIC = """
    about above add after against agent always another back bad because before best better between big called change
    check come day design different done down during else enough even file find first fix found give go going good great
    how however instead keep know last later least less let like little long look lot made many more most much never new
    next off once only other otherwise out over own part people prefer principle problem put really right run same say
    see set short since small some something start such take team tell thing think through time today try two up use
    user using want way week well where whether who why without work write yes architecture redacted
"""
_INSIGNIFICANT = frozenset(
    map(likeness.base_form, (*_GENERIC.split(), *STOP_WORDS, *likeness.FILLERS, *likeness.NEGATORS, *likeness.SIDES))
)
_EMPTY_CHARACTERS = frozenset(
    "".join(word for word in (*likeness.FILLERS, *likeness.NEGATORS) if len(word) == 1) + "前后之用须定"
)
_MIN_LETTERS = 3
_FEW = 4
"""Up to this many times ``rule_after`` facts, a word that most of them hold may still be their topic."""


def _weight(fact: Fact) -> int:
    """Return how many instances a fact stands for."""
    return max(len(fact.sources) + (len(fact.merged) + 1 if fact.source else 0), len(fact.merged) + 1)


def _topics_of(loose: Iterable[Fact], established: Collection[str], needed: int) -> dict[str, str]:
    """Return topics by fact id. A fact gets one that is ``established``, or that has ``needed`` instances with it."""
    facts = {fact.id: fact for fact in loose}
    found: dict[str, str] = {}
    for keys_of in (_tags, _phrases):
        holders: defaultdict[str, list[str]] = defaultdict(list)
        labels = {_key(topic): topic for topic in established}
        old = set(labels)
        left = [fact for fact in facts.values() if fact.id not in found]
        for fact in left:
            for key, label in keys_of(fact).items():
                holders[key].append(fact.id)
                labels.setdefault(key, label)
        too_common = max(_FEW * needed, len(left) // 2)
        ranks = {
            key: (key not in old, len(ids) > too_common, -len(ids), " " not in key)
            for key, ids in holders.items()
            if len(ids) > 1 or key in old or _weight(facts[ids[0]]) >= needed
        }
        for key in sorted(ranks, key=ranks.__getitem__):
            free = [id_ for id_ in holders[key] if id_ not in found]
            if key in old or sum(_weight(facts[id_]) for id_ in free) >= needed:
                found.update(dict.fromkeys(free, labels[key]))
    return found


def _key(topic: str) -> str:
    return " ".join(map(likeness.base_form, topic.split()))


def _tags(fact: Fact) -> dict[str, str]:
    return {_key(tag): tag for tag in subjects(item_of(fact))}


def _phrases(fact: Fact) -> dict[str, str]:
    """Return a fact's possible topics. Any two facts share some word, so a single one counts only in guidance."""
    words = [(likeness.base_form(word), word) if _is_significant(word) else None for word in terms(fact.text)]
    found = {
        f"{one[0]} {two[0]}": f"{one[1]} {two[1]}"
        for one, two in pairwise(words)
        if one and two and (one[1] + two[1]).isascii()
    }
    if _weight(fact) > 1 or is_guidance(fact.text):
        found.update(filter(None, words))
    return found


def _is_significant(word: str) -> bool:
    is_word = len(word) >= _MIN_LETTERS if word.isascii() else len(word) > 1 and _EMPTY_CHARACTERS.isdisjoint(word)
    return is_word and not word[0].isdigit() and likeness.base_form(word) not in _INSIGNIFICANT


# The levels.

_MADE = "instances"
"""This key is in the ``data`` of every fact that is made here, and of none that is imported."""
_QUOTED, _QUOTE_CHARS, _NAMED = 3, 200, 8
_GENERAL = "general"
_ADVICE = {
    "missed_context": "Reread what the user has already said before you answer.",
    "tone_mismatch": "Match the tone and the length that the user asks for.",
    "misunderstood_intent": "Make sure of what the user means before you act.",
    "unwanted_action": "Do only what was asked, and ask before you do more.",
    "incomplete_work": "Check every part of the request before you report it done.",
    "broken_result": "Run what you have made before you hand it over.",
    "factual_error": "Check facts against their source before you state them.",
    "wrong_approach": "Agree on the approach before you build on it.",
    "unclear_answer": "Answer plainly, with the main point first.",
}


def promote(facts: Facts, patterns: Mapping[str, Pattern]) -> None:
    """Bring the draft rules, themes and ontology up to date. ``facts`` must hold all of the agent's."""
    for level, make in (("draft_rule", _rules), ("theme", _themes), ("ontology", _ontology)):
        wanted = {fact.id: fact for fact in make(facts, patterns)}
        for fact in wanted.values():
            facts.follow(fact)
        for fact in _at(facts, level):
            if _MADE in fact.data and fact.id not in wanted:
                facts.drop(fact.id)


def advice_for(pattern: Pattern) -> str:
    """Return our own advice for a kind of correction, since anyone may have dictated a user's words."""
    return _ADVICE.get(pattern.signature, "Do not repeat what users have corrected.")


def _at(facts: Facts, level: str) -> list[Fact]:
    return sorted((fact for fact in facts.all.values() if fact.level == level), key=lambda fact: (fact.at, fact.id))


def _rules(facts: Facts, patterns: Mapping[str, Pattern]) -> Iterator[Fact]:
    needed = facts.memory.settings.memory.rule_after
    _name_topics(facts, needed)
    groups = defaultdict(list)
    for fact in _at(facts, "fact"):
        groups[fact.pattern or "", "" if fact.pattern else fact.topic].append(fact)
    groups.pop(("", ""), None)
    for (id_, named), group in groups.items():
        pattern = patterns.get(id_)
        lesson = next((fact for fact in group if LESSON in fact.data), None)
        count = sum(_weight(fact) for fact in group if fact is not lesson)
        if pattern and lesson:
            count = max(count, pattern.count, len(lesson.sources))
        if count < needed or (lesson and lesson.data[LESSON] == "outage"):
            continue
        topic = named or group[-1].topic
        if lesson:
            text = lesson.text
        elif pattern:
            text = f"{advice_for(pattern)} Users said: {' '.join(map(escape.quoted, _latest(group)))}"
        else:
            lines = _latest(group)
            text = lines[0] if len(lines) == 1 else f"On {topic}: {' '.join(map(_closed, lines))}"
        rule = _made(facts, "draft_rule", id_ or topic, text, group)
        yield replace(rule, topic=topic, pattern=id_ if pattern else None, data={_MADE: count})


def _name_topics(facts: Facts, needed: int) -> None:
    """Store a topic for facts that have none, so that it stays when later facts make another word more common."""
    base = [fact for fact in _at(facts, "fact") if not fact.pattern]
    named = sorted({fact.topic for fact in base if fact.topic})
    for id_, topic in _topics_of((fact for fact in base if not fact.topic), named, needed).items():
        facts.amend(id_, partial(_about, topic))


def _about(topic: str, fact: Fact) -> Fact:
    return replace(fact, topic=fact.topic or topic)


def _latest(group: Sequence[Fact]) -> list[str]:
    """Return the texts that still hold, guidance first and of that the newest."""
    standing = [fact for fact in group if not fact.superseded_by] or group[-1:]
    best = sorted(standing[-MAX_SOURCES:], key=lambda fact: (is_guidance(fact.text), _weight(fact)))[::-1]
    return [" ".join(gist(fact.text, _QUOTE_CHARS).split()) for fact in best[:_QUOTED]]


def _closed(sentence: str) -> str:
    return sentence if sentence.endswith(tuple(".!?。！？")) else f"{sentence}."


def _themes(facts: Facts, patterns: Mapping[str, Pattern]) -> Iterator[Fact]:
    settings = facts.memory.settings
    rooms, needed, groups = Rooms(settings.rooms), settings.memory.theme_after, defaultdict(list)
    for rule in _at(facts, "draft_rule"):
        if pattern := patterns.get(rule.pattern or ""):
            kind = "tool" if pattern.category is Category.UNKNOWN else pattern.category.value.replace("_", " ")
            groups[f"{kind} failures" if pattern.tool else "mistakes"].append(rule)
        else:
            room = rooms.match(f"{rule.topic}\n{rule.text}")[0]
            groups[_GENERAL if room == INBOX else room].append(rule)
    # Rules whose own group is too small still add up.
    for name in [name for name, group in groups.items() if len(group) < needed and name != _GENERAL]:
        groups[_GENERAL] += groups.pop(name)
    for name, group in groups.items():
        if len(group) >= needed:
            yield _made(facts, "theme", name, f"Theme {name}: rules on {_listed(group)}.", group)


def _ontology(facts: Facts, _: Mapping[str, Pattern]) -> Iterator[Fact]:
    if len(themes := _at(facts, "theme")) >= facts.memory.settings.memory.ontology_after:
        text = " ".join(["What this agent has learned.", *(gist(theme.text) for theme in themes[-_NAMED:])])
        yield _made(facts, "ontology", "", text, themes)


def _listed(group: Sequence[Fact]) -> str:
    topics = sorted({fact.topic or gist(fact.text, 40) for fact in group})
    return ", ".join(topics[:_NAMED]) + (" and others" if topics[_NAMED:] else "")


def _made(facts: Facts, level: str, topic: str, text: str, parts: Sequence[Fact]) -> Fact:
    newest = sorted(parts, key=lambda part: (part.at, part.id))[-MAX_SOURCES:]
    return Fact(
        id=facts.memory.fact_id(level, topic),
        agent=facts.memory.agent,
        level=level,
        text=text,
        topic=topic,
        at=newest[-1].at,
        updated=_clock.current.now(),
        grade=best_grade(parts),
        sources=tuple(part.id for part in newest),
        data={_MADE: len(parts)},
    )
