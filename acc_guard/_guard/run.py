"""Defines one run of an agent, in any host that runs in this process: one task, one briefing and one checked answer.

An ``Adapter`` checks its ``Options`` once and makes a ``Run`` for each user turn. It calls ``record_correction`` as the
turn starts, ``briefing`` before the model, ``call`` for each tool call, and ``review`` on the final answer.
"""

import json
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from acc_guard._checks.done.contract import Contract
from acc_guard._faults import fail_open, log
from acc_guard._guard import check_done, history, hosted_calls
from acc_guard._guard.check_done import Transcript, contract_from
from acc_guard._guard.core import Core
from acc_guard._guard.default import check_guard, core_for
from acc_guard._guard.guard import Guard
from acc_guard._guard.hosted_calls import HostedCall
from acc_guard._guard.scopes import Scope, checked_option, named_by
from acc_guard._healing import advice, drivers, task, threads
from acc_guard._healing.drivers import Flow, adrive, off_loop
from acc_guard._healing.observing import note_repair, would_brief
from acc_guard._healing.parameters import Parameters, safe_name
from acc_guard._healing.spelling import arguments_meant, tool_meant
from acc_guard._healing.target import CallResult
from acc_guard._healing.task import Frame, TaskState
from acc_guard._healing.writes.conversation import Past, conversation_names
from acc_guard._memory.briefing import compose
from acc_guard._records.errors import ConfigError
from acc_guard._records.verdict import Verdict
from acc_guard._transcripts.entries import Entry


@dataclass(frozen=True, slots=True)
class Options:
    """Holds the options that an agent's adapter takes, whatever its framework."""

    guard: Guard | None
    scope: Scope
    contract: Contract
    check_done: bool
    briefing: bool
    corrections: bool
    check_before_streaming: bool = False


class Adapter:
    """Takes the options that the adapters of all frameworks have."""

    def __init__(
        self,
        guard: Guard | None = None,
        *,
        scope: Scope = None,
        expects: Any = (),
        require_checklist: bool = False,
        check_done: bool = True,
        briefing: bool = True,
        corrections: bool = True,
        check_before_streaming: bool = False,
    ) -> None:
        """Check the options and the settings, since a wrong one should stop the program now, and not a run later.

        Args:
            guard: Default: the current task's, else the default one.
            scope: Whose data a run reads and writes: a name, or a function of the framework's context.
                Default: the current task's, else the setting ``scope``, else the conversation itself.
            expects: What must be true when a run ends, unless it ends with an honest "I could not".
            require_checklist: Whether the answer must hold a DONE_CHECKLIST block.
            check_done: Whether to check final answers at all.
            briefing: Whether to add the briefing for the agent's tools to its instructions.
            corrections: Whether to count a user's message that corrects the agent. Rules decide that, never a model.
            check_before_streaming: Whether a stream gets the final answer only when it has been checked.

        Raises:
            ConfigError: An option or a setting is wrong.
        """
        contract = contract_from(core_for(check_guard(guard), None), expects, require_checklist)
        if not isinstance(check_done, bool) or (not check_done and (contract.expects or require_checklist)):
            raise ConfigError("check_done must be True or False, and True with expects or require_checklist")
        if check_before_streaming and not check_done:
            raise ConfigError("check_before_streaming needs check_done")
        flags = {"briefing": briefing, "corrections": corrections, "check_before_streaming": check_before_streaming}
        for option, value in flags.items():
            if not isinstance(value, bool):
                raise ConfigError(f"{option} must be True or False")
        self._options = Options(guard, checked_option(scope), contract, check_done, **flags)
        self._set_up()

    def _set_up(self) -> None:
        """Do whatever else the framework needs once."""


class Run:
    """Represents one user turn of an agent, which an adapter reports step by step.

    ``call`` is async. Each other method that may use the store has an async twin whose name starts with ``a``.
    """

    thread: str | None = None
    """The adapter sets this to the host's id for the conversation, by which a held write is found again."""
    may_rename_thread = False
    """It is true if the host makes up a new name for a history that has lost its old one."""
    sees_earlier_turns = True
    """It is false where the provider keeps the conversation."""
    times_sent_back = 0
    """This counts the answers that the host's history shows as sent back, also by an earlier process."""
    verdict: Verdict | None = None
    blocker: CallResult | None = None
    """Once this holds a refused call, the run is looping, and the adapter must end it with ``give_up``."""
    id = ""
    is_resumed = _lacks_its_start = False

    def __init__(self, options: Options, core: Core, task_state: TaskState, around: Frame | None) -> None:
        self.options, self.core, self.task, self._around = options, core, task_state, around
        self.conversation: Callable[[], Iterable[Entry]] = tuple
        """The adapter sets this to a function that reads the host's messages."""
        self._briefings: dict[frozenset[str], str] = {}

    @classmethod
    def start(cls, options: Options, id_: str, context: object, *, is_resumed: bool = False) -> Self:
        """Begin a run, or go on after a pause with the id that it had before. ``context`` is for the scope function."""
        around = task.around()
        core, scope = core_for(options.guard, around), named_by(options.scope, context)
        inherits = around is not None and not around.implicit and scope in (None, around.task.scope)
        run = cls(options, core, around.task if around and inherits else core.tasks.get(id_, scope), around)
        run.id, run.is_resumed, run._lacks_its_start = id_, is_resumed, is_resumed and run.task.journal is None
        run.task.keep_journal()
        threads.note_task(core, run.task)
        if not is_resumed:
            run.count()
        return run

    def count(self) -> None:
        """Count the turn for the report, unless it is part of a task that has been counted."""
        if not (self.is_sub_agent or self.task.is_explicit):
            self.core.count_task()

    @property
    def is_sub_agent(self) -> bool:
        return self._around is not None and any(each.call_id for each in self._around.lineage())

    @property
    def keeps_answer_back(self) -> bool:
        """Return whether a stream must get the final answer only after its check."""
        return self.options.check_before_streaming and not self.core.settings.only_observes

    @property
    def is_inside_a_call(self) -> bool:
        """Return whether the code that asks was started by one of this run's tools."""
        frame = task.around()
        return frame is not self._around and frame is not None and frame.tool is not None

    @property
    def scope(self) -> str:
        if self._around and self._around.call and self._around.task is self.task:
            return self._around.call.scope
        return self.task.scope_in(self.thread, self.core.settings)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Put the author's own code in this run's task too, so that its instructions and hooks find its scope."""
        if self._around and self._around.call:
            yield
            return
        frame = Frame(self.core, self.task, self._around)
        frame.thread = self.thread
        token = task.current.set(frame)
        try:
            yield
        finally:
            task.current.reset(token)

    def conversation_name(self) -> str:
        """Return the ledger's name for the conversation. It may use the store."""
        by_calls = self.may_rename_thread or not self.thread
        return conversation_names(self.core.ledger, self.task, self.thread, self.past, by_calls=by_calls)[0]

    def record_correction(self) -> None:
        """Count the user's latest message if it corrects the agent. A sub-agent's prompt is a model's, and does not."""
        if self.options.corrections and not self.is_sub_agent:
            with fail_open("looking for a correction"):
                from acc_guard._guard import corrections

                corrections.record_correction(self.core, self.scope, self.conversation(), self._turn_key())

    async def arecord_correction(self) -> None:
        if self.options.corrections and not self.is_sub_agent:
            await off_loop(self.record_correction)

    def briefing(self, tools: Collection[str]) -> str:
        """Return the briefing for these tools. It never changes within a run, or the prompt cache would be lost."""
        names = frozenset(tools)
        if self.options.briefing and names not in self._briefings:
            text = ""
            with fail_open("writing the briefing"):
                drivers.catch_up()
                whole = compose(self.core.repository.within(self.scope), tools=names, agent=self.core.agent)
                text = would_brief(self.core, self.scope, str(whole))
                self.task.reminders.update(whole.reminders)
            self._briefings[names] = text
        return self._briefings.get(names, "")

    async def abriefing(self, tools: Collection[str]) -> str:
        names = frozenset(tools)
        needs_store = self.options.briefing and names not in self._briefings
        return await off_loop(self.briefing, names) if needs_store else self.briefing(names)

    def repaired(
        self, name: str, written: Any, names: Collection[str], parameters_of: Callable[[str], Parameters | None]
    ) -> tuple[str, Any]:
        """Return the name and arguments that a model has meant. Arguments that came as text stay text.

        An adapter calls it before its host can ask for approval.
        """
        with fail_open("repairing a call"):
            meant = tool_meant(name, names)
            arguments = arguments_meant(written, partial(parameters_of, meant)) if meant in names else None
            if meant == name and arguments is None:
                return name, written
            what = "repair the call's name" if arguments is None else "repair the form of the call's arguments"
            if note_repair(self.core, self.scope, what, safe_name(meant)):
                self.task.unrepaired.add(repr((name, hosted_calls.parsed_arguments(written) or {})))
            else:
                log.debug("`%s`: %s", safe_name(meant), what)
                if arguments is None:
                    return meant, written
                return meant, json.dumps(arguments, ensure_ascii=False) if isinstance(written, str) else arguments
        return name, written

    async def call(self, target: HostedCall) -> CallResult:
        return await adrive(self.calling(target))

    def calling(self, target: HostedCall) -> Flow[CallResult]:
        """Run a tool call through the healing cycle, and set ``blocker`` if its refusal must end the run."""
        target.thread, target.may_rename_thread, target.history = self.thread, self.may_rename_thread, self.past
        if target.call_id is not None and history.is_numbered(target.call_id):
            known = None if self.is_inside_a_call else history.latest_distinct_id(target.call_id, self._entries())
            target.call_id = known or history.distinct_id(target.call_id, target.reply)
        call = hosted_calls.open_call(target, target.decorator, self.core, self.task, task.around())
        call_result = yield from hosted_calls.running(call)
        if call_result.ends_run and call_result.escalation:
            self.blocker = call_result
        return call_result

    def give_up(self, *, in_words: bool) -> str:
        """Return the answer that ends a looping run, or raise ``Blocked`` if the agent cannot answer in words."""
        assert self.blocker is not None
        assert self.blocker.escalation is not None
        answer = advice.final_answer(self.blocker.escalation)
        log.warning("Ending the run. %s", answer)
        self.verdict = Verdict("done", outcome="blocked")
        if not in_words:
            raise replace(self.blocker, outcome=None).as_exception()
        return answer

    def review(self, output: object, *, may_send_back: bool = True) -> str | None:
        """Check the final answer, and return what to tell the model if it goes back. Otherwise the run is over."""
        if self.options.check_done and self.verdict is None:
            verdict, feedback = check_done.review(
                self.core,
                self.task,
                output if isinstance(output, str) else check_done.answer_of_structured(output),
                self.options.contract,
                self._transcript,
                of_part=self._answers_for_a_part(),
                sent=self.times_sent_back,
                may_send_back=may_send_back and self.blocker is None,
            )
            if feedback:
                return feedback
            self.verdict = verdict
        check_done.conclude(self.core, self.task, self.verdict, self._around)
        return None

    async def areview(self, output: object, *, may_send_back: bool = True) -> str | None:
        return await off_loop(lambda: self.review(output, may_send_back=may_send_back))

    @property
    def warning(self) -> str | None:
        """Return the text that must follow an answer which has failed its check, or None."""
        if self.verdict is None or self.verdict.ok or self.core.settings.only_observes:
            return None
        return check_done.warning_of(self.verdict)

    def with_warning(self, output: object) -> object:
        """Append the warning to an answer that has failed its check, if that answer is text."""
        warning = self.warning
        return f"{output}\n\n{warning}" if type(output) is str and warning and not output.endswith(warning) else output

    def _answers_for_a_part(self) -> bool:
        """Return whether the answer covers only a part of the task, and so need not meet its whole contract."""
        return self.is_sub_agent

    def _turn_key(self) -> str | None:
        """Return a key that is equal when the host retries this turn, or None if only its words can show that."""
        return "" if self.thread else None

    def _entries(self) -> Iterator[Entry]:
        """Return the conversation with distinct call ids. A history that starts afresh may repeat words and ids."""
        starts_afresh = self.is_sub_agent or not self.sees_earlier_turns
        return history.with_distinct_ids(self.conversation(), self.id if starts_afresh else "")

    def past(self) -> Past:
        return history.past_of(self._entries(), is_resumed=self.is_resumed)

    def _transcript(self) -> Transcript:
        # A sub-agent's history must not name the conversation of the task that it shares.
        thread = self.task.conversation or self.thread if self.is_sub_agent else self.conversation_name()
        transcript = history.transcript_of(self._entries(), thread)
        if self._lacks_its_start:
            # The run began in another process. Where its history has no times, no file can be called too old.
            self.task.started = transcript.started or 0.0
        return transcript
