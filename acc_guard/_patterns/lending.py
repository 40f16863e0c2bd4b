"""Which of the owner's records an unscoped conversation finds: those that the program itself put there."""

from typing import TYPE_CHECKING

from acc_guard._patterns import keys
from acc_guard._records.episode import KEPT_BY_A_MODEL, Episode
from acc_guard._records.trace import Trace

if TYPE_CHECKING:
    from acc_guard._patterns.repository import Repository
    from acc_guard._records.fact import Fact

_MAX_DEPTH = 8
"""More than the levels of facts, and an end to sources that cite each other."""


def is_standing(episode: Episode) -> bool:
    """Whether it is a note or a standing instruction, and no model kept it from a user's conversation."""
    return episode.kind in ("note", "request") and episode.source != KEPT_BY_A_MODEL


def is_lent_fact(owner: "Repository", fact: "Fact", depth: int = 0) -> bool:
    """Whether it is made of notes alone. One that was imported with no sources counts as a note."""
    if fact.pattern or depth > _MAX_DEPTH or not (fact.sources or fact.source):
        return False
    return all(_is_lent(owner, fact.agent, id_, depth + 1) for id_ in fact.sources)


def is_lent_trace(owner: "Repository", trace: Trace) -> bool:
    return _is_lent(owner, trace.agent, trace.id, 0)


def _is_lent(owner: "Repository", agent: str, id_: str, depth: int) -> bool:
    if episode := owner.episodes.get(id_):
        return is_standing(episode)
    fact = owner.facts.get(keys.of_agent(keys.FACTS, agent) + id_)
    return fact is not None and is_lent_fact(owner, fact, depth)
