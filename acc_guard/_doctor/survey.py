"""What a store's files hold, read from copies in memory."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from acc_guard._doctor import files, records
from acc_guard._doctor.image import Row, Unsound, image_of, rows_of
from acc_guard._patterns import keys
from acc_guard._records.codec import Json

_OF_ONE_AGENT = ("episode", "fact", "trace", "growth")


class BadRow(NamedTuple):
    file_name: str
    row: Row
    fault: records.Fault


@dataclass
class Survey:
    count: int = 0
    """Of the records, without the bookkeeping."""
    keys: set[str] = field(default_factory=set)
    """Also of those that cannot be read, since what points to one of them is no orphan."""
    sound: defaultdict[str, list[Json]] = field(default_factory=lambda: defaultdict(list))
    """By kind, in this release's format."""
    markers: dict[str, Json] = field(default_factory=dict)
    bad_rows: list[BadRow] = field(default_factory=list)
    ledger: dict[str, object] = field(default_factory=dict)
    """The rows of the ledger of writes, by key."""
    damaged: dict[Path, str] = field(default_factory=dict)
    unusable: dict[Path, str] = field(default_factory=dict)
    """Files that could not be read at all. Each has its reason."""

    @property
    def is_whole(self) -> bool:
        return not (self.damaged or self.unusable)


def survey(store: Path, agent: str | None, seconds: float) -> Survey:
    """Every row's form is checked. Of the agents' own records only ``agent``'s are kept, or all for None."""
    result = Survey()
    for name, row in _rows(result, store, seconds):
        _take(result, name, row, agent)
    return result


def files_are_whole(store: Path, seconds: float) -> bool:
    """What a survey would say, without the cost of checking each record."""
    result = Survey()
    for _ in _rows(result, store, seconds):
        pass
    return result.is_whole


def _rows(result: Survey, store: Path, seconds: float) -> Iterator[tuple[str, Row]]:
    """The ledger's rows are noted in ``result``, and so is the reason why a file gives none."""
    for name in files.NAMES:
        file = files.file_of(store, name)
        try:
            rows = rows_of(image_of(files.snapshot(file, seconds)), is_ledger=files.is_ledger(file))
        except FileNotFoundError:
            continue
        except OSError as error:
            result.unusable[file] = error.strerror or str(error)
        except Unsound as error:
            result.damaged[file] = str(error)
        else:
            if files.is_ledger(file):
                result.ledger = {row.key: row.value for row in rows}
            else:
                yield from ((name, row) for row in rows)


def _take(result: Survey, name: str, row: Row, agent: str | None) -> None:
    result.keys.add(row.key)
    result.count += not row.key.startswith(keys.LOCAL)
    if (data := records.parsed(row.value)) is None:
        result.bad_rows.append(BadRow(name, row, records.Fault("record_unreadable", "is not a JSON object")))
    elif (kind := records.kind_of(row.key, data)) is None:
        if row.key.startswith(keys.NOTE_MARKERS):
            result.markers[row.key] = data
    elif fault := records.fault_of(row.key, data, kind, name):
        result.bad_rows.append(BadRow(name, row, fault))
    elif kind not in _OF_ONE_AGENT or agent in (None, data.get("agent")):
        result.sound[kind].append(data)
