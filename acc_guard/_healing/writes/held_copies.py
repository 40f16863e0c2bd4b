"""A small file for each held write, so that damage to the ledger on this machine's disk ends no hold."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from acc_guard import _clock
from acc_guard._errors import RecordError
from acc_guard._records.write import WriteRecord
from acc_guard._store import last_good

_PREFIX = "held-"


def note(root: Path, record: WriteRecord) -> None:
    """Bring a write's copy in step. One that has never been held costs nothing."""
    if record.was_held and record.is_open and record.holds:
        last_good.write(root, _PREFIX + record.id, record.to_json())
    elif record.was_held:
        last_good.remove(root, _PREFIX + record.id)


def read(root: Path) -> Iterator[WriteRecord]:
    for name in last_good.names(root, _PREFIX):
        with suppress(RecordError):
            record = WriteRecord.from_json(last_good.read(root, name))
            if record.until > _clock.current.now().timestamp():
                yield record
            else:
                last_good.remove(root, name)
