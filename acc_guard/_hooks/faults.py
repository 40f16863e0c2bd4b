"""Telling a person what is broken, without saying it at every event."""

import sqlite3
import time
from contextlib import closing, suppress

from acc_guard._hooks import declared, glance
from acc_guard._hooks.site import SESSIONS, Site, short_digest
from acc_guard._store.database import Database, make_folders

_QUIET_SECONDS = 3600.0


def look(site: Site) -> None:
    """Check the settings and the store as a turn begins, which also keeps their last good copies fresh."""
    declared.read(site)
    glance.rules_in_force(site)
    try:
        with closing(Database(site.store, "writes")) as ledger:
            ledger.select("SELECT 1 FROM Ledger LIMIT 1")
    except (sqlite3.Error, OSError) as error:
        if "lock" not in str(error):
            cause = getattr(error, "strerror", None) or error
            site.report(
                f"The ledger of writes in {site.store} cannot be read: {cause}. "
                "Tools that are declared to write are refused. See `acc-guard doctor`."
            )


def untold(site: Site, listener: str, *, begins_turn: bool) -> str:
    """Return the event's faults that this listener has not heard of for an hour.

    Where the store cannot note that, they are told only as a turn begins.
    """
    news = []
    for fault in dict.fromkeys(site.faults):
        mark = site.store / SESSIONS / f"{short_digest(listener + fault)}.told"
        with suppress(OSError):
            if time.time() - mark.stat().st_mtime < _QUIET_SECONDS:
                continue
        try:
            make_folders(site.store, mark.parent)
            mark.touch()
        except OSError:
            if not begins_turn:
                continue
        news.append(f"acc-guard: {fault}")
    return "\n".join(news)
