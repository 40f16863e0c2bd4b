"""Reads a ``Run`` from the graph's state, and keeps what its model calls share."""

import threading
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from acc_guard._failures.redact import redact
from acc_guard._guard import langchain_messages, langchain_runs
from acc_guard._guard.check_done import Transcript
from acc_guard._guard.default import core_for
from acc_guard._guard.langchain_runs import SCOPE_KEY, TASK_KEY
from acc_guard._guard.model_requests import Shortened
from acc_guard._guard.run import Options, Run
from acc_guard._healing import task
from acc_guard._healing.task import MAX_REMEMBERED_TASKS, TaskState
from acc_guard._healing.writes.conversation import Past
from acc_guard._records.codec import digest
from acc_guard._records.verdict import Verdict
from acc_guard._transcripts.entries import Entry
from acc_guard.integrations.langchain import _answers, _deep_agents


class GraphRun(Run):
    """Represents the run, as read from the graph's state.

    Each hook makes its own, since any may run in a new process.
    """

    def __init__(self, options: Options, state: Mapping[str, Any]) -> None:
        self._state, self._config, around = state, langchain_runs.current_config() or {}, task.around()
        self._innermost = langchain_runs.innermost_frame(self._config, around)
        core, ids = core_for(options.guard, self._innermost), map(state.get, (TASK_KEY, SCOPE_KEY))
        found = langchain_runs.task_for(core, around, self._config, state["messages"], *ids)
        super().__init__(options, core, found or TaskState(), around)
        self.thread, self.conversation = langchain_runs.thread_of(self._config), partial(_entries_in, state)

    @property
    def is_sub_agent(self) -> bool:
        """Return whether a tool runs this agent. If the outer agent has no guard, only the nodes' path shows that."""
        nodes = str((self._config.get("metadata") or {}).get("langgraph_checkpoint_ns", "")).split("|")
        is_in_a_call = self._innermost is not None and any(each.call_id for each in self._innermost.lineage())
        return is_in_a_call or any(node.startswith("tools:") for node in nodes)

    def _answers_for_a_part(self) -> bool:
        return bool(self._around and self._around.call_id)

    def _turn_key(self) -> str | None:
        """Return the thread and its count of replies, since a retry may add the user's message once more."""
        replies = sum(getattr(each, "type", None) == "ai" for each in self._state["messages"])
        return None if self.thread is None else digest(redact(self.thread), replies, length=24)

    def past(self) -> Past:
        return langchain_messages.past_of(
            [each for each in self._state["messages"] if not _deep_agents.is_placeholder(each)]
        )

    def _transcript(self) -> Transcript:
        return _answers.transcript_of(self._state, self.thread)


def _entries_in(state: Mapping[str, Any]) -> Iterable[Entry]:
    from acc_guard._transcripts.message_lists import entries_in

    return entries_in(state["messages"], brief=True)


@dataclass(slots=True)
class Turn:
    """Holds what the model calls of one run share. Another process can make it anew."""

    briefing: str = ""
    missing: dict[str, str] | None = None
    """These are the results for the calls that earlier runs have left without one."""
    shortened: Shortened = field(default_factory=Shortened)
    keeps_answer_back: bool = False
    times_sent_back: int = 0
    checked: tuple[str | None, Verdict | None] | None = None
    """This is the id and the verdict of an answer that was checked before it was streamed."""


# These are by task id and not on the middleware, since a program may build its agent anew to resume a run.
_turns: OrderedDict[object, Turn] = OrderedDict()
_lock = threading.Lock()


def turn_in(state: Mapping[str, Any]) -> Turn | None:
    return _turns.get(state.get(TASK_KEY))


def keep_turn(state: Mapping[str, Any], turn: Turn) -> Turn:
    """Keep a turn for the run's later model calls, and return the one that counts."""
    if task_id := state.get(TASK_KEY):
        with _lock:
            turn = _turns.setdefault(task_id, turn)
            if len(_turns) > MAX_REMEMBERED_TASKS:
                _turns.popitem(last=False)
    return turn
