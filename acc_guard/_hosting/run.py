"""One run of an agent in this process: one task, one briefing and one answer."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from acc_guard._checking.done import Transcript
from acc_guard._faults import fail_open, log
from acc_guard._guard import healer_for
from acc_guard._healing import advice, background, frames
from acc_guard._healing.drivers import off_loop
from acc_guard._healing.outcome import Ending
from acc_guard._healing.writes.conversation import Past, names_of
from acc_guard._hosting import answers, call_ids, calls, history
from acc_guard._hosting.options import Options
from acc_guard._hosting.target import HostedCall
from acc_guard._patterns.briefing import compose
from acc_guard._records.verdict import Verdict
from acc_guard._scoping import named_by
from acc_guard._transcripts.entries import Entry

Conversation = Callable[[], Iterable[Entry]]


class Run:
    def __init__(self, options: Options, id_: str, context: object, *, is_resumed: bool = False) -> None:
        """A run that goes on after a pause has the id that it had before. ``context`` is for the scope function."""
        self.id, self.options, self._around = id_, options, frames.around()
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
        self.blocker: Ending | None = None
        """The refusal that must end the run."""
        self._briefings: dict[frozenset[str], str] = {}

    @property
    def is_sub_agent(self) -> bool:
        return self._around is not None and any(each.call_id for each in self._around.lineage())

    @property
    def is_inside_a_call(self) -> bool:
        """Whether the code that asks was started by one of this run's tools."""
        frame = frames.around()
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
        frame = frames.Frame(self.core, self.task, self._around)
        frame.thread = self.thread
        token = frames.current.set(frame)
        frames.under_way[frame] = self.task
        try:
            yield
        finally:
            del frames.under_way[frame]
            frames.current.reset(token)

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

    async def call(self, target: HostedCall) -> Ending:
        target.thread, target.may_rename_thread, target.history = self.thread, self.may_rename_thread, self._past
        if target.call_id is not None and call_ids.is_numbered(target.call_id):
            known = None if self.is_inside_a_call else call_ids.latest(target.call_id, self._entries())
            target.call_id = known or call_ids.distinct(target.call_id, target.reply)
        ending = await calls.ending_of(calls.opened(target, self.core, self.task, frames.around()))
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
        return f"{output}\n\n{answers.mark_of(self.verdict)}" if failed and self.verdict is not None else output

    def _review(self, output: object, may_send_back: bool) -> str | None:
        if self.options.check_done and self.verdict is None:
            verdict, feedback = answers.review(
                self.core,
                self.task,
                output if isinstance(output, str) else answers.of_structured(output),
                self.options.contract,
                self._transcript,
                of_part=self.is_sub_agent,
                may_send_back=may_send_back and self.blocker is None,
            )
            if feedback:
                return feedback
            self.verdict = verdict
        answers.conclude(self.core, self.task, self.verdict, self._around)
        return None

    def _entries(self) -> Iterator[Entry]:
        """A history that starts afresh within one conversation may hold the same words and ids again."""
        starts_afresh = self.is_sub_agent or not self.sees_earlier_turns
        return call_ids.with_distinct_ids(self.conversation(), self.id if starts_afresh else "")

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
            from acc_guard._hosting import hearing

            hearing.hear(self.core, self.scope, self.conversation())

    def _compose(self, tools: Collection[str]) -> str:
        with fail_open("writing the briefing"):
            background.catch_up()
            return str(compose(self.core.repository.within(self.scope), tools=tools))
        return ""
