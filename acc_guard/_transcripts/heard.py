"""Knowing a turn that was heard live when a transcript tells of it without its id, as an OpenAI list does."""

from dataclasses import replace

from acc_guard._patterns import keys
from acc_guard._patterns.ledger import Ledger
from acc_guard._records.codec import Json, digest
from acc_guard._records.turn import Turn

_HEARD = keys.LOCAL + "mining/heard/"
_TAIL = 100
_CLOCKS_DIFFER = 3600


def note(ledger: Ledger, turn: Turn) -> None:
    entry = {"at": turn.at.timestamp(), "read_as": None}
    ledger.records.update(_key(turn), lambda stored: {turn.id: entry, **(stored or {})})


def identified(ledger: Ledger, turn: Turn) -> Turn:
    """A transcript's turn, under the id of the live one with the same words. Each live one stands for one only."""
    if not turn.file or (heard := ledger.records.get(_key(turn))) is None:
        return turn
    if turn.id not in heard and ledger.turns.get(keys.TURNS + turn.id):
        return turn

    def change(stored: Json | None) -> Json | None:
        if not stored or _twin(stored, turn.id):
            return stored
        # A transcript without times dates its turns to when it is read, so only an earlier time rules one out.
        free = [id_ for id_, each in stored.items() if not each["read_as"]]
        free = [id_ for id_ in free if turn.at.timestamp() > stored[id_]["at"] - _CLOCKS_DIFFER]
        id_ = turn.id if turn.id in stored else min(free, key=lambda id_: stored[id_]["at"], default=None)
        return stored | {id_: stored[id_] | {"read_as": turn.id}} if id_ and not stored[id_]["read_as"] else stored

    return replace(turn, id=_twin(ledger.records.update(_key(turn), change) or {}, turn.id) or turn.id)


def _twin(heard: Json, id_: str) -> str | None:
    return next((live for live, each in heard.items() if each["read_as"] == id_), None)


def _key(turn: Turn) -> str:
    return _HEARD + digest(turn.user_text, turn.assistant_text[-_TAIL:], length=24)
