"""Removing items from every layer."""

from collections.abc import Container, Iterable
from dataclasses import replace

from acc_guard._memory import search, tombstones
from acc_guard._memory.bank import Bank
from acc_guard._memory.gist import gist
from acc_guard._memory.items import Item, item_of
from acc_guard._memory.tombstones import was_forgotten
from acc_guard._patterns.citations import Withdrawal
from acc_guard._records.fact import Fact

__all__ = ["forget", "was_forgotten"]


def forget(bank: Bank, ids: Iterable[str], *, dry_run: bool = False, may_return: Container[str] = ()) -> list[Item]:
    """Returns what goes: the items that exist, then the facts that cannot stand without them.

    Those that ``may_return`` get no tombstone: a pattern that comes back must be able to teach its lesson again.
    """
    named = [item for id_ in dict.fromkeys(ids) if id_.isascii() and (item := bank.item(id_))]
    if not named:
        return []
    records = [item.record for item in named]
    withdrawal = Withdrawal(bank.ledger, bank.agent, records, lambda record: item_of(record).text, gist)
    if not dry_run:
        for item in (item for item in named if item.id not in may_return):
            tombstones.bury(bank, item)
            for id_ in item.record.sources if isinstance(item.record, Fact) else ():
                if id_ not in withdrawal.gone and bank.ledger.episodes.get(id_):
                    bank.change_trace(id_, lambda trace: replace(trace, distilled=True))
        withdrawal.carry_out()
        # SQLite's log holds the old pages until the last connection closes. The stores reopen by themselves.
        bank.ledger.close()
        search.catch_up(bank)
    return [item_of(record) for record in withdrawal.gone.values()]
