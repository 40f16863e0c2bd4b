"""Opens the guard for one event, with the last good settings if the present ones are broken."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from acc_guard._config.places import Places, locate
from acc_guard._config.settings import Settings, Tables, problem_in, settings_of, valid_variables
from acc_guard._failures.redact import redact
from acc_guard._records.codec import digest
from acc_guard._store.database import TASKS, make_folders
from acc_guard.integrations._hooks import HookPaths, precheck

if TYPE_CHECKING:
    from acc_guard._guard.core import Core
    from acc_guard._memory.repository import Repository

_LONGEST_WAIT = 3.0
"""This limits the wait for each locked file. A host ends a slow hook, and then runs the call unguarded."""


def settings_at(paths: HookPaths) -> tuple[Places, Settings]:
    places = locate(paths.url or paths.store, paths.workspace, paths.agent)
    variables, faults = valid_variables(partial(_problem_in, paths))
    for fault in faults:
        paths.report(f"A setting is wrong, and is passed over: {redact(fault)}")
    settings = settings_of(places.name, precheck.read_settings(paths).tables, variables)
    wait = min(settings.storage.timeout_seconds, _LONGEST_WAIT)
    return places, replace(settings, storage=settings.storage._replace(timeout_seconds=wait))


def core_at(paths: HookPaths) -> "Core":
    from acc_guard._guard.core import core_of

    return core_of(*repository_at(paths))


def repository_at(paths: HookPaths) -> "tuple[Repository, Places]":
    """Open only what has been learned, which is much quicker to load than the whole guard."""
    from acc_guard._memory.opening import open_for_tools

    places, settings = settings_at(paths)
    return open_for_tools(places, settings, follows=False), places


def _problem_in(paths: HookPaths, tables: Tables) -> str | None:
    """Return what is wrong with the variables. A pass leaves a mark, since jsonschema would double an event's time."""
    mark = paths.store / TASKS / f"settings-{digest(repr(tables))}.ok"
    with suppress(OSError):
        if mark.exists():
            return None
    if (problem := problem_in(tables)) is None:
        with suppress(OSError):
            make_folders(paths.store, mark.parent)
            mark.touch()
    return problem
