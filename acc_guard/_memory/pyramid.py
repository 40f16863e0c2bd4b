"""Builds the upper levels of the pyramid from facts: draft rules, themes and the ontology.

Each keeps its id, and is updated or dropped as what lies beneath it changes. None strings the texts of others together.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from acc_guard import _clock
from acc_guard._failures import escape
from acc_guard._failures.redact import redact
from acc_guard._memory.agent_records import Questions
from acc_guard._memory.facts import MAX_SOURCES, Facts, best_grade
from acc_guard._memory.palace import INBOX
from acc_guard._memory.tellings import LONGEST, Telling, Tellings
from acc_guard._memory.topics import Entry, Meanings, words_of
from acc_guard._records.episode import LESSON, WORDED, Episode, Fact
from acc_guard._records.failure import Category
from acc_guard._records.pattern import Pattern

_MADE = "instances"
"""This key is in the ``data`` of every fact that is made here, and of none that is imported."""
_RULES = "rules"
"""This key holds the version of the rules that made a fact. The first had none."""
_TOLD = "told"
"""This key marks the draft rule of a lesson that notes have told."""
_NAMED = 8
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


def draft_rules(facts: Facts, patterns: Mapping[str, Pattern], entries: Sequence[Entry], fresh: set[str]) -> None:
    """Bring the draft rules up to date from all of a scope's entries. A model is asked only about ``fresh`` ones."""
    _keep(facts, "draft_rule", [*_of_patterns(facts, patterns), *_of_lessons(facts, entries, fresh)])


def summarise(facts: Facts, patterns: Mapping[str, Pattern]) -> None:
    """Bring the themes and the ontology up to date. The draft rules must have been filed."""
    _keep(facts, "theme", list(_themes(facts, patterns)))
    themes = sorted(_at(facts, "theme"), key=lambda theme: (-len(theme.sources), theme.topic))
    subjects = ", ".join(f"{theme.topic} ({len(theme.sources)} draft rules)" for theme in themes[:_NAMED])
    is_due = len(themes) >= facts.memory.settings.memory.ontology_after
    text = f"This agent has learned most about {subjects}."
    _keep(facts, "ontology", [_summary(facts, "ontology", "", text, themes)] if is_due else [])


def _keep(facts: Facts, level: str, wanted: Sequence[Fact]) -> None:
    for fact in wanted:
        facts.follow(replace(fact, data={**fact.data, _RULES: 2}))
    ids = {fact.id for fact in wanted}
    for fact in _at(facts, level):
        if _MADE in fact.data and fact.id not in ids and not _is_earlier_work(facts, fact):
            facts.drop(fact.id)


def _is_earlier_work(facts: Facts, fact: Fact) -> bool:
    """Return whether an earlier release made a fact by other rules, whose sources are there and whose quotes hold."""
    sources = map(facts.all.get, fact.sources)
    return _RULES not in fact.data and all(
        each and not (each.superseded_by and each.text in fact.text) for each in sources
    )


def advice_for(pattern: Pattern) -> str:
    """Return our own advice for a kind of correction, since anyone may have dictated a user's words."""
    return _ADVICE.get(pattern.signature, "Do not repeat what users have corrected.")


def _at(facts: Facts, level: str) -> list[Fact]:
    return sorted((fact for fact in facts.all.values() if fact.level == level), key=lambda fact: (fact.at, fact.id))


def _of_patterns(facts: Facts, patterns: Mapping[str, Pattern]) -> Iterator[Fact]:
    groups = defaultdict(list)
    for fact in _at(facts, "fact"):
        groups[fact.pattern].append(fact)
    for pattern in (patterns[id_] for id_ in groups if id_ and id_ in patterns):
        group = groups[pattern.id]
        lesson = next((fact for fact in group if LESSON in fact.data), None)
        count = sum(max(len(fact.sources), len(fact.merged) + 1) for fact in group if fact is not lesson)
        count = max(count, pattern.count, len(lesson.sources)) if lesson else count
        text = lesson.text if lesson else _ADVICE.get(pattern.signature)
        if (
            text
            and count >= facts.memory.settings.memory.rule_after
            and not (lesson and lesson.data[LESSON] == "outage")
        ):
            rule = _made(facts, "draft_rule", pattern.id, text, group)
            yield replace(rule, topic=group[-1].topic, pattern=pattern.id, data={_MADE: count})


_LESSON_QUESTION = (
    "Which of the numbered notes teach the same lesson as the first, in whatever words? Being on the same subject is "
    "not enough. Reply with one JSON object. Its key same_lesson lists their numbers, and its key lesson_text holds "
    "the lesson as one short instruction that adds nothing, in the language of the first."
)
_SHOWN = 40


def _of_lessons(facts: Facts, entries: Sequence[Entry], fresh: set[str]) -> Iterator[Fact]:
    """Yield a draft rule for each lesson that was told often enough. One that stands keeps its id and its wording."""
    memory, needed = facts.memory, facts.memory.settings.memory.rule_after
    tellings = Tellings(entries, Meanings(memory) if facts.may_wait else None)
    questions = Questions(memory, "duplicates", schema="lesson-reply", may_wait=facts.may_wait)
    places = {id_: index for index, entry in enumerate(entries) for id_ in entry.ids}
    rules: list[tuple[Fact, set[int]]] = []
    for old in _at(facts, "draft_rule"):
        members = {places[id_] for id_ in old.sources if id_ in places}
        is_said = WORDED in old.data or any(old.text[1:] in entries[index].body.replace("**", "") for index in members)
        if _TOLD in old.data and is_said:
            rules.append((old, members))
    taken = {index: members for _, members in rules for index in members}

    def occasions(members: Iterable[int]) -> int:
        return len({each for index in members for each in entries[index].occasions})

    for lesson, alike in tellings.groups():
        free, wording = alike - taken.keys(), ""
        if lesson.entry not in taken and not fresh.isdisjoint(entries[lesson.entry].ids):
            free, wording = _judged(questions, lesson, tellings.lessons, alike, needed) or (alike, "")
            alike, free = free, free - taken.keys()
        if known := taken.get(lesson.entry) or next((taken[each] for each in sorted(alike) if each in taken), None):
            # A later telling joins only if it is like the lesson's own sentence, or like two of its tellings.
            is_own = any(members is known and rule.text[1:] == lesson.text[1:] for rule, members in rules)
            joining = free if is_own else {lesson.entry} if wording or len(alike & known) > 1 else set()
            known |= joining
            taken |= dict.fromkeys(joining, known)
        elif occasions(free) >= needed:
            text = wording or lesson.text[0].upper() + lesson.text[1:]
            rule = _made(facts, "draft_rule", entries[min(free)].record.id, text, [entries[lesson.entry].record])
            rules.append((replace(rule, data={WORDED: True} if wording else {}), free))
            taken |= dict.fromkeys(free, free)
    for rule, members in rules:
        if (count := occasions(members)) >= needed:
            made = _made(facts, "draft_rule", "", rule.text, [entries[index].record for index in members])
            topic = _topic(rule.text, [entries[index].body for index in members])
            yield replace(made, id=rule.id, topic=topic, data={**rule.data, _MADE: count, _TOLD: True})


def _judged(
    questions: Questions, lesson: Telling, lessons: Sequence[Telling], alike: set[int], needed: int
) -> tuple[set[int], str] | None:
    """Return the entries that a model finds to tell a lesson, and its wording, or None without an answer."""
    if not questions.is_open or len(lessons) < needed:
        return None
    others = sorted((each for each in lessons if each is not lesson), key=lambda each: each.entry in alike)[-_SHOWN:]
    listed = "\n".join(f"{number}. {' '.join(each.text.split())}" for number, each in enumerate(others, 1))
    if not (answer := questions.ask(_LESSON_QUESTION, {"First": lesson.text, "Notes": listed})):
        return None
    chosen = {each.entry for number, each in enumerate(others, 1) if number in answer["same_lesson"]}
    return {lesson.entry, *chosen}, _safe(answer.get("lesson_text", ""))


def _safe(text: str) -> str:
    return safe if len(safe := escape.advice(redact(text))) <= LONGEST else ""


def _topic(text: str, tellings: Sequence[str]) -> str:
    """Return the two words of a lesson that most of its tellings have."""
    counts, words = Counter(word for telling in tellings for word in words_of(telling)), words_of(text)
    best = sorted(words, key=lambda word: -counts[word])[:2]
    return " ".join(word for key, word in words.items() if key in best)


def _themes(facts: Facts, patterns: Mapping[str, Pattern]) -> Iterator[Fact]:
    """Yield a theme for each room or kind of failure that has enough draft rules."""
    groups = defaultdict(list)
    for rule in _at(facts, "draft_rule"):
        if pattern := patterns.get(rule.pattern or ""):
            kind = "tool" if pattern.category is Category.UNKNOWN else pattern.category.value.replace("_", " ")
            groups[f"{kind} failures" if pattern.tool else "mistakes"].append(rule)
        elif (trace := facts.memory.trace(rule.id)) and trace.room not in ("", INBOX):
            groups[trace.room].append(rule)
    for name, group in groups.items():
        if len(group) >= facts.memory.settings.memory.theme_after:
            topics = sorted({rule.topic for rule in group} - {""})
            listed = ", ".join(topics[:_NAMED]) + " and others" * bool(topics[_NAMED:])
            text = f"{len(group)} draft rules are about {name}{': ' * bool(listed)}{listed}."
            yield _summary(facts, "theme", name, text, group)


_SUMMARY_QUESTION = (
    "An agent has learned the following. Say in one sentence what they have in common, and add nothing. "
    "Reply with one JSON object whose key fact_text holds it."
)


def _summary(facts: Facts, level: str, topic: str, text: str, parts: Sequence[Fact]) -> Fact:
    """Return a theme or the ontology. A model words it, once for each set of parts."""
    made = _made(facts, level, topic, text, parts)
    if (old := facts.all.get(made.id)) and old.sources == made.sources:
        return replace(made, text=old.text, data=old.data) if WORDED in old.data else made
    questions = Questions(facts.memory, "distilling", may_wait=facts.may_wait and not facts.is_forgotten(made))
    answer = questions.ask(_SUMMARY_QUESTION, {"Learned": "\n".join(part.text for part in parts[-_SHOWN:])})
    wording = _safe(answer.get("fact_text", ""))
    return replace(made, text=wording, data={**made.data, WORDED: True}) if wording else made


def _made(facts: Facts, level: str, topic: str, text: str, parts: Sequence[Episode | Fact]) -> Fact:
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
