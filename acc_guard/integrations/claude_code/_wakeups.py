"""Telling the prompts that an agent has scheduled for itself from a person's. Both arrive as the same event."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from acc_guard._hooks.site import Site, short_digest
from acc_guard._store.database import make_folders

TOOLS = ("CronCreate", "ScheduleWakeup")
_MAX_KEPT = 200


def note(site: Site, jobs: Iterable[object]) -> None:
    prompts = (job.get("prompt") for job in jobs if isinstance(job, dict))
    if new := [short_digest(prompt.strip()) for prompt in prompts if isinstance(prompt, str)]:
        with suppress(OSError):
            make_folders(site.store, _file(site).parent)
            _file(site).write_text("\n".join([*dict.fromkeys([*_noted(site), *new])][-_MAX_KEPT:]), "ascii")


def is_wakeup(site: Site, prompt: str) -> bool:
    return short_digest(prompt.strip()) in _noted(site)


def _file(site: Site) -> Path:
    return site.conversation_file("wakeups")


def _noted(site: Site) -> list[str]:
    with suppress(OSError, ValueError):
        return _file(site).read_text("ascii").split()
    return []
