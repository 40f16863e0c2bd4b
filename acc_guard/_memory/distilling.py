"""From episodes to facts."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from acc_guard import _clock
from acc_guard._failures import inert
from acc_guard._failures.redact import redact
from acc_guard._memory.asking import Questions
from acc_guard._memory.facts import Facts, best_grade, bounded
from acc_guard._memory.gist import gist, is_lasting
from acc_guard._memory.grading import grade_of
from acc_guard._memory.items import item_of
from acc_guard._memory.notes import stated_at
from acc_guard._records.codec import digest
from acc_guard._records.episode import Episode
from acc_guard._records.fact import ORIGIN, Fact, fact_id
from acc_guard._records.pattern import pattern_id

_QUESTION = (
    "The episode is from an agent's memory. Word what is worth remembering of it as one or two sentences that stand "
    "alone, in its own language. Keep its names, numbers and negations, and add nothing. "
    "Reply with one JSON object whose key fact_text holds them."
)


def distil(facts: Facts, pending: Iterable[Episode]) -> None:
    """The mark comes last, so after a crash the episode is met again, and found to be cited."""
    bank, questions = facts.bank, Questions(facts.bank, "distilling", may_wait=facts.may_wait)
    citing = defaultdict(list)
    for known in facts.all.values():
        for source in known.sources:
            citing[source].append(known.id)
    for episode in pending:
        fact = _fact_of(facts, episode)
        if fact and (cited := [id_ for id_ in citing.get(episode.id, ()) if id_ in facts.all]):
            # It has been said again, or graded anew.
            for id_ in cited:
                if restated := facts.amend(id_, partial(_restated, fact)):
                    facts.prefer_newer([id_, *restated.conflicts])
        elif fact and not facts.is_forgotten(fact):
            answer = questions.ask(_QUESTION, {episode.kind.capitalize(): item_of(episode).text})
            if episode.kind == "healing":
                bank.repository.episodes.keep(episode.id)
            facts.settle(replace(fact, text=inert.advice(redact(answer.get("fact_text", ""))) or fact.text))
        mark(facts, episode)


def mark(facts: Facts, episode: Episode) -> None:
    facts.bank.change_trace(episode.id, lambda trace: replace(trace, distilled=True))


def _fact_of(facts: Facts, episode: Episode) -> Fact | None:
    item, bank = item_of(episode), facts.bank
    grade, is_correction = grade_of(item, bank.settings), episode.kind == "correction"
    if episode.kind == "healing":
        text = episode.rule
    else:
        text = item.text if grade != "C" or is_correction or is_lasting(item.text) else ""
    if not text.strip():
        return None
    is_named = is_correction and bool(episode.signature)
    return Fact(
        id=fact_id(bank.agent, episode.id),
        agent=bank.agent,
        text=gist(text),
        topic=episode.signature if is_named else "",
        at=stated_at(episode),
        updated=_clock.current.now(),
        grade=grade,
        tags=episode.tags,
        sources=(episode.id,),
        pattern=pattern_id(None, episode.signature) if is_named else None,
        data={ORIGIN: digest(text)},
    )


def _restated(said: Fact, old: Fact) -> Fact:
    grade = said.grade if old.sources == said.sources and not old.source else best_grade((old, said))
    return replace(old, at=max(old.at, said.at), grade=grade, tags=bounded((*old.tags, *said.tags)))
