"""Draft rules, themes and the ontology. Each has one id for its topic, and follows what it is made of."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from acc_guard import _clock
from acc_guard._failures import inert
from acc_guard._memory.facts import MAX_SOURCES, Facts, best_grade
from acc_guard._memory.gist import gist, is_guidance
from acc_guard._memory.rooms import INBOX, Rooms
from acc_guard._memory.topics import topics_of, weight
from acc_guard._records.fact import LESSON, Fact
from acc_guard._records.failure import Category
from acc_guard._records.pattern import Pattern

_MADE = "instances"
"""In the ``data`` of all that is made here, and of nothing that is imported."""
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
    """``facts`` must hold all of the agent's."""
    for level, make in (("draft_rule", _rules), ("theme", _themes), ("ontology", _ontology)):
        wanted = {fact.id: fact for fact in make(facts, patterns)}
        for fact in wanted.values():
            facts.follow(fact)
        for fact in _at(facts, level):
            if _MADE in fact.data and fact.id not in wanted:
                facts.drop(fact.id)


def advice_for(pattern: Pattern) -> str:
    """For a kind of correction, in our own words: a user's may have been dictated by anyone."""
    return _ADVICE.get(pattern.signature, "Do not repeat what users have corrected.")


def _at(facts: Facts, level: str) -> list[Fact]:
    return sorted((fact for fact in facts.all.values() if fact.level == level), key=lambda fact: (fact.at, fact.id))


def _rules(facts: Facts, patterns: Mapping[str, Pattern]) -> Iterator[Fact]:
    needed = facts.bank.settings.memory.rule_after
    _name_topics(facts, needed)
    groups = defaultdict(list)
    for fact in _at(facts, "fact"):
        groups[fact.pattern or "", "" if fact.pattern else fact.topic].append(fact)
    groups.pop(("", ""), None)
    for (id_, named), group in groups.items():
        pattern = patterns.get(id_)
        lesson = next((fact for fact in group if LESSON in fact.data), None)
        count = sum(weight(fact) for fact in group if fact is not lesson)
        if pattern and lesson:
            count = max(count, pattern.count, len(lesson.sources))
        if count < needed or (lesson and lesson.data[LESSON] == "outage"):
            continue
        topic = named or group[-1].topic
        if lesson:
            text = lesson.text
        elif pattern:
            text = f"{advice_for(pattern)} Users said: {' '.join(map(inert.quoted, _latest(group)))}"
        else:
            lines = _latest(group)
            text = lines[0] if len(lines) == 1 else f"On {topic}: {' '.join(map(_closed, lines))}"
        rule = _made(facts, "draft_rule", id_ or topic, text, group)
        yield replace(rule, topic=topic, pattern=id_ if pattern else None, data={_MADE: count})


def _name_topics(facts: Facts, needed: int) -> None:
    """A topic is stored, so that it stays when later facts make another word more common."""
    base = [fact for fact in _at(facts, "fact") if not fact.pattern]
    named = sorted({fact.topic for fact in base if fact.topic})
    for id_, topic in topics_of((fact for fact in base if not fact.topic), named, needed).items():
        facts.amend(id_, partial(_about, topic))


def _about(topic: str, fact: Fact) -> Fact:
    return replace(fact, topic=fact.topic or topic)


def _latest(group: Sequence[Fact]) -> list[str]:
    """What still holds: guidance first, and of that the newest."""
    standing = [fact for fact in group if not fact.superseded_by] or group[-1:]
    best = sorted(standing[-MAX_SOURCES:], key=lambda fact: (is_guidance(fact.text), weight(fact)))[::-1]
    return [" ".join(gist(fact.text, _QUOTE_CHARS).split()) for fact in best[:_QUOTED]]


def _closed(sentence: str) -> str:
    return sentence if sentence.endswith(tuple(".!?。！？")) else f"{sentence}."


def _themes(facts: Facts, patterns: Mapping[str, Pattern]) -> Iterator[Fact]:
    settings = facts.bank.settings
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
    if len(themes := _at(facts, "theme")) >= facts.bank.settings.memory.ontology_after:
        text = " ".join(["What this agent has learned.", *(gist(theme.text) for theme in themes[-_NAMED:])])
        yield _made(facts, "ontology", "", text, themes)


def _listed(group: Sequence[Fact]) -> str:
    topics = sorted({fact.topic or gist(fact.text, 40) for fact in group})
    return ", ".join(topics[:_NAMED]) + (" and others" if topics[_NAMED:] else "")


def _made(facts: Facts, level: str, topic: str, text: str, parts: Sequence[Fact]) -> Fact:
    newest = sorted(parts, key=lambda part: (part.at, part.id))[-MAX_SOURCES:]
    return Fact(
        id=facts.bank.fact_id(level, topic),
        agent=facts.bank.agent,
        level=level,
        text=text,
        topic=topic,
        at=newest[-1].at,
        updated=_clock.current.now(),
        grade=best_grade(parts),
        sources=tuple(part.id for part in newest),
        data={_MADE: len(parts)},
    )
