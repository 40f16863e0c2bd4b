"""The name under which a workspace's agent has written to a store, which a later name in its files must not hide."""

import os
from contextlib import suppress
from pathlib import Path

from acc_guard._records.codec import digest

_FOLDER = "names"


def stored_name(workspace: Path, store: Path) -> str | None:
    """None if the agent has written nothing yet, or if another workspace's agent writes under the same name."""
    own = _file(workspace, store)
    with suppress(OSError, ValueError):
        name = own.read_text("utf-8")
        if all(other == own or other.read_text("utf-8") != name for other in own.parent.iterdir()):
            return name or None
    return None


def keep_name(workspace: Path, store: Path, name: str) -> None:
    """It never raises: without the file, the agent goes by the name that it has now."""
    file = _file(workspace, store)
    with suppress(OSError, ValueError):
        file.parent.mkdir(0o700, exist_ok=True)
        if not (file.exists() and file.read_text("utf-8") == name):
            file.write_text(name, "utf-8")


def _file(workspace: Path, store: Path) -> Path:
    folder, real_store = Path(os.path.realpath(workspace)), Path(os.path.realpath(store))
    # A workspace that holds its store stays the same one when it is moved, or mounted elsewhere.
    return store / _FOLDER / digest(str(real_store.relative_to(folder) if folder in real_store.parents else folder))
