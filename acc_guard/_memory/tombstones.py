"""What has been forgotten, by digest, so that no watcher or evolution brings it back."""

import sys
import unicodedata

from acc_guard._failures.redact import redact
from acc_guard._memory.bank import Bank
from acc_guard._memory.items import Item
from acc_guard._patterns import keys
from acc_guard._records.codec import digest
from acc_guard._records.fact import Fact

_TEXTS = keys.LOCAL + "forgotten/text/"
_IDS = keys.LOCAL + "forgotten/id/"


def bury(bank: Bank, item: Item) -> None:
    ids = (item.id, *(item.record.merged if isinstance(item.record, Fact) else ()))
    for key in (_key(bank, item.text), *(_IDS + id_ for id_ in ids)):
        bank.repository.records.update(key, lambda _: {"forgotten": True})


def lift(bank: Bank, text: str) -> bool:
    """Whether it had been forgotten. ``text`` must be redacted already."""
    return _remove(bank, _key(bank, text))


def lift_id(bank: Bank, id_: str) -> None:
    _remove(bank, _IDS + id_)


def was_forgotten(bank: Bank, text: str) -> bool:
    """However it is spaced, and with or without its secrets."""
    return bool(bank.repository.records.get(_key(bank, redact(text, limit=sys.maxsize))))


def has_id(bank: Bank, id_: str) -> bool:
    return bool(bank.repository.records.get(_IDS + id_))


def ids(bank: Bank) -> set[str]:
    """Every agent's: an id tells nothing of its item."""
    return {key.removeprefix(_IDS) for key, _ in bank.repository.records.scan(_IDS)}


def _remove(bank: Bank, key: str) -> bool:
    if is_there := bool(bank.repository.records.get(key)):
        bank.repository.records.update(key, lambda _: None)
    return is_there


def _key(bank: Bank, text: str) -> str:
    return _TEXTS + digest(bank.agent, unicodedata.normalize("NFC", text).split(), length=32)
