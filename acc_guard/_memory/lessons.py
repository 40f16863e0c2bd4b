"""One fact for each pattern that has taught something, however many cycles it has had."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from acc_guard import _clock
from acc_guard._memory.facts import Facts
from acc_guard._memory.gist import gist
from acc_guard._memory.grading import GRADES, grade_of, grade_text
from acc_guard._memory.items import item_of
from acc_guard._records.episode import Episode
from acc_guard._records.fact import LESSON, Fact
from acc_guard._records.pattern import Pattern, pattern_id

_CITED = 5
"""A cited cycle is never pruned, so few are."""
_ENTRY_ID = re.compile(r"[a-z]{2,4}_\d{8}_")
"""An entry of ``.learnings`` with no Pattern-Key is named by its id, which says nothing."""


def pattern_of(episode: Episode) -> str:
    return pattern_id(episode.tool, episode.signature) if episode.kind == "healing" else ""


def learn(facts: Facts, patterns: Mapping[str, Pattern], episodes: Iterable[Episode]) -> None:
    cycles = defaultdict(list)
    for episode in episodes:
        cycles[pattern_of(episode)].append(episode)
    for pattern in patterns.values():
        id_ = facts.bank.fact_id(LESSON, pattern.id)
        if fact := _fact_of(facts, id_, pattern, cycles[pattern.id]):
            known = facts.all.get(id_)
            for source in fact.sources if known or not facts.is_forgotten(fact) else ():
                if not (known and source in known.sources):
                    facts.bank.repository.episodes.keep(source)
            facts.follow(fact)
        elif id_ in facts.all and not facts.all[id_].sources:
            facts.drop(id_)  # Its written lesson has been taken back.
    for fact in list(facts.all.values()):
        is_lesson = fact.level == "fact" and LESSON in fact.data
        if is_lesson and fact.pattern not in patterns and not facts.bank.repository.pattern(fact.pattern or ""):
            facts.drop(fact.id)


def name_of(pattern: Pattern) -> str:
    return pattern.tool or pattern.signature


def _fact_of(facts: Facts, id_: str, pattern: Pattern, cycles: list[Episode]) -> Fact | None:
    bank, known = facts.bank, facts.all.get(id_)
    telling = max((cycle for cycle in cycles if cycle.rule), key=lambda cycle: (_worked(cycle), cycle.id), default=None)
    kind, text = _lesson(facts, pattern, cycles, telling)
    if not text:
        return None
    cited = [cycle for cycle in cycles if known and cycle.id in known.sources]
    # The cycle that gave the wording must outlive the others, or the wording would go with it.
    needed = [telling] if telling and len(cited) < 2 * _CITED and all(c.rule != telling.rule for c in cited) else []
    sources = {cycle.id: cycle for cycle in (*cited, *needed)}
    for cycle in cycles[:_CITED]:
        if len(sources) < _CITED:
            sources[cycle.id] = cycle
    grades = {grade_of(item_of(cycle), bank.settings) for cycle in sources.values()} | {grade_text(text, bank.settings)}
    return Fact(
        id=id_,
        agent=bank.agent,
        text=text,
        topic=name_of(pattern),
        at=pattern.last_seen,
        updated=_clock.current.now(),
        grade=min(grades | {"C" if kind == "outage" else "B"}, key=GRADES.index),
        sources=tuple(sorted(sources)),
        pattern=pattern.id,
        data={LESSON: kind},
    )


def _lesson(facts: Facts, pattern: Pattern, cycles: list[Episode], telling: Episode | None) -> tuple[str, str]:
    if written := facts.bank.repository.written_lesson(pattern):
        about = f"When `{pattern.tool}` fails" if pattern.tool else f"To avoid {pattern.signature.replace('_', ' ')}"
        stands_alone = pattern.rules or _ENTRY_ID.match(pattern.signature)
        return "written", written if stands_alone else f"{about}: {gist(written, 800)}"
    if telling is None:
        return "", ""
    if _worked(telling):
        return "learned", telling.rule
    if fix := next((fix for fix in pattern.fixes if fix.wins and fix.status in ("applied", "hint")), None):
        return "learned", f"When you call `{fix.tool}`, {fix}."
    waited = next((cycle for cycle in reversed(cycles) if cycle.outcome == "success"), None)
    return "outage" if waited or pattern.transient else "advised", (waited or telling).rule


def _worked(cycle: Episode) -> bool:
    """Whether something other than waiting has healed it."""
    return cycle.outcome == "success" and bool(
        cycle.source or any(a.ok and a.action != "retry" for a in cycle.attempts)
    )
