"""One run of an agent in this process: one task, one briefing and one answer."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from acc_guard._checks.done.contract import Contract
from acc_guard._faults import fail_open, log
from acc_guard._guard import check_done, history, hosted_calls
from acc_guard._guard.check_done import Transcript, contract_from
from acc_guard._guard.guard import Guard, check_guard, healer_for
from acc_guard._guard.history import starts_turn
from acc_guard._guard.hosted_calls import HostedCall
from acc_guard._guard.scopes import Scope, checked_option, named_by
from acc_guard._healing import advice, drivers, task
from acc_guard._healing.drivers import off_loop
from acc_guard._healing.target import CallResult
from acc_guard._healing.writes.conversation import Past, names_of
from acc_guard._memory.briefing import compose
from acc_guard._records.codec import digest
from acc_guard._records.errors import ConfigError
from acc_guard._records.verdict import Verdict
from acc_guard._transcripts.entries import Entry

# The options that an agent's adapter takes, whatever its framework.


@dataclass(frozen=True, slots=True)
class Options:
    guard: Guard | None
    scope: Scope
    contract: Contract
    check_done: bool
    briefing: bool
    corrections: bool

    @classmethod
    def checked(
        cls,
        guard: object,
        scope: object,
        expects: object,
        require_checklist: bool,
        check_done: bool,
        briefing: bool,
        corrections: bool,
    ) -> "Options":
        """A broken configuration should stop the program now, not a run later."""
        own = check_guard(guard)
        contract = contract_from(healer_for(own, None), expects, require_checklist)
        if not isinstance(check_done, bool) or (not check_done and (contract.expects or require_checklist)):
            raise ConfigError("check_done must be True or False, and True with expects or require_checklist")
        for option, value in (("briefing", briefing), ("corrections", corrections)):
            if not isinstance(value, bool):
                raise ConfigError(f"{option} must be True or False")
        return cls(own, checked_option(scope), contract, check_done, briefing, corrections)


# Ids for the calls of a provider that numbers them alike in every conversation, or in every reply.
# The ledger takes an id for one call: by it, it finds a conversation, replays a result and orders the look-ups.

_NUMBERED = re.compile(r"(?:.*[\W_])?\d{1,6}|.{0,8}")


def is_numbered(id_: str) -> bool:
    """Return whether an id is like ``call_0`` or ``functions.pay:1``, and so may come again."""
    return _NUMBERED.fullmatch(id_) is not None


def distinct(id_: str, *marks: object) -> str:
    """Return a numbered id with a suffix that tells it from its namesakes, and any other id as it is."""
    return f"{id_}#{digest(*marks)}" if is_numbered(id_) else id_


def with_distinct_ids(conversation: Iterable[Entry], salt: str) -> Iterator[Entry]:
    """Tell each call apart by what a later process sees too: its turn's words, its place there, and its ``key``."""
    said, place, latest = "", 0, dict[str, str]()
    for entry in conversation:
        if starts_turn(entry):
            said, place = entry.text, 0
        elif entry.kind == "call":
            place += 1
            latest[entry.call_id] = distinct(entry.call_id, salt, said, place, entry.tool, entry.key)
        yield replace(entry, call_id=latest[entry.call_id]) if entry.call_id in latest else entry


def latest(id_: str, conversation: Iterable[Entry]) -> str | None:
    """Return the distinct id of the latest call to which the provider gave this one."""
    own = [each.call_id for each in conversation if each.kind == "call" and each.call_id.rpartition("#")[0] == id_]
    return own[-1] if own else None


# One run of an agent in this process: one task, one briefing and one answer.

Conversation = Callable[[], Iterable[Entry]]


class Run:
    def __init__(self, options: Options, id_: str, context: object, *, is_resumed: bool = False) -> None:
        """A run that goes on after a pause has the id that it had before. ``context`` is for the scope function."""
        self.id, self.options, self._around = id_, options, task.around()
        self.core = healer_for(options.guard, self._around)
        scope, outer = named_by(options.scope, context), self._around
        inherits = outer is not None and not outer.implicit and scope in (None, outer.task.scope)
        self.task = outer.task if outer and inherits else self.core.tasks.get(id_, scope)
        self._is_resumed, self._lacks_its_start = is_resumed, is_resumed and self.task.journal is None
        self.task.keep_journal()
        self.conversation: Conversation = tuple
        self.thread: str | None = None
        self.may_rename_thread = False
        """The host makes up a new name for a history that has lost its old one."""
        self.sees_earlier_turns = True
        """False where the provider keeps the conversation."""
        self.verdict: Verdict | None = None
        self.blocker: CallResult | None = None
        """The refusal that must end the run."""
        self._briefings: dict[frozenset[str], str] = {}

    @property
    def is_sub_agent(self) -> bool:
        return self._around is not None and any(each.call_id for each in self._around.lineage())

    @property
    def is_inside_a_call(self) -> bool:
        """Whether the code that asks was started by one of this run's tools."""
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
        frame = task.Frame(self.core, self.task, self._around)
        frame.thread = self.thread
        token = task.current.set(frame)
        task.under_way[frame] = self.task
        try:
            yield
        finally:
            del task.under_way[frame]
            task.current.reset(token)

    def conversation_name(self) -> str:
        """Return the ledger's name for the conversation. It may use the store."""
        by_calls = self.may_rename_thread or not self.thread
        return names_of(self.core.ledger, self.task, self.thread, self._past, by_calls=by_calls)[0]

    async def hear(self) -> None:
        """As a user's turn starts. An agent that a tool runs takes its orders from a model."""
        if self.options.corrections and not self.is_sub_agent:
            await off_loop(self._hear)

    async def briefing(self, tools: Collection[str]) -> str:
        """It never changes within a run, or the prompt cache would be lost."""
        names = frozenset(tools)
        if self.options.briefing and names not in self._briefings:
            self._briefings[names] = await off_loop(self._compose, names)
        return self._briefings.get(names, "")

    async def call(self, target: HostedCall) -> CallResult:
        target.thread, target.may_rename_thread, target.history = self.thread, self.may_rename_thread, self._past
        if target.call_id is not None and is_numbered(target.call_id):
            known = None if self.is_inside_a_call else latest(target.call_id, self._entries())
            target.call_id = known or distinct(target.call_id, target.reply)
        ending = await hosted_calls.ending_of(hosted_calls.opened(target, self.core, self.task, task.around()))
        if ending.ends_run and ending.escalation:
            self.blocker = ending
        return ending

    def give_up(self, *, in_words: bool) -> str:
        """The answer that ends a looping run. An agent that cannot answer in words raises ``Blocked``."""
        assert self.blocker is not None
        assert self.blocker.escalation is not None
        answer = advice.final_answer(self.blocker.escalation)
        log.warning("Ending the run. %s", answer)
        self.verdict = Verdict("done", outcome="blocked")
        if not in_words:
            raise replace(self.blocker, outcome=None).as_exception()
        return answer

    async def review(self, output: object, *, may_send_back: bool = True) -> str | None:
        """What to tell the model if its answer must go back. Otherwise the run is over."""
        return await off_loop(self._review, output, may_send_back)

    def marked(self, output: object) -> object:
        """A text that stays unverified says so."""
        failed = self.verdict is not None and not self.verdict.ok and type(output) is str
        return f"{output}\n\n{check_done.mark_of(self.verdict)}" if failed and self.verdict is not None else output

    def _review(self, output: object, may_send_back: bool) -> str | None:
        if self.options.check_done and self.verdict is None:
            verdict, feedback = check_done.review(
                self.core,
                self.task,
                output if isinstance(output, str) else check_done.of_structured(output),
                self.options.contract,
                self._transcript,
                of_part=self.is_sub_agent,
                may_send_back=may_send_back and self.blocker is None,
            )
            if feedback:
                return feedback
            self.verdict = verdict
        check_done.conclude(self.core, self.task, self.verdict, self._around)
        return None

    def _entries(self) -> Iterator[Entry]:
        """A history that starts afresh within one conversation may hold the same words and ids again."""
        starts_afresh = self.is_sub_agent or not self.sees_earlier_turns
        return with_distinct_ids(self.conversation(), self.id if starts_afresh else "")

    def _past(self) -> Past:
        return history.past_of(self._entries(), is_resumed=self._is_resumed)

    def _transcript(self) -> Transcript:
        # A sub-agent's history must not name the conversation of the task that it shares.
        thread = self.task.conversation or self.thread if self.is_sub_agent else self.conversation_name()
        transcript = history.transcript_of(self._entries(), thread)
        if self._lacks_its_start:
            # The run began in another process. Where its history has no times, no file can be called too old.
            self.task.started = transcript.started or 0.0
        return transcript

    def _hear(self) -> None:
        with fail_open("looking for a correction"):
            from acc_guard._guard import corrections

            corrections.record_correction(self.core, self.scope, self.conversation())

    def _compose(self, tools: Collection[str]) -> str:
        with fail_open("writing the briefing"):
            drivers.catch_up()
            return str(compose(self.core.repository.within(self.scope), tools=tools))
        return ""
