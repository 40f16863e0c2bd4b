"""Handles the events that all hook hosts have. Each loads only what it needs, since the agent waits for it."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from acc_guard._store.database import Database, make_folders
from acc_guard.integrations._hooks import (
    SESSIONS,
    Call,
    Decision,
    HookPaths,
    lessons,
    precheck,
    reminding,
    short_digest,
)

if TYPE_CHECKING:
    from acc_guard._records.episode import Act
    from acc_guard._transcripts.entries import Entry
    from acc_guard.integrations._hooks.answers import Judged
    from acc_guard.integrations._hooks.writes import CallStates


_QUIET_SECONDS = 3600.0


def check_settings_and_store(paths: HookPaths) -> None:
    """Check the settings and the store as a turn begins, which also keeps their last good copies fresh."""
    precheck.read_settings(paths)
    precheck.rules_in_force(paths)
    try:
        with closing(Database(paths.store, "writes")) as ledger:
            ledger.select("SELECT 1 FROM Ledger LIMIT 1")
    except (sqlite3.Error, OSError) as error:
        if "lock" not in str(error):
            cause = getattr(error, "strerror", None) or error
            paths.report(
                f"The ledger of writes in {paths.store} cannot be read: {cause}. "
                "Tools that are declared to write are refused. See `acc-guard doctor`."
            )


def unreported_faults(paths: HookPaths, listener: str, *, begins_turn: bool) -> str:
    """Return the event's faults that this listener has not been told for an hour.

    Where the store cannot note that, they are told only as a turn begins.
    """
    told = []
    for fault in dict.fromkeys(paths.faults):
        mark = paths.store / SESSIONS / f"{short_digest(listener + fault)}.told"
        with suppress(OSError):
            if time.time() - mark.stat().st_mtime < _QUIET_SECONDS:
                continue
        try:
            make_folders(paths.store, mark.parent)
            mark.touch()
        except OSError:
            if not begins_turn:
                continue
        told.append(f"acc-guard: {fault}")
    return lines(*told)


def only_observes(paths: HookPaths) -> bool:
    """Return whether the guard only observes. The settings are loaded only if they may say so."""
    if "ACC_GUARD_MODE" not in os.environ and "'observe'" not in repr(precheck.read_settings(paths).tables):
        return False
    from acc_guard.integrations._hooks.opening import settings_at

    return settings_at(paths)[1].only_observes


def would(paths: HookPaths, act: "Act", what: str, tool: object = None) -> None:
    """Note a reply that is kept from the host, because the guard only observes."""
    from acc_guard._healing.observing import note_would
    from acc_guard._healing.parameters import safe_name
    from acc_guard.integrations._hooks.opening import core_at

    if not paths.unusable:
        name = safe_name(tool) if isinstance(tool, str) else None
        note_would(core_at(paths), paths.scope, act, f"{what} `{name}`" if name else what, tool=name)


Conversation = Callable[[], "Iterable[Entry] | None"]


def briefing(paths: HookPaths, is_shown: Callable[[str], bool]) -> str:
    """Return the briefing, without the instructions of each file that the host has put into the prompt itself."""
    scoped = () if paths.scope == "owner" else ("scope/",)
    if not precheck.has_records(paths, "rule/", "pattern/", "problem/", "instruction/", *scoped):
        return ""
    from acc_guard._memory.briefing import compose
    from acc_guard.integrations._hooks.opening import repository_at

    repository, places = repository_at(paths)
    whole = compose(repository.within(paths.scope), agent=places.agent, is_shown=is_shown)
    reminding.keep(paths, {} if repository.settings.only_observes else whole.reminders)
    return str(whole)


def new_turn(paths: HookPaths) -> None:
    """Drop the stored task as a new turn begins, so that a call which has failed may be tried again."""
    for file in (paths.task_file, paths.progress_file):
        with suppress(OSError):
            file.unlink()


def count_turn(paths: HookPaths) -> None:
    """Count a turn for the report, without loading the guard."""
    from acc_guard._config.places import locate
    from acc_guard._store.task_counts import count_task

    if not paths.unusable:
        count_task(paths.store, locate(paths.url or paths.store, paths.workspace, paths.agent).agent)


def record_correction(paths: HookPaths, conversation: "Iterable[Entry]") -> str:
    """Learn from the user's latest message, and return what they should be told. Most do not load the guard."""
    from acc_guard._memory.asks import is_standing
    from acc_guard._transcripts.corrections import judge
    from acc_guard._transcripts.own_sentences import REPLY, own_sentences
    from acc_guard._transcripts.pairing import latest_message

    entries = list(conversation)
    if paths.unusable or (exchange := latest_message(entries)) is None:
        return ""
    answered, said = exchange.assistant_text, exchange.user_text
    may_correct = answered and (judge(answered, said).verdict != "none" or precheck.has_records(paths, "cue/"))
    if not (may_correct or REPLY.fullmatch(said) or any(map(is_standing, own_sentences(said, answered)))):
        return ""
    from acc_guard._guard import corrections
    from acc_guard.integrations._hooks.opening import core_at

    return corrections.record_correction(core_at(paths), paths.scope, entries)


def check_answer(
    paths: HookPaths, text: str, conversation: Conversation, folder: object, *, is_again: bool
) -> "Judged | None":
    """Check a final answer, or return None if it claims nothing and no rule waits for a successful run."""
    from acc_guard._checks.done.contract import Answer

    answer = Answer(text)
    if paths.unusable or (answer.is_plain and not precheck.awaits_success(paths, "")):
        return None
    from acc_guard.integrations._hooks import answers

    return answers.judge(paths, answer, conversation, folder, is_again=is_again)


def before_call(paths: HookPaths, call: Call, states_of: "CallStates | None" = None) -> Decision:
    decision = Decision()
    if precheck.may_object(paths, call.tool) or precheck.may_write(paths, call):
        from acc_guard.integrations._hooks import calls

        if (decision := calls.before(paths, call, states_of)).refusal:
            return decision
    known = (say(paths, call.tool, call.arguments) for say in (lessons.forewarning, reminding.reminder))
    return decision._replace(notes=lines(decision.notes, *known))


def call_succeeded(paths: HookPaths, call: Call, result: object) -> str:
    if not (lessons.may_teach(paths, call.tool, call.arguments, result) or precheck.awaits_success(paths, call.tool)):
        return ""
    from acc_guard.integrations._hooks import calls

    return calls.after(paths, call, result, None)


def call_failed(
    paths: HookPaths, call: Call, result: object, evidence: object, *, is_inferred: bool, exit_code: int | None = None
) -> str:
    from acc_guard._healing.target import RawFailure
    from acc_guard.integrations._hooks import calls

    return calls.after(paths, call, result, RawFailure(evidence, is_inferred=is_inferred, exit_code=exit_code))


def left_running(paths: HookPaths, call: Call, job: object, *, on_purpose: object) -> str | None:
    """Hold a command that goes on in the background, and return what to say, or None if it is no write."""
    if not (paths.open_mark.exists() or precheck.may_write(paths, call)):
        return None
    from acc_guard.integrations._hooks import calls

    return calls.left_running(paths, call, str(job), on_purpose=bool(on_purpose))


def lines(*texts: str | None) -> str:
    return "\n".join(filter(None, texts))
