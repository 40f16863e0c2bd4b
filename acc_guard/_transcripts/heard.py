"""Knowing a turn that was heard live when it comes again without its id: in a retried run, or in an OpenAI list."""

from dataclasses import replace

from acc_guard._patterns import keys
from acc_guard._patterns.repository import Repository
from acc_guard._records.codec import Json, digest
from acc_guard._records.scope import OWNER
from acc_guard._records.turn import Turn

_HEARD = keys.LOCAL + "mining/heard/"
_TAIL = 100
_CLOCKS_DIFFER = 3600
_RETRIES = 20


def note(repository: Repository, turn: Turn, place: str = "") -> Turn:
    """A live turn, under the id that it had when these words were first heard at this place in a thread."""
    turn = replace(turn, scope=repository.scope or OWNER)
    whose = {} if turn.scope == OWNER else {"is_scoped": True}

    def change(stored: Json | None) -> Json:
        heard = stored or {}
        if first := _at(heard, place):
            retries = list(dict.fromkeys([*heard[first].get("retries", ()), turn.id]))[-_RETRIES:]
            return heard | {first: heard[first] | {"retries": retries}}
        return {turn.id: {"at": turn.at.timestamp(), "read_as": None, "place": place, **whose}, **heard}

    return replace(turn, id=_at(repository.records.update(_key(turn), change) or {}, place) or turn.id)


def identified(repository: Repository, turn: Turn) -> Turn:
    """A transcript's turn, under the id of the live one with the same words. Each live one stands for one other id."""
    if not turn.file or (heard := repository.records.get(_key(turn))) is None:
        return turn
    if live := _twin(heard, turn.id):
        return replace(turn, id=live)
    if repository.turns.get(keys.TURNS + turn.id):
        return turn

    def change(stored: Json | None) -> Json | None:
        if not stored or _twin(stored, turn.id):
            return stored
        # A transcript without times dates its turns to when it is read, so only an earlier time rules one out.
        free = [id_ for id_, each in stored.items() if not each["read_as"]]
        free = [id_ for id_ in free if turn.at.timestamp() > stored[id_]["at"] - _CLOCKS_DIFFER]
        id_ = min(free, key=lambda id_: stored[id_]["at"], default=None)
        return stored | {id_: stored[id_] | {"read_as": turn.id}} if id_ else stored

    return replace(turn, id=_twin(repository.records.update(_key(turn), change) or {}, turn.id) or turn.id)


def is_of_another_scope(repository: Repository, turn: Turn) -> bool:
    """Whether a transcript's :func:`identified` turn was heard live from someone other than the owner."""
    heard = repository.records.get(_key(turn)) if turn.file else None
    return bool(heard and heard.get(turn.id, {}).get("is_scoped"))


def _at(heard: Json, place: str) -> str | None:
    return next((live for live, each in heard.items() if place and each.get("place") == place), None)


def _twin(heard: Json, id_: str) -> str | None:
    known = (live for live, each in heard.items() if id_ in (live, each["read_as"], *each.get("retries", ())))
    return next(known, None)


def _key(turn: Turn) -> str:
    return _HEARD + digest(turn.user_text, turn.assistant_text[-_TAIL:], length=24)
