"""Keeps the record of what the guard would have done, when ``mode = "observe"`` lets it do nothing.

Each such act is an event in its scope, and so is pruned, shared and forgotten like any other.
"""

from functools import partial

from acc_guard import _clock
from acc_guard._failures.redact import redact
from acc_guard._faults import fail_open
from acc_guard._healing.drivers import without_blocking
from acc_guard._healing.task import Healer
from acc_guard._records.episode import WOULD_ACT, Act, CycleRecords, Episode, episode_id

_MAX_TEXT = 300


def note_would(
    healer: Healer, scope: str, act: Act, what: str, *, tool: str | None = None, signature: str = ""
) -> bool:
    """Return whether the guard only observes, and if so store the act that the caller must then leave undone.

    ``what`` completes "The guard would", as in "wait 2 s and ask the model again". With the ``signature`` of a failure,
    the note is forgotten with its pattern. It never blocks an event loop.
    """

    def store() -> None:
        with fail_open("noting what the guard would have done"):
            now, data = _clock.current.now(), {"what": " ".join(redact(what).split())[:_MAX_TEXT]}
            event = partial(Episode, kind="event", text=WOULD_ACT, agent=healer.agent, tool=tool, signature=signature)
            healer.memory.within(scope).save(
                CycleRecords((), event(id=episode_id(now), at=now, outcome=act, data=data))
            )

    if healer.settings.only_observes:
        without_blocking(store)
    return healer.settings.only_observes
