"""A search that someone asked for, and that therefore counts."""

from acc_guard._growth.earning import count
from acc_guard._memory import decay, search
from acc_guard._memory.bank import Bank
from acc_guard._records.hit import Hit

MAX_HITS = 1000


def remembered(bank: Bank, query: str, limit: int, *, archived: bool = False) -> list[Hit]:
    """Each hit is refreshed, and a search that finds something earns EXP."""
    bank.repository.catch_up(history=True)
    hits = search.search(bank, query, limit, archived=archived)
    if hits:
        decay.refresh(bank, [hit.id for hit in hits])
        count(bank.repository, bank.agent, "search")
    return hits
