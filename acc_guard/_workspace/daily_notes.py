"""``memory/YYYY-MM-DD.md``: the notes that were added on that day, in a marked block.

Each line names its note. A line is only ever added or, once its note is forgotten, removed. So agents, and stores,
that share a workspace need no block of their own.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path

from acc_guard._errors import InputError
from acc_guard._failures import inert
from acc_guard._memory import tombstones
from acc_guard._memory.bank import Bank
from acc_guard._records.episode import Episode
from acc_guard._workspace import blocks
from acc_guard._workspace.backups import Backups
from acc_guard._workspace.cycle_mark import id_of
from acc_guard._workspace.editing import Edit, Lines, content, edit_file
from acc_guard._workspace.writing import Written

PER_DAY = 1000
_MAX_TEXT = 2000
_DAYS = "memory/[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9].md"
_TITLE = "## Notes added through acc-guard"
_MARK = re.compile(r"<!-- acc-guard:note ([0-9A-Za-z-]{1,64}) -->")


def changes(workspace: Path, bank: Bank, *, adding: bool) -> Iterator[tuple[Path, Callable[[], Written]]]:
    """Each file that is out of date, and what writes it. Call both under the workspace's lock."""
    notes = [each for each in bank.episodes() if each.kind == "note" and each.data.get("added")] if adding else []
    forgotten = tombstones.ids(bank)
    held = {path: _ids_in(path) for path in workspace.glob(_DAYS)} if notes or forgotten else {}
    # In any file: the day of a note changes with the time zone.
    written = {id_ for ids in held.values() for id_ in ids}
    new = defaultdict[Path, list[Episode]](list)
    for note in notes:
        if id_of(note) in written:
            continue
        new[workspace / "memory" / f"{_local(note.at).date().isoformat()}.md"].append(note)
    # A note that an import has brought back stays.
    gone = {id_ for id_ in forgotten & written if bank.repository.episodes.get(id_) is None}
    for path in sorted({*new, *(path for path, ids in held.items() if not ids.isdisjoint(gone))}):
        # No backup is ever asked for: nothing of anybody else's goes, and it would keep what was forgotten.
        yield path, partial(edit_file, path, partial(_edit, path, new[path], gone), Backups(bank.store))


def _ids_in(path: Path) -> set[str]:
    with suppress(OSError, InputError):  # If there is something to write there, writing reports it.
        return set(_MARK.findall("\n".join(Lines.of(content(path)).text)))
    return set()


def _edit(path: Path, notes: list[Episode], gone: Container[str], data: bytes) -> Edit:
    lines = Lines.of(data)
    marks = [mark[1] if (mark := _MARK.search(line)) else None for line in lines.text]
    kept = (raw for raw, id_ in zip(lines.raw, marks, strict=True) if id_ not in gone)
    lines = Lines.of(b"".join([lines.bom, *kept]))
    present = {id_ for id_ in marks if id_ and id_ not in gone}
    missing = [note for note in notes if id_of(note) not in present]
    room = max(PER_DAY - len(present), 0)
    remarks = [f"It holds {PER_DAY:,} notes at most; `acc-guard memory list` has all."] * (len(missing) > room)
    added = "".join(map(_line, missing[:room]))
    try:
        start, stop = blocks.find(lines)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    if start < stop:
        is_empty = not added and {line.strip() for line in lines.text[start + 1 : stop - 1]} <= {"", _TITLE}
        return Edit(lines.spliced(start, stop) if is_empty else lines.spliced(stop - 1, stop - 1, added), remarks)
    if not added:
        return Edit(lines.spliced(0, 0), remarks)
    block, end = f"{blocks.BEGIN}\n{_TITLE}\n\n{added}{blocks.END}\n", len(lines.raw)
    gap = "\n" * ((not lines.has_end(end - 1)) + bool(lines.text[-1].strip())) if end else f"# {path.stem}\n\n"
    appended = lines.spliced(end, end, gap + block)
    # After a fence that was never closed, the block would be code, and not be found again.
    return Edit(
        appended if len(set(blocks.find(Lines.of(appended)))) > 1 else lines.spliced(start, stop, block), remarks
    )


def _line(note: Episode) -> str:
    tags = f" (tags: {', '.join(note.tags)})" if note.tags else ""
    text = inert.markdown(note.text + tags, _MAX_TEXT)
    return f"- {_local(note.at):%H:%M} {text} <!-- acc-guard:note {id_of(note)} -->\n"


def _local(at: datetime) -> datetime:
    """A daily note is named for the local day."""
    with suppress(OSError, OverflowError, ValueError):
        return at.astimezone()
    return at
