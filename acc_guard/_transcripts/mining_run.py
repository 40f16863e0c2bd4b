"""One run of the miner, as Python code asks for it and sees it."""

import os
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from acc_guard._config.places import Places
from acc_guard._config.settings import Settings
from acc_guard._errors import ConfigError, StoreError
from acc_guard._failures import inert
from acc_guard._failures.redact import redact
from acc_guard._faults import log
from acc_guard._llm import Models
from acc_guard._patterns.opening import open_for_intake, replica_at
from acc_guard._records.mining_result import MiningResult
from acc_guard._transcripts import mining, reading

_MAX_WARNINGS = 10


def run(
    places: Places, settings: Settings, models: Models, paths: object, *, full: object, limit: object
) -> MiningResult:
    if not isinstance(full, bool):
        raise ConfigError("full must be True or False")
    if limit is not None and (type(limit) is not int or limit < 1):
        raise ConfigError("limit must be a whole number, 1 or more")
    named = mining.default_paths(settings, places) if paths is None else _listed(paths)
    listener = _Logging()
    # Not the tools' repository, which would carry on in memory: a run must not report what was never stored.
    with closing(open_for_intake(places, settings, listener.damaged)) as repository:
        if replica := replica_at(places, settings):
            replica.probe()
            replica.sync()
        mined = mining.mine(repository, places, named, models=models, listener=listener, full=full, limit=limit)
        if replica:
            replica.sync(history=False)
    return MiningResult(
        files=mined.files,
        exchanges=mined.exchanges,
        corrections=mined.corrections,
        doubtful=mined.doubtful,
        dismissed=mined.dismissed,
        unanswered=mined.unanswered,
        passed_over_total=listener.total,
        complete=mined.complete,
    )


def _listed(paths: Any) -> list[str]:
    given: list[Any] = (
        [paths] if isinstance(paths, str | bytes | Mapping) or not isinstance(paths, Iterable) else list(paths)
    )
    if not all(isinstance(path, str | os.PathLike) and os.fspath(path) for path in given):
        raise ConfigError("paths must be a file, a folder or a glob, or a list of those")
    return [os.fsdecode(path) for path in given]


class _Logging(reading.Listener):
    def __init__(self) -> None:
        self.total = 0
        self._damage: set[str] = set()

    def passed_over(self, path: Path | str, place: str, reason: str) -> None:
        self.total += 1
        if self.total <= _MAX_WARNINGS:
            log.warning("Passed over %s", inert.line(redact(": ".join(filter(None, (str(path), place, reason))))))

    def damaged(self, error: StoreError) -> None:
        if str(error) not in self._damage:
            self._damage.add(str(error))
            log.warning("In the store, %s. It is left as it is.", error)
