"""The notes and facts that have been forgotten, so that no watcher or evolution brings them back."""

import sys

from acc_guard._failures.redact import redact
from acc_guard._memory.bank import Bank
from acc_guard._memory.items import Item
from acc_guard._patterns.tombstones import WHOLE_SCOPE, of_item, of_text, place
from acc_guard._records.fact import Fact


def bury(bank: Bank, item: Item) -> None:
    ids = (item.id, *(item.record.merged if isinstance(item.record, Fact) else ()))
    for key in (of_text(bank.scope, bank.agent, item.text), *(of_item(bank.scope, id_) for id_ in ids)):
        bank.repository.records.update(key, lambda _: {"forgotten": True})


def lift(bank: Bank, text: str) -> bool:
    """Whether it had been forgotten. ``text`` must be redacted already."""
    return _remove(bank, of_text(bank.scope, bank.agent, text))


def lift_id(bank: Bank, id_: str) -> None:
    _remove(bank, of_item(bank.scope, id_))


def was_forgotten(bank: Bank, text: str) -> bool:
    """However it is spaced, and with or without its secrets."""
    return bool(bank.repository.records.get(of_text(bank.scope, bank.agent, redact(text, limit=sys.maxsize))))


def has_id(bank: Bank, id_: str) -> bool:
    return bool(bank.repository.records.get(of_item(bank.scope, id_)))


def ids(bank: Bank) -> set[str]:
    """Every agent's, since an id tells nothing of its item. If the whole scope was forgotten, its time is one."""
    records, prefix = bank.repository.records, of_item(bank.scope, "")
    whole = records.get(place(bank.scope) + WHOLE_SCOPE)
    return {key.removeprefix(prefix) for key, _ in records.scan(prefix)} | ({whole["at"]} if whole else set())


def _remove(bank: Bank, key: str) -> bool:
    if is_there := bool(bank.repository.records.get(key)):
        bank.repository.records.update(key, lambda _: None)
    return is_there
