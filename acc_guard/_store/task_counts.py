"""Counts each agent's tasks by day, so that the report can judge failures by their rate.

A task adds one byte to a file that is named for its day and a digest of its agent. That needs no lock and no database,
so a hook can afford it, and it holds nobody's words. On a shared store each machine also keeps its counts in a record
that no other writes, so there is nothing to merge.
"""

import os
from collections import Counter
from contextlib import suppress
from datetime import UTC, date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from acc_guard import _clock
from acc_guard._records.codec import digest
from acc_guard._store.database import open_privately

if TYPE_CHECKING:
    from acc_guard._store.base import Store

_FOLDER = "task-counts"
_PUBLISHED = "local/task-counts/"
_KEPT_DAYS = 60


def count_task(store: Path, agent: str) -> None:
    """Count a task that begins now. Until a failure has made the store there is no rate to tell, so nothing is made."""
    file = store / _FOLDER / f"{_today()}.{digest(agent)}"
    with suppress(OSError):
        if not file.exists():
            if not (store / "records").is_dir():
                return
            file.parent.mkdir(mode=0o700, exist_ok=True)
            for old in file.parent.glob("????-??-??.*"):
                if _has_expired(old.name):
                    old.unlink(missing_ok=True)
        with open(file, "ab", buffering=0, opener=open_privately) as opened:
            opened.write(b".")


def tasks_by_day(store: Path, records: "Store", agent: str | None) -> Counter[date]:
    """Return how many tasks an agent, or with None every agent, has begun on each day in UTC, on all machines."""
    own_key, total = _own_key(store), Counter[date]()
    for counts in (_own_counts(store), *(counts for key, counts in records.scan(_PUBLISHED) if key != own_key)):
        for name, count in counts.items():
            day, _, whose = name.partition(".")
            if type(count) is int and count > 0 and (agent is None or whose == digest(agent)):
                with suppress(ValueError):
                    total[date.fromisoformat(day)] += count
    return total


def publish(store: Path, records: "Store") -> None:
    """Put this machine's counts where a shared store's next sync finds them, and drop those of machines long gone."""
    if not (counts := _own_counts(store)):
        return
    with suppress(OSError), (store / _FOLDER / "machine").open("xb") as file:
        file.write(os.urandom(12).hex().encode())
    if (own_key := _own_key(store)) and (stored := records.get(own_key)) != counts:
        records.update(own_key, lambda _: counts)
        if counts.keys() != (stored or {}).keys():
            for key in [key for key, theirs in records.scan(_PUBLISHED) if all(map(_has_expired, theirs))]:
                records.update(key, lambda _: None)


def _own_counts(store: Path) -> dict[str, int]:
    with suppress(OSError):
        files = (store / _FOLDER).glob("????-??-??.*")
        return {file.name: file.stat().st_size for file in files if not _has_expired(file.name)}
    return {}


def _own_key(store: Path) -> str | None:
    """Return the key of this machine's record. Its name lies with the counts, so a fresh copy overwrites none."""
    with suppress(OSError):
        if name := (store / _FOLDER / "machine").read_bytes():
            return _PUBLISHED + digest(name.hex(), length=24)
    return None


def _has_expired(name: str) -> bool:
    return name < str(_today() - timedelta(days=_KEPT_DAYS))


def _today() -> date:
    return _clock.current.now().astimezone(UTC).date()
