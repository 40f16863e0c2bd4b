"""Keeping ``memory/error-notebook.md`` and the store in step, when both may have changed."""

import errno
import sys
from pathlib import Path

from acc_guard import _clock
from acc_guard._failures.redact import redact
from acc_guard._patterns.haul import Haul
from acc_guard._patterns.ledger import Ledger
from acc_guard._textfile import decode_prose
from acc_guard._workspace.notebook_file.document import Document, parse
from acc_guard._workspace.notebook_file.intake import Intake
from acc_guard._workspace.notebook_file.items import with_fence_closed
from acc_guard._workspace.notebook_file.rendering import GUIDE, TITLE, render_entry
from acc_guard._workspace.writing import Spelling, Written, back_up, has_file, replace_file

PATH = Path("memory/error-notebook.md")
_TRIES = 5


def write(workspace: Path, ledger: Ledger, agent: str) -> Written:
    """Take in what has changed in the file, then write it from the store."""
    path, notes = workspace / PATH, list[str]()
    for _ in range(_TRIES):
        old = _bytes_of(path)
        intake = Intake(ledger, Haul(origin=str(path.resolve()), agent=agent, now=_clock.current.now()))
        problems = ledger.notebook.all()
        entries = list(map(render_entry, problems))
        document = parse(decode_prose(old), set(entries))
        intake.take_all(document, problems)
        notes += intake.notes
        if intake.count:
            entries = [render_entry(problem) for problem in ledger.notebook.all()]
        if not entries and not (document.is_ours or intake.has_leftovers):
            return Written(path, False, tuple(notes))
        new = _encoded("\n\n".join([_preamble(document), *entries]) + "\n", old)
        if new != old and old.strip() and (intake.has_leftovers or not _is_ours(document)):
            notes.append(f"The file as it was is kept in {back_up(path, old)}.")
        if _bytes_of(path) == old:  # Or somebody has saved it meanwhile.
            return Written(path, replace_file(path, new), tuple(notes))
    raise OSError(errno.EBUSY, "another program keeps changing it", str(path))


def _bytes_of(path: Path) -> bytes:
    return path.read_bytes() if has_file(path) else b""


def _is_ours(document: Document) -> bool:
    return document.is_ours or any(GUIDE in text for _, text in document.loose)


def _preamble(document: Document) -> str:
    """Text outside the entries goes above them, where it cannot be read as part of the last."""
    texts = [with_fence_closed(text.rstrip()) for _, text in document.loose if text.strip()]
    if not texts or not _is_ours(document):
        texts = [*(texts or [TITLE]), GUIDE]
    return redact("\n\n".join(texts), limit=sys.maxsize)


def _encoded(text: str, old: bytes) -> bytes:
    """UTF-8 as agents read it, with the file's own line ends."""
    return text.replace("\n", Spelling.of(old).newline).encode()
