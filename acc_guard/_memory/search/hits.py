"""From ranked entries to hits. The store has the last word on each."""

from acc_guard._index.parts import split
from acc_guard._memory.bank import Bank
from acc_guard._memory.items import Item
from acc_guard._memory.search.ranking import Ranked
from acc_guard._records.fact import Fact
from acc_guard._records.hit import Hit

_MARGIN = 4
_OUTDATED = 0.5
"""What remains of the score of a superseded fact, and of the episodes that it copies."""


def verified(bank: Bank, ranked: list[Ranked], limit: int) -> list[Hit]:
    items: dict[str, Item] = {}
    scores: dict[str, float] = {}
    seen: set[str] = set()
    superseded: set[str] = set()
    possible = {split(row.source)[1]: score for score, row in ranked}
    for score, row in ranked:
        # We read on past the limit: a fact further down may supersede an episode above it.
        if len(scores) >= limit + _MARGIN:
            break
        id_ = split(row.source)[1]
        if row.data["alike"] in seen or id_ in items or not (item := bank.readable(id_)):
            continue
        seen.add(row.data["alike"])
        items[item.id], scores[item.id] = item, score
        if isinstance(fact := item.record, Fact):
            superseded |= _settle(bank, fact, items, scores, possible)
    best = sorted(scores, key=scores.__getitem__, reverse=True)[:limit]
    return [_hit(items[id_], scores[id_], id_ in superseded) for id_ in best]


def _settle(
    bank: Bank, fact: Fact, items: dict[str, Item], scores: dict[str, float], possible: dict[str, float]
) -> set[str]:
    """An episode stands in for a fact that only copies it, since it has the source.

    What is superseded sinks, and its ids are returned.
    """
    cited = (items.get(id_) or bank.readable(id_) for id_ in fact.sources if id_ in possible and fact.level == "fact")
    said = _plain(fact.text)
    copied = [item for item in cited if item and not isinstance(item.record, Fact) and said in _plain(item.text)]
    standing = [item for item in copied if item.id in scores] or copied[:1]
    if standing:
        score = scores.pop(fact.id)
        for item in standing:
            items[item.id], scores[item.id] = item, max(score, possible[item.id])
    if not fact.superseded_by:
        return set()
    ceiling, outdated = possible.get(fact.superseded_by, float("inf")), copied or [items[fact.id]]
    for item in outdated:
        items[item.id] = item
        if item.id in scores:
            scores[item.id] = _OUTDATED * min(scores[item.id], ceiling)
    return {item.id for item in outdated}


def _plain(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def _hit(item: Item, score: float, superseded: bool) -> Hit:
    return Hit(
        id=item.id,
        kind=item.kind,
        text=item.text,
        source=item.source,
        at=item.at,
        tags=item.tags,
        score=score,
        superseded=superseded,
    )
