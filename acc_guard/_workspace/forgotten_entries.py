"""Taking forgotten episodes out of the two logs that a sync otherwise only adds to."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path

from acc_guard._patterns import tombstones
from acc_guard._patterns.repository import Repository
from acc_guard._records.episode import episode_id
from acc_guard._records.scope import OWNER
from acc_guard._workspace import event_log, json_text, self_heal_log
from acc_guard._workspace.backups import Backups
from acc_guard._workspace.editing import Edit, Lines, edit_file
from acc_guard._workspace.writing import Written

_MAX_BYTES = 1_000_000_000
"""The log of events only grows."""
_SIGNATURE = re.compile(r"- Signature: (.*)")

_IsGone = Callable[[str, str], bool]
"""Takes an episode's id and its pattern's signature."""
_Finder = Callable[[list[str], _IsGone], Iterator[int]]


def changes(workspace: Path, repository: Repository, backups: Backups) -> Iterator[tuple[Path, Callable[[], Written]]]:
    """Each log that may be out of date, and what writes it. Call both under the workspace's lock."""
    records, episodes = repository.records, tombstones.of_record(OWNER, "episode", "")
    ids = {key.removeprefix(episodes) for key, _ in records.scan(episodes)}
    signatures = dict(records.scan(tombstones.SIGNATURES))

    def is_gone(id_: str, signature: str) -> bool:
        if id_ in ids:
            return True
        # Its episode was pruned before the pattern was forgotten. Ids begin with the time.
        pattern = signatures.get(tombstones.of_signature(signature))
        is_older = pattern is not None and id_ < episode_id(datetime.fromisoformat(pattern["at"]), "~")
        return is_older and repository.episodes.get(id_) is None

    for name, find in ((self_heal_log.NAME, _of_cycles), (event_log.PATH, _of_events)):
        if (ids or signatures) and (path := workspace / name).is_file():
            change = partial(_without, find, is_gone)
            yield path, partial(edit_file, path, change, backups, appendable=True, limit=_MAX_BYTES)


def _without(find: _Finder, is_gone: _IsGone, data: bytes) -> Edit:
    lines = Lines.of(data)
    dropped = set(find(lines.text, is_gone))
    return Edit(b"".join([lines.bom, *(raw for index, raw in enumerate(lines.raw) if index not in dropped)]))


def _of_cycles(text: list[str], is_gone: _IsGone) -> Iterator[int]:
    for id_, places in self_heal_log.entries(text):
        signature = next((found[1] for index in places if (found := _SIGNATURE.match(text[index]))), "")
        if is_gone(id_, signature.replace("\\", "")):
            yield from places


def _of_events(text: list[str], is_gone: _IsGone) -> Iterator[int]:
    for index, line in enumerate(text):
        if id_ := event_log.id_in(line):
            signature = ""
            with suppress(ValueError, AttributeError):
                signature = str(json_text.parse(line).get("pattern"))
            if is_gone(id_, signature):
                yield index
