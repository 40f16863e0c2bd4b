"""The events that every such host has. Each loads only what it needs, since the agent waits for it."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING

from acc_guard._store.database import Database, make_folders
from acc_guard.integrations._hooks import SESSIONS, HookPaths, precheck, short_digest

if TYPE_CHECKING:
    from acc_guard._guard.core import Core
    from acc_guard._records.write import State
    from acc_guard._transcripts.entries import Entry
    from acc_guard.integrations._hooks.answers import Judged
    from acc_guard.integrations._hooks.calls import Endings


# Telling a person what is broken, without saying it at every event.

_QUIET_SECONDS = 3600.0


def look(site: HookPaths) -> None:
    """Check the settings and the store as a turn begins, which also keeps their last good copies fresh."""
    precheck.read(site)
    precheck.rules_in_force(site)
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


def untold(site: HookPaths, listener: str, *, begins_turn: bool) -> str:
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


# The events that every such host has. Each loads only what it needs, since the agent waits for it.

Conversation = Callable[[], "Iterable[Entry] | None"]


def briefing(site: HookPaths) -> str:
    if not precheck.has_records(site, "rule/", "pattern/"):
        return ""
    from acc_guard._memory.briefing import compose
    from acc_guard.integrations._hooks.opening import core_at

    return str(compose(core_at(site).repository.within(site.scope)))


def new_turn(site: HookPaths) -> None:
    """A new turn has begun, so a call that failed may be tried again."""
    with suppress(OSError):
        site.task_file.unlink()


def hear(site: HookPaths, conversation: "Iterable[Entry]") -> None:
    from acc_guard._transcripts import corrections
    from acc_guard._transcripts.pairing import latest_exchange

    entries = list(conversation)
    if site.unusable or (exchange := latest_exchange(entries)) is None:
        return
    is_plain = corrections.judge(exchange.assistant_text, exchange.user_text).verdict == "none"
    if not is_plain or precheck.has_records(site, "cue/"):
        from acc_guard._guard.corrections import record_correction
        from acc_guard.integrations._hooks.opening import core_at

        record_correction(core_at(site), site.scope, entries)


def answered(
    site: HookPaths, text: str, conversation: Conversation, folder: object, *, is_again: bool
) -> "Judged | None":
    from acc_guard._checks.done.contract import Answer

    answer = Answer(text)
    if site.unusable or (answer.is_plain and not precheck.awaits_success(site, "")):
        return None
    from acc_guard.integrations._hooks import answers

    return answers.judge(site, answer, conversation, folder, is_again=is_again)


# What an event tells of a conversation's open writes. Most have none, and then the guard is not loaded.


def turn_is_over(site: HookPaths, endings: "Endings") -> None:
    """No call of the turn is running any more, whatever has become of it."""
    if site.open_mark.exists():
        from acc_guard.integrations._hooks import calls

        with _opened(site) as core:
            calls.close_claims(site, core, endings, is_over=True)


def person_said(site: HookPaths, text: str) -> None:
    if site.open_mark.exists():
        from acc_guard.integrations._hooks import calls

        with _opened(site) as core:
            calls.release_quoted(site, core, text)


def call_ended(site: HookPaths, call_id: object, state: "State") -> None:
    """The call has no result to judge, since it was interrupted or denied."""
    if site.open_mark.exists():
        from acc_guard.integrations._hooks import calls

        with _opened(site) as core:
            calls.end_call(site, core, call_id, state)


def jobs_ended(site: HookPaths, has_ended: Callable[[str], bool], *, succeeded: bool = False) -> None:
    """``has_ended`` is given the host's name of each command that was left running."""
    if site.open_mark.exists():
        from acc_guard.integrations._hooks import calls

        with _opened(site) as core:
            calls.end_jobs(site, core, has_ended, succeeded=succeeded)


@contextmanager
def _opened(site: HookPaths) -> "Iterator[Core]":
    from acc_guard.integrations._hooks import calls, opening

    yield (core := opening.core_at(site))
    calls.leave_mark(site, core)
