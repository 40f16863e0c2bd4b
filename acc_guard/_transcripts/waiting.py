"""The bound on the turns that wait in one scope. The list is an index: :func:`rebuild` makes it anew from the turns."""

from collections.abc import Callable, Iterable

from acc_guard._patterns import keys
from acc_guard._patterns.repository import Repository
from acc_guard._records.codec import Json
from acc_guard._records.turn import WAITING, Turn

MAX_WAITING = 500
_KEY = keys.LOCAL + "mining/waiting"


def join(repository: Repository, turn: Turn) -> int:
    """Returns how many of the oldest were dropped to make room."""
    return _change(repository, lambda times: {**times, turn.id: turn.at.timestamp()})


def leave(repository: Repository, turn: Turn) -> None:
    _change(repository, lambda times: {id_: at for id_, at in times.items() if id_ != turn.id})


def rebuild(repository: Repository, waiting: Iterable[Turn]) -> int:
    times = {turn.id: turn.at.timestamp() for turn in waiting}
    return 0 if times == (repository.records.get(repository.key(_KEY)) or {}) else _change(repository, lambda _: times)


def _change(repository: Repository, change: Callable[[Json], Json]) -> int:
    dropped: list[str] = []

    def bounded(stored: Json | None) -> Json | None:
        times = change(stored or {})
        ids = sorted(times, key=lambda id_: (times[id_], id_))
        dropped[:] = ids[:-MAX_WAITING]
        return {id_: times[id_] for id_ in ids[-MAX_WAITING:]} or None

    repository.records.update(repository.key(_KEY), bounded)
    for id_ in dropped:
        repository.turns.update(keys.TURNS + id_, lambda turn: None if turn and turn.status == WAITING else turn)
    return len(dropped)
