"""Defines the public ``Guard``, which owns the settings and the store."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from acc_guard._config.places import Places, locate
from acc_guard._config.settings import load_settings
from acc_guard._failures.classify import classify_failure
from acc_guard._faults import log
from acc_guard._guard import scopes
from acc_guard._guard.core import core_of
from acc_guard._guard.tasks import Task
from acc_guard._healing import drivers, task, threads
from acc_guard._healing.observing import would_brief
from acc_guard._healing.task import TaskState, new_id
from acc_guard._llm import DEFAULT, chat_models_in
from acc_guard._memory.opening import open_for_tools
from acc_guard._memory.patterns import failure_named, one_line, redacted_text
from acc_guard._records.call import STATES, State, Write, digest_of_scope
from acc_guard._records.codec import (
    ANONYMOUS,
    OWNER,
    UNATTRIBUTED,
    checked_scope,
    is_of_conversation,
    scope_of_conversation,
)
from acc_guard._records.errors import ConfigError, InputError, StoreError
from acc_guard._records.failure import Failure
from acc_guard._records.pattern import Pattern
from acc_guard._records.verdict import Verdict

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings
    from langchain_core.runnables import Runnable

    from acc_guard._guard.memory import Memory
    from acc_guard._memory.repository import Repository
    from acc_guard._records.call import Event
    from acc_guard._records.turn import MiningResult


class Guard:
    """Holds the settings and the store behind a set of guarded tools.

    Args:
        store: The store's folder, or the URL of a Redis or Valkey server that machines share.
            Default: ``ACC_GUARD_STORE``, else the workspace's ``.acc-guard``.
        agent: The agent's name, for its episodes and its ``[agents.NAME]`` settings.
        workspace: Default: the nearest folder upward that has settings or a store, else the working directory.
        model: A LangChain chat model, asked before the commands of ``ACC_MODELS``. Or a dict of them by job:
            ``default``, ``grading``, ``duplicates``, ``filing``, ``distilling``. It is left out of a pickle.
        embeddings: LangChain ``Embeddings``, whose vectors join the memory's search. It too is left out of a pickle.
        config: A TOML file's path, or the same tables as a dict. It outranks all other settings.
        on_event: Called with an ``Event`` for each step, in the tool call's own thread. It is left out of a pickle.

    Raises:
        ConfigError: An argument or a setting is wrong. The store is not opened until it is needed.
    """

    def __init__(
        self,
        store: str | PathLike[str] | None = None,
        *,
        agent: str | None = None,
        workspace: str | PathLike[str] | None = None,
        model: "Runnable[Any, Any] | Mapping[str, Runnable[Any, Any]] | None" = None,
        embeddings: "Embeddings | None" = None,
        config: Mapping[str, Any] | str | PathLike[str] | None = None,
        on_event: "Callable[[Event], object] | None" = None,
    ) -> None:
        if on_event is not None and (not callable(on_event) or _is_async(on_event)):
            raise ConfigError("on_event must be a plain function that takes an Event")
        self._chat_models = chat_models_in(model)
        methods = (getattr(embeddings, name, None) for name in ("embed_documents", "embed_query"))
        if embeddings is not None and (isinstance(embeddings, type) or not all(map(callable, methods))):
            raise ConfigError(f"embeddings must be a LangChain Embeddings object, not {type(embeddings).__name__}")
        self._warns_when_pickled = any(each is not None for each in (model, embeddings, on_event))
        self._places = places = locate(store, workspace, agent)
        self._config = Path(config).expanduser().absolute() if isinstance(config, str | PathLike) else config
        settings = load_settings(places.workspace, places.name, config)
        threads.note_programs_context()
        self._repository = open_for_tools(places, settings)
        self._core = core_of(self._repository, places, self._chat_models.get(DEFAULT), embeddings, on_event)

    @cached_property
    def memory(self) -> "Memory":
        """This agent's notes, healing cycles, corrections and facts.

        Inside a task they are those of its scope, and outside they are the owner's.
        """
        from acc_guard._guard.memory import Memory
        from acc_guard._memory.agent_records import AgentRecords

        core = self._core
        memory = AgentRecords.at(core.repository, self._places, self._chat_models, core.embeddings)
        return Memory(lambda: replace(memory, repository=core.repository.within(scopes.current_or_owner(core))))

    def task(
        self,
        objective: str = "",
        *,
        id: str | None = None,
        conversation: str | None = None,
        scope: str | None = None,
        expects: Any = (),
        require_checklist: bool = False,
    ) -> Task:
        """Return a ``with`` or ``async with`` block whose calls share one retry budget, and teach each other.

        Args:
            id: Blocks with the same id continue one task, and are one conversation to the ledger, in any process.
            conversation: Names a chat whose turns are separate tasks. A held write stays held in all of them.
            scope: Whose data the block reads and writes.
                Default: the enclosing task's, else the setting ``scope``, else the conversation itself.
            expects: What every completion check inside the block also requires, such as files that must exist.
            require_checklist: Whether those checks require a DONE_CHECKLIST block.

        Raises:
            ConfigError: An argument is wrong.
        """
        if not isinstance(objective, str):
            raise ConfigError("objective must be text")
        for option, name in (("id", id), ("conversation", conversation)):
            if name is not None and not (isinstance(name, str) and name):
                raise ConfigError(f"{option} must be text")
        scope = scopes.inherited(self._core.settings) if scope is None else checked_scope(scope)
        state = TaskState() if id is None else self._core.tasks.get(id, scope)
        state.scope = scope
        if not state.is_explicit:
            self._core.count_task()
        state.is_explicit, state.is_named = True, id is not None
        state.conversation = conversation or state.conversation
        state.objective = one_line(objective) or state.objective
        state.keep_journal()
        if expects != () or require_checklist is not False:
            from acc_guard._guard.check_done import contract_from

            state.contract = contract_from(self._core, expects, require_checklist)
        return Task(self._core, state, conversation)

    def classify(self, error: BaseException | str, *, tool: str | None = None) -> Failure:
        """Classify an error as ``acc_guard.classify`` does, with this guard's ``[[failures.rules]]`` first."""
        return classify_failure(error, tool=tool, rules=self._core.settings.failure_rules)

    def record(
        self, failure: BaseException | Failure | str, *, context: str | None = None, mitigation: str | None = None
    ) -> Pattern:
        """Count a failure that the guard did not intercept. A ``str`` is the name of a pattern.

        Raises:
            ConfigError: A context or a mitigation was given in a thread whose scope is not known.
            StoreError: A context or a mitigation was given, and the store cannot take it.
        """
        for option, text in (("context", context), ("mitigation", mitigation)):
            if not isinstance(text, str | None):
                raise ConfigError(f"{option} must be text")
        view = self._visible()
        if scopes.current_or_owner(self._core) == UNATTRIBUTED:
            if context or mitigation:
                raise ConfigError(threads.WHOSE)
            view = self._repository.within(UNATTRIBUTED)
        reported, agent = self._as_failure(failure), self._places.agent
        if self._core.on_event:
            from acc_guard._healing import telemetry

            telemetry.report_failure(self._core, reported)
        has_words, records = bool(context or mitigation), self._repository.records
        if has_words and records.unsaved:
            records.close()  # This tries the store again at once, and it reopens by itself.
        pattern = view.log(reported, agent=agent, context=redacted_text(context), mitigation=redacted_text(mitigation))
        # A bare count is learning, which never raises: it is often made while another exception is being handled.
        if has_words and records.unsaved:
            raise StoreError(f"{self._places.store}: cannot be written, so it is not saved yet; see `acc-guard doctor`")
        # The unattributed words may be another user's.
        return replace(pattern, example=reported.message) if view.scope == UNATTRIBUTED else pattern

    def patterns(self, *, resolved: bool = False) -> list[Pattern]:
        """Return the active patterns, or with ``resolved`` the resolved ones, most frequent first.

        Inside a task they hold only the words of its scope.
        """
        drivers.catch_up()
        self._repository.catch_up()
        return [pattern for pattern in self._visible().patterns() if bool(pattern.resolved_at) == bool(resolved)]

    def writes(self, *, state: State | None = None) -> list[Write]:
        """Return the ledger's writes, the latest first. An ``"unknown"`` one waits for someone to settle it.

        Raises:
            StoreError: The ledger cannot be read.
        """
        if state is not None and state not in STATES:
            raise ConfigError(f"state must be one of {', '.join(STATES)}, not {state!r}")
        drivers.catch_up()
        scope = scopes.current(self._core.settings)
        own = (each for each in self._core.ledger.all() if scope is None or each.scope == digest_of_scope(scope))
        return [record.public() for record in own if state in (None, record.state)]

    def settle(self, write_id: str, *, happened: bool) -> Write:
        """Say whether a write took effect. If it did, a repeat is told so; if not, a repeat runs.

        Raises:
            GuardError: There is no such write, it is still running, or the ledger cannot be used.
        """
        if not isinstance(write_id, str) or not isinstance(happened, bool):
            raise ConfigError("settle takes a write's id, and happened=True or happened=False")
        drivers.catch_up()
        if scopes.current(self._core.settings) and all(each.id != write_id.strip() for each in self.writes()):
            raise InputError(f"there is no write {write_id!r} in this scope")
        return self._core.ledger.settle(write_id.strip(), happened=happened).public()

    def forget(self, *, scope: str) -> None:
        """Erase all that a scope has left: its words, values, notes and the results of its writes. Counts stay.

        Raises:
            StoreError: The words may still be somewhere. Calling it again finishes the job.
        """
        from acc_guard._guard.forgetting import Job
        from acc_guard._memory.agent_records import AgentRecords

        if not (isinstance(scope, str) and is_of_conversation(scope)):
            checked_scope(scope)
        drivers.catch_up()
        core = self._core
        job = Job(AgentRecords.at(core.repository, self._places))
        job.catch_up()
        scope = job.scope_named(scope, core.ledger)
        core.tasks.forget(scope, core.settings)
        job.forget_scope(scope, core.ledger)
        job.log()

    def briefing(self, *, max_chars: int | None = None, tools: Collection[str] | None = None) -> str:
        """Return the rules and lessons for a system prompt, or "" when nothing applies or the guard only observes.

        Args:
            max_chars: Default: the setting ``briefing.max_chars``, which is 2000. No item is cut to fit.
            tools: The names of the agent's tools. What concerns only others is left out.
        """
        from acc_guard._memory.briefing import compose

        if max_chars is not None and (type(max_chars) is not int or max_chars < 0):
            raise ConfigError("max_chars must be a whole number, 0 or more")
        is_list = isinstance(tools, Collection) and not isinstance(tools, str)
        if tools is not None and not (is_list and all(isinstance(name, str) for name in tools)):
            raise ConfigError("tools must be a list of tools' names")
        drivers.catch_up()
        self._repository.catch_up()
        # Outside a task, it shows what a new conversation would see.
        scope = scopes.current(self._core.settings) or self._core.settings.scope or scope_of_conversation(new_id())
        whole = compose(self._repository.within(scope), max_chars, tools, agent=self._core.agent)
        if frame := task.around():
            frame.task.reminders = whole.reminders
        return would_brief(self._core, scope, str(whole))

    def check_done(
        self, answer: str | Mapping[str, Any], *, expects: Any = (), require_checklist: bool = False
    ) -> Verdict:
        """Check what an answer claims against the disk and the current task's calls. A dict is a checklist.

        A failed check is recorded, and is returned and not raised. Outside a task, only the disk is evidence.

        Raises:
            ConfigError: An argument is wrong.
        """
        from acc_guard._checks.done.checklist import is_checklist
        from acc_guard._guard.check_done import check_done, contract_from

        if not (isinstance(answer, str) or (isinstance(answer, Mapping) and is_checklist(answer))):
            raise ConfigError("answer must be text, or a checklist's dict with the key objective_met")
        around = task.around()
        task_state = around.task if around and not around.implicit and around.task.journal is not None else None
        return check_done(self._core, answer, contract_from(self._core, expects, require_checklist), task_state)

    def check_delivery(self, artifact: Any, policy: Any = None, *, method: str | None = None) -> Verdict:
        """Check what is about to be sent: a path, ``bytes``, ``Text``, or a list of those.

        ``policy`` is a dict, a file or a preset's name. By default: today's, whole, no placeholders, no secrets.
        ``method`` says how it is sent, such as ``"link"``. A failed check is recorded, and is returned and not raised.

        Raises:
            ConfigError: The policy cannot be read.
        """
        from acc_guard._guard.check_delivery import check_delivery

        return check_delivery(self._core, artifact, policy, method=method)

    def check_cron(
        self, job: Any, *, strict: bool = False, generation: Any = None, now: datetime | None = None
    ) -> Verdict:
        """Check an OpenClaw job. ``strict`` adds the rules for a job that must produce and deliver content.

        ``generation`` is ``"g1"``, ``"g2"`` or ``"g3"``, and by default is inferred from the job's keys. ``now`` is
        the time to judge the schedule at. A job that cannot be read fails, and a wrong option raises ConfigError.
        """
        from acc_guard._guard.check_cron import check_cron

        return check_cron(self._core, job, strict=strict, generation=generation, now=now)

    def mine(
        self,
        paths: str | PathLike[str] | Iterable[str | PathLike[str]] | None = None,
        *,
        full: bool = False,
        limit: int | None = None,
    ) -> "MiningResult":
        """Count users' corrections in what is new in transcripts, as ``acc-guard mine`` does, with this guard's models.

        Args:
            paths: Files, folders or globs. Default: the setting ``mining.paths``, else the OpenClaw agent's own.
            full: Read each from its start. Nothing is counted twice.
            limit: Stop after so many exchanges.

        Raises:
            GuardError: A named file, or the store, cannot be used.
        """
        from acc_guard._transcripts import mining

        if (scope := scopes.inherited(self._core.settings)) not in (None, OWNER, ANONYMOUS):
            raise ConfigError(f"what is mined belongs to the owner, so mine cannot run in the scope {scope!r}")
        drivers.catch_up()
        return mining.mine_for_guard(
            self._places, self._core.settings, self._core.models, paths, full=full, limit=limit
        )

    def _visible(self) -> "Repository":
        """Return the repository as the current task's scope sees it, or outside a task as the operator does."""
        scope = scopes.current(self._core.settings)
        return self._repository if scope is None else self._repository.within(scope)

    def _as_failure(self, given: object) -> Failure:
        if isinstance(given, BaseException):
            return self.classify(given)
        if isinstance(given, Failure):
            return replace(given, message=one_line(given.message), next_action=one_line(given.next_action))
        if isinstance(given, str) and (named := failure_named(given)):
            return named
        raise ConfigError("failure must be an exception, a Failure or a pattern's name")

    def __repr__(self) -> str:
        return f"Guard({self._places.store_name!r}, agent={self._places.name!r})"

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Let another process open the same store with the same settings, but no chat model, which holds a key."""
        if self._warns_when_pickled:
            self._warns_when_pickled = False
            log.warning(
                "A pickled Guard leaves its chat model, embeddings and hook behind; the copy has only ACC_MODELS."
            )
        places = self._places
        reopen = partial(Guard, agent=places.name, workspace=places.workspace, config=self._config)
        return reopen, (places.server or places.store,)


def guard_at(places: Places, config: dict[str, Any] | None = None) -> Guard:
    """Open a guard on a store and a workspace that have been located already."""
    store: Any = places.server or places.store
    return Guard(store, agent=places.name, workspace=places.workspace, config=config)


def _is_async(function: Any) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
