"""A search that someone asked for, and that therefore counts."""

from acc_guard._growth.earning import count
from acc_guard._memory import decay, search
from acc_guard._memory.bank import Bank
from acc_guard._records.hit import Hit
from acc_guard._records.scope import is_of_conversation

MAX_HITS = 1000


def remembered(bank: Bank, query: str, limit: int, *, archived: bool = False) -> list[Hit]:
    """Each hit is refreshed, and a search that finds something earns EXP."""
    bank.repository.catch_up(history=True)
    found = {hit.id: hit for each in bank.each() for hit in search.search(each, query, limit, archived=archived)}
    hits = sorted(found.values(), key=lambda hit: hit.score, reverse=True)[:limit]
    if hits:
        # A scope leaves no mark on what the owner lends it.
        decay.refresh(bank, [hit.id for hit in hits if not is_of_conversation(bank.scope) or bank.item(hit.id)])
        count(bank.repository, bank.agent, "search")
    return hits
