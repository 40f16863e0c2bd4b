"""Small JSON files beside the store's databases, with the last good state of what protects a call.

Every hook event reads them, so this imports little.
"""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from acc_guard._store.database import make_folders

FOLDER = "last-good"


def read(root: Path, name: str) -> dict[str, Any]:
    """Return an empty object if there is no such file, or it cannot be read."""
    with suppress(OSError, ValueError, RecursionError):
        if isinstance(data := json.loads(_path(root, name).read_bytes()), dict):
            return data
    return {}


def names(root: Path, prefix: str) -> list[str]:
    with suppress(OSError):
        return [path.stem for path in (root / FOLDER).glob(f"{prefix}*.json")]
    return []


def write(root: Path, name: str, data: dict[str, Any]) -> bool:
    """Replace a file in one step, and return whether that worked. If not, the outdated one is removed."""
    draft = root / FOLDER / f".{os.urandom(6).hex()}.tmp"
    try:
        make_folders(root, draft.parent)
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(json.dumps(data, default=str).encode())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(_path(root, name))
    except OSError:
        with suppress(OSError):
            draft.unlink()
        remove(root, name)
        return False
    return True


def remove(root: Path, name: str) -> None:
    with suppress(OSError):
        _path(root, name).unlink()


def _path(root: Path, name: str) -> Path:
    return root / FOLDER / f"{name}.json"
