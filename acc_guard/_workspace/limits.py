"""How much of a workspace OpenClaw puts into the prompt. Past a limit, a file loses its middle."""

from contextlib import suppress
from pathlib import Path

from acc_guard._workspace.writing import has_file

PER_FILE = 20_000
IN_ALL = 60_000
# Releases that also load TOOLS.md and HEARTBEAT.md have a total that these cannot reach.
LOADED = {
    **dict.fromkeys(("AGENTS.md", "SOUL.md", "IDENTITY.md", "BOOTSTRAP.md", "MEMORY.md"), PER_FILE),
    "USER.md": 4000,
}


def size(data: bytes | str) -> int:
    """As JavaScript counts a file that it has read as UTF-8: an emoji is two characters."""
    text = data if isinstance(data, str) else data.decode("utf-8", "replace")
    return len(text.encode("utf-16-le", "replace")) // 2


def loaded_size(path: Path) -> int:
    limit = LOADED[path.name]
    with suppress(OSError):  # What we cannot read, OpenClaw does not load.
        if has_file(path):
            with path.open("rb") as file:
                return min(size(file.read(4 * limit)), limit)
    return 0
