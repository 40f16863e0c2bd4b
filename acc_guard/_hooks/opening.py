"""Opening the guard for one event."""

from contextlib import suppress
from functools import partial

from acc_guard._config.places import locate
from acc_guard._config.sources import Tables, load_settings, problem_in
from acc_guard._core import Core, core_of
from acc_guard._hooks.site import TASKS, Site
from acc_guard._patterns.opening import open_for_tools
from acc_guard._records.codec import digest
from acc_guard._store.database import make_folders


def core_at(site: Site) -> Core:
    places = locate(site.store, site.workspace, site.agent)
    settings = load_settings(places.workspace, places.agent, None, validate=partial(_problem_in, site))
    return core_of(open_for_tools(places.store, settings), places)


def _problem_in(site: Site, tables: Tables) -> str | None:
    """Settings that have passed once leave a mark, since loading jsonschema takes as long as the rest of an event."""
    mark = site.store / TASKS / f"settings-{digest(repr(tables))}.ok"
    with suppress(OSError):
        if mark.exists():
            return None
    if (problem := problem_in(tables)) is None:
        with suppress(OSError):
            make_folders(site.store, mark.parent)
            mark.touch()
    return problem
