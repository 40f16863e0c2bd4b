"""Checks a final answer in a host that runs the agent itself."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from acc_guard._checks.done.contract import Answer, Contract
from acc_guard._guard import check_done, history
from acc_guard._guard.check_done import Transcript
from acc_guard._transcripts.entries import Entry
from acc_guard.integrations._hooks import HookPaths, opening, tasks

_DELEGATING = ("Agent", "Task", "sessions_spawn")


class Judged(NamedTuple):
    feedback: str | None = None
    mark: str | None = None
    """The person is shown this warning if the answer is unverified."""


def judge(
    paths: HookPaths,
    answer: Answer,
    conversation: Callable[[], Iterable[Entry] | None],
    folder: object,
    *,
    is_again: bool,
) -> Judged:
    """Check an answer against the turn's calls and the ``folder`` in which the agent works.

    ``conversation`` returns None if the host's history is missing or behind.
    """
    core = opening.core_at(paths)
    if isinstance(folder, str) and not (core.workspace.is_dir() and Path(folder).is_relative_to(core.workspace)):
        core = replace(core, workspace=Path(folder))
    calls = None if answer.is_plain else _calls_in(conversation(), paths.conversation)
    with tasks.stored_task(paths, core) as kept:
        verdict, feedback = check_done.review(core, kept.task, answer, Contract(), lambda: calls)
        if feedback is None:
            check_done.conclude(core, kept.task, verdict)
    # Without the stored count, only the host's own flag keeps this from going on for ever.
    if is_again and not kept.is_saved:
        feedback = None
    return Judged(feedback, None if verdict.ok or core.settings.only_observes else check_done.warning_of(verdict))


def _calls_in(conversation: Iterable[Entry] | None, thread: str) -> Transcript | None:
    calls = None if conversation is None else history.transcript_of(conversation, thread)
    if calls is None or calls.started is None:
        return None
    # A sub-agent's calls are in a history of its own.
    tools = {source.named((), arguments)[0].name for source, _, arguments, *_ in calls.current}
    return calls if tools.isdisjoint(_DELEGATING) else None
