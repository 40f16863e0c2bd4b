"""What a workspace needs before its first sync."""

import os
from contextlib import suppress
from pathlib import Path

from acc_guard._config.files import declares_settings
from acc_guard._config.places import Places
from acc_guard._config.settings import Settings
from acc_guard._errors import InputError
from acc_guard._patterns import keys
from acc_guard._patterns.ledger import Ledger
from acc_guard._textfile import decode_prose
from acc_guard._workspace import self_heal_log
from acc_guard._workspace.editing import content
from acc_guard._workspace.importing.finding import files_in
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


def prepare(places: Places, ledger: Ledger, *, has_store: bool) -> list[Path]:
    """Make what is missing, and return it."""
    workspace, made = places.workspace, []
    if not has_store:
        # A store makes its folder, with the right mode, at its first write.
        ledger.records.update(keys.LOCAL + "init", lambda _: None)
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


def worth_importing(workspace: Path, *, is_new: bool) -> list[Path]:
    """Other systems' files that a sync does not take in. In a workspace that is not new, the event log is ours too."""
    found: list[Path] = []
    passed_over = {workspace / name for name in (STATE, NOTEBOOK, *([] if is_new else [EVENTS]))}
    with suppress(InputError, OSError):  # It is only advice, and `import` names the trouble.
        for path, is_learning in files_in(workspace):
            if path == workspace / self_heal_log.NAME and self_heal_log.is_all_ours(decode_prose(content(path))):
                continue
            if path not in passed_over:
                found.append(next((up for up in path.parents if is_learning and up.name == ".learnings"), path))
    return list(dict.fromkeys(found))
