"""What a workspace needs before its first sync."""

import os
from contextlib import suppress
from pathlib import Path

from acc_guard import _clock
from acc_guard._config.files import declares_settings
from acc_guard._config.places import Places
from acc_guard._config.settings import Settings
from acc_guard._errors import InputError
from acc_guard._patterns import keys
from acc_guard._patterns.haul import Haul
from acc_guard._patterns.repository import Repository
from acc_guard._textfile import decode_prose
from acc_guard._transcripts import marks
from acc_guard._workspace import event_log, self_heal_log
from acc_guard._workspace.editing import content
from acc_guard._workspace.importing.finding import files_in
from acc_guard._workspace.importing.reading import Batch
from acc_guard._workspace.importing.storing import store
from acc_guard._workspace.sync import EVENTS, NOTEBOOK, STATE
from acc_guard._workspace.writing import replace_file

_DEFAULTS = Settings()
_SETTINGS = f"""\
# Settings of acc-guard. Each has a default; to change one, uncomment it and its table.

# [recovery]
# max_retries = {_DEFAULTS.recovery.max_retries}  # of one failure in one task

# [patterns]
# critical_at = {_DEFAULTS.patterns.critical_at}  # occurrences
# resolve_days = {_DEFAULTS.patterns.resolve_days:g}  # quiet days

# [briefing]
# max_chars = {_DEFAULTS.briefing.max_chars}

# [tools.lookup_order]  # a tool that you cannot decorate
# effect = "read"  # so that it may be retried
"""


def prepare(places: Places, repository: Repository, *, has_store: bool) -> list[Path]:
    """Make what is missing, and return it."""
    workspace, made = places.workspace, []
    if not has_store:
        # A store makes its folder, with the right mode, at its first write.
        repository.records.update(keys.LOCAL + "init", lambda _: None)
        made.append(places.store)
    workspace.mkdir(parents=True, exist_ok=True)
    if not os.path.lexists(memory := workspace / "memory"):
        memory.mkdir(exist_ok=True)
        made.append(memory)
    # Even an empty acc-guard.toml would hide the settings in pyproject.toml.
    if not (os.path.lexists(file := workspace / "acc-guard.toml") or declares_settings(workspace / "pyproject.toml")):
        replace_file(file, _SETTINGS.encode())
        made.append(file)
    return made


def worth_importing(places: Places, repository: Repository) -> list[Path]:
    """Other systems' files that a sync does not take in, and no import has."""
    found: dict[Path, list[tuple[Path, bool]]] = {}
    with suppress(InputError):  # It is only advice, and `import` names the trouble.
        for path, is_learning in files_in(places.workspace):
            if is_learning or _has_foreign_entries(path, places):
                folders = (up for up in path.parents if is_learning and up.name == ".learnings")
                found.setdefault(next(folders, path), []).append((path, is_learning))
    return [path for path, files in found.items() if _holds_news(files, places, repository)]


def is_openclaws(workspace: Path) -> bool:
    signs = ("SOUL.md", "HEARTBEAT.md", ".openclaw", "../openclaw.json")
    return any(os.path.lexists(workspace / sign) for sign in signs)


def _holds_news(files: list[tuple[Path, bool]], places: Places, repository: Repository) -> bool:
    batch = Batch(agent=places.agent, now=_clock.current.now(), revives=False)
    try:
        batch.add_files(files)
    except InputError:
        return True
    mined = marks.since(repository.records)
    return any(
        receipt.mined_until not in (None, mined) or any(fate in ("added", "merged") for fate, _ in +receipt.fates)
        for receipt in (store(source, repository, dry_run=True) for source in batch.sources)
    )


def _has_foreign_entries(path: Path, places: Places) -> bool:
    name = path.relative_to(places.workspace)
    with suppress(InputError, OSError):
        if name == Path(self_heal_log.NAME):
            return not self_heal_log.is_all_ours(decode_prose(content(path)))
        if name == EVENTS:
            haul = Haul(origin=str(path), agent=places.agent, now=_clock.current.now())
            event_log.read(decode_prose(content(path)), str(path), haul)
            return any(event.id not in haul.copies for event in haul.episodes)
    return name not in (STATE, NOTEBOOK)
