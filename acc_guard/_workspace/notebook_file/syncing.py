"""Keeping ``memory/error-notebook.md`` and the store in step, when both may have changed."""

from collections import deque
from pathlib import Path

from acc_guard import _clock
from acc_guard._patterns.haul import Haul
from acc_guard._patterns.repository import Repository
from acc_guard._records.problem import Problem
from acc_guard._textfile import decode_prose
from acc_guard._workspace.backups import Backups
from acc_guard._workspace.editing import Edit, edit_file
from acc_guard._workspace.notebook_file import keeping
from acc_guard._workspace.notebook_file.document import Document, parse
from acc_guard._workspace.notebook_file.intake import Intake
from acc_guard._workspace.notebook_file.items import with_fence_closed
from acc_guard._workspace.notebook_file.rendering import GUIDE, TITLE, render_entry
from acc_guard._workspace.writing import Spelling, Written

PATH = Path("memory/error-notebook.md")


def write(workspace: Path, repository: Repository, agent: str, backups: Backups) -> Written:
    """Take in what has changed in the file, then bring it up to date."""
    path, notes = workspace / PATH, list[str]()

    def change(old: bytes) -> Edit:
        haul = Haul(origin=str(path.resolve()), agent=agent, now=_clock.current.now(), revives=False)
        intake, problems = Intake(repository, haul), repository.notebook.all()
        document = parse(decode_prose(old), set(map(render_entry, problems)))
        intake.take_all(document, problems)
        notes.extend(intake.notes)
        problems = repository.notebook.all() if intake.count else problems
        if not problems and not (document.is_ours or intake.has_leftovers):
            return Edit(old, notes)
        text, has_lost = _rewritten(document, problems, intake.homes)
        said = ["Some of its own wording had to change."] * (has_lost and not intake.has_leftovers)
        is_theirs = bool(old.strip()) and not _is_ours(document)
        return Edit(_encoded(text, old), [*notes, *said], backs_up=has_lost or is_theirs or intake.has_leftovers)

    return edit_file(path, change, backups)


def _rewritten(document: Document, problems: list[Problem], homes: dict[int, str]) -> tuple[str, bool]:
    """With everything in its place and missing entries by number; and whether a person's words have changed."""
    stored, has_lost = {problem.id: problem for problem in problems}, False
    pieces = [(line, 0, with_fence_closed(text)) for line, text in document.loose]
    for line, id_ in document.current:
        if current := stored.pop(id_, None):
            pieces.append((line, current.number, render_entry(current)))
    for entry in sorted(document.entries, key=lambda entry: entry.marker is None):
        problem = stored.pop(homes.get(entry.line, ""), None)
        text = keeping.updated(entry, problem) if problem else ""
        has_lost |= text != entry.text and keeping.loses_words(entry, text, problem)
        if problem:
            pieces.append((entry.line, problem.number, text))
    pieces.sort()
    texts, missing = [], deque(stored.values())
    for _, number, text in pieces:
        while missing and missing[0].number < number:
            texts.append(render_entry(missing.popleft()))
        texts.append(text)
    if not _is_ours(document) or not texts:
        first = next((index for index, (_, number, _) in enumerate(pieces) if number), len(pieces))
        texts[first:first] = [GUIDE] if first else [TITLE, GUIDE]
    return "\n\n".join([*texts, *map(render_entry, missing)]) + "\n", has_lost


def _is_ours(document: Document) -> bool:
    return document.is_ours or any(GUIDE in text for _, text in document.loose)


def _encoded(text: str, old: bytes) -> bytes:
    """UTF-8 as agents read it, with the file's own line ends."""
    return text.replace("\n", Spelling.of(old).newline).encode()
