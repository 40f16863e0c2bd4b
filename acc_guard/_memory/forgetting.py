"""Removing items from every layer."""

from collections.abc import Container, Iterable
from dataclasses import replace

from acc_guard._memory import search, tombstones
from acc_guard._memory.bank import Bank
from acc_guard._memory.gist import gist
from acc_guard._memory.items import Item, item_of
from acc_guard._memory.tombstones import was_forgotten
from acc_guard._patterns.citations import Record, Withdrawal
from acc_guard._records.fact import Fact

__all__ = ["forget", "retire", "sweep", "was_forgotten", "withdrawal"]


def forget(bank: Bank, ids: Iterable[str], *, dry_run: bool = False, may_return: Container[str] = ()) -> list[Item]:
    """Returns what goes: the items that exist, then the facts that cannot stand without them.

    Those that ``may_return`` get no tombstone: a pattern that comes back must be able to teach its lesson again.
    """
    named = [item for id_ in dict.fromkeys(ids) if id_.isascii() and (item := bank.item(id_))]
    if not named:
        return []
    # The tombstones come first: an evolution that writes a fact after the withdrawal has read them all will see one.
    buried = [] if dry_run else [item for item in named if item.id not in may_return]
    for item in buried:
        tombstones.bury(bank, item)
    taken = withdrawal(bank, (item.record for item in named))
    if not dry_run:
        for id_ in (id_ for item in buried if isinstance(item.record, Fact) for id_ in item.record.sources):
            if id_ not in taken.gone and bank.repository.episodes.get(id_):
                bank.change_trace(id_, lambda trace: replace(trace, distilled=True))
        _erase(bank, taken)
    return [item_of(record) for record in taken.gone.values()]


def retire(bank: Bank, records: Iterable[Record]) -> None:
    """Remove the old versions of edited notes, with what rests on them alone. The next evolution reads the new."""
    withdrawal(bank, records, erasing=False).carry_out()


def sweep(bank: Bank, read: Iterable[Record], buried_before: set[str]) -> None:
    """Take back what was made of the records that were ``read``, if some have been forgotten since."""
    if not (buried := tombstones.ids(bank) - buried_before):
        return
    if lost := [record for record in read if record.id in buried or not bank.item(record.id)]:
        for record in lost:
            bank.drop_trace(record.id)
        _erase(bank, withdrawal(bank, lost))


def withdrawal(bank: Bank, records: Iterable[Record], *, erasing: bool = True) -> Withdrawal:
    """Return what taking these records away would do to the facts. It changes nothing yet."""
    return Withdrawal(bank.repository, bank.agent, records, lambda record: item_of(record).text, gist, erasing=erasing)


def _erase(bank: Bank, taken: Withdrawal) -> None:
    taken.carry_out()
    # SQLite's log holds the old pages until the last connection closes. The stores reopen by themselves.
    bank.repository.close()
    search.catch_up(bank, purge=True)
