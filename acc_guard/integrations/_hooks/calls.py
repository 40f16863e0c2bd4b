"""Guards a call that its host runs: one event may refuse or claim it, and another reports how it ended.

The second event may never come, so the ledger of writes is also brought up to date from the host's history.
"""

import json
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from acc_guard._guard.core import Core
from acc_guard._healing import advice
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.cycle import claim, heal
from acc_guard._healing.drivers import drive, use_store
from acc_guard._healing.gate import admit, is_declared_destructive
from acc_guard._healing.observing import would_remark
from acc_guard._healing.parameters import Arguments, safe_name
from acc_guard._healing.target import CallResult, Outcome, RawFailure, Target
from acc_guard._healing.task import Hold
from acc_guard._healing.tool import Tool, effect_of_call
from acc_guard._healing.writes import claims
from acc_guard._healing.writes.conversation import conversation_digests, ids_released_by
from acc_guard._records.call import MARK, Escalation, State, WriteRecord, digest_of_scope
from acc_guard._records.codec import OWNER
from acc_guard._records.effect import Effect
from acc_guard._records.errors import StoreError
from acc_guard._store.database import make_folders
from acc_guard._store.locks import locked_by_sqlite
from acc_guard._workspace.writing import replacing
from acc_guard.integrations._hooks import LABELS_AND_LIMITS, HookPaths, lessons, precheck, tasks

CallStates = Callable[[Collection[str]], Mapping[str, State]]
"""Given the ids of calls, it returns the state of each whose end the host's history shows."""

_LOCK_SECONDS = 5.0


def _open_writes(paths: HookPaths, core: Core) -> list[WriteRecord]:
    """Return the conversation's running and unknown writes."""
    return [each for each in core.ledger.of_conversation(conversation_digests([paths.conversation])) if each.is_open]


def update_open_mark(paths: HookPaths, core: Core) -> None:
    """Let later events know, without loading the guard, whether the conversation has an open write."""
    with suppress(OSError), ExitStack() as stack:
        make_folders(paths.store, paths.open_mark.parent)
        # Without the lock, an event that has found nothing could remove the mark of a parallel call's claim.
        stack.enter_context(locked_by_sqlite(paths.open_mark.with_name("open-marks.lock"), seconds=_LOCK_SECONDS))
        if not (found := _open_writes(paths, core)):
            paths.open_mark.unlink()
            return
        # A repeat of a command with outside steps shows them too. Any other repeat is known only by its tool.
        with replacing(paths.open_mark, mode=0o600) as file:
            file.write(json.dumps(sorted({each.tool for each in found if not each.steps})).encode())


def close_claims(paths: HookPaths, core: Core, states_of: CallStates, *, is_over: bool, but: str | None = None) -> None:
    """End the claims of calls that had no second event: they were denied or interrupted, or the host was killed.

    A claim whose call has no result in the history goes on running, unless its turn ``is_over``.
    """
    running = [
        each for each in _open_writes(paths, core) if each.state == "running" and not each.owner and each.call != but
    ]
    found = states_of([each.call for each in running]) if running else {}
    for record in running:
        if is_over or record.call in found:
            _set_state(core, record, found.get(record.call, "unknown"))


def end_call(paths: HookPaths, core: Core, call_id: object, state: State) -> None:
    for record in _open_writes(paths, core):
        if record.state == "running" and record.call == call_id:
            _set_state(core, record, state)


def end_jobs(paths: HookPaths, core: Core, has_ended: Callable[[str], bool], *, succeeded: bool) -> None:
    """Note the end of commands that the host had left running. Of one that failed, a look-up can now tell."""
    for record in _open_writes(paths, core):
        if record.job and has_ended(record.job):
            _set_state(core, record, "done" if succeeded else "unknown")


def release_quoted(paths: HookPaths, core: Core, said: str) -> None:
    """Let the next repeat run of each write whose id a person has quoted. Only the owner may release another's."""
    for record in _open_writes(paths, core):
        may_release = paths.scope == OWNER or record.scope == digest_of_scope(paths.scope)
        if may_release and record.id in ids_released_by(said):
            with suppress(StoreError):
                core.ledger.update(record.id, lambda stored: setattr(stored, "released", True))


def _set_state(core: Core, record: WriteRecord, state: State, job: str = "") -> None:
    def change(stored: WriteRecord) -> None:
        stored.state, stored.job, stored.since = state, job, time.time()
        stored.was_held |= state == "unknown"

    core.ledger.finish(record, change)


# The events before and after a call.

_ASK_HELD = "Approving this call runs it although acc-guard holds it. Without approval:\n{}"
_BROKEN = MARK + " `{}` did not run, since what the settings say of it cannot be read: {}. Tell the user."
_NO_STORE = MARK + " `{}` did not run, since the store with its rules and holds cannot be used: {}. Tell the user."
_ASK = "`{}` is declared destructive in acc-guard's settings, so a person must approve this call."
# With these, Claude Code and OpenClaw plan, wait and ask the user. A skill or a sub-agent may do more as it starts.
_SESSION_TOOLS = (
    *("AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "StructuredOutput", "TodoWrite", "BashOutput"),
    *("TaskCreate", "TaskGet", "TaskList", "TaskOutput", "TaskUpdate"),
    *("ask_user", "session_status", "sessions_yield", "update_plan"),
)


@dataclass(frozen=True, kw_only=True, slots=True)
class Decision:
    refusal: str | None = None
    question: str | None = None
    """The host must ask a person first, for this reason."""
    notes: str = ""
    last_words: str | None = None
    """The run should end with these."""


class ObservedCall(Target):
    observes = for_model = True
    may_write = False
    """The call shows a sign of an effect beyond this machine's files."""
    can_ask = False
    """The host has a prompt with which a person can let a held write run."""
    result: object = None

    def __init__(self, name: str, arguments: Arguments) -> None:
        labels, limits = LABELS_AND_LIMITS.get(name, ((), ()))
        self.tool, self.host_name, self._whole, self._limits = Tool(name=safe_name(name)), name, arguments, limits
        self.arguments = {name: value for name, value in arguments.items() if name not in labels}
        self.failure: RawFailure | None = None
        self.salt = ""

    def diagnose(self, outcome: Outcome, arguments: Arguments) -> RawFailure | None:
        return self.failure

    def as_written(self, arguments: Arguments) -> Arguments:
        return {name: value for name, value in arguments.items() if name not in self._limits}

    def restored(self, form: str, data: Any) -> None:
        """Return no stored result, since a hook cannot answer in a tool's place."""

    def stored(self, value: object) -> tuple[str, object]:
        return "", None

    def as_received(self, arguments: Arguments) -> Arguments:
        return {name: value for name, value in self._whole.items() if name not in self.arguments} | dict(arguments)

    def to_remember(self, arguments: Arguments) -> Arguments:
        return tasks.storable(arguments, self.values_to_redact(self._whole), self.salt)


def before(paths: HookPaths, core: Core, target: ObservedCall, states_of: CallStates | None = None) -> Decision:
    """Decide on a call, and claim it if it writes. Without an id, nobody could tell its end from another call's."""
    if paths.unusable and not _changes_nothing(core, target):
        return Decision(refusal=_NO_STORE.format(target.tool.name, paths.unusable))
    if cause := _unreadable_setting(paths, core, target):
        return Decision(refusal=_BROKEN.format(target.tool.name, cause))
    if states_of:
        close_claims(paths, core, states_of, is_over=False, but=target.call_id)
    with _opened(paths, core, target) as call:
        call_result = drive(admit(call))
        if call_result is None:
            # A person may yet approve a held write, so its repeat does not count toward the end of the run.
            if target.can_ask and call.task.holds:
                target.can_end_run = False
            call_result = drive(claim(call, only_ask=not (target.call_id and _is_claimable(call, target))))
        if call_result and call_result.holds and target.can_ask:
            call.task.loops.refusals[call.tool.name] -= 1
    if call_result is None or call_result.escalation is None:
        question = _ASK.format(target.tool.name) if is_declared_destructive(call) else None
        return Decision(question=question, notes="\n".join(call.history.notes))
    if call_result.holds and target.can_ask:
        return Decision(question=_ASK_HELD.format(call_result.text))
    return Decision(
        refusal=call_result.text,
        last_words=advice.final_answer(call_result.escalation) if call_result.ends_run else None,
    )


def left_running(paths: HookPaths, core: Core, target: ObservedCall, job: str, *, on_purpose: bool) -> str:
    """Hold a write that the host has stopped waiting for and has not stopped. Return what to tell the model."""
    with _opened(paths, core, target, has_run=True) as call:
        if (attempt := call.attempt) is None:
            return ""
        # A script in the background is as likely a server, which is stopped and started again all the time.
        if on_purpose and all(step.is_inside_script for step in attempt.outside):
            drive(claims.succeeded(call, Outcome(None)))
            return ""
        write = drive(claims.hold(call, target.arguments, None, frozenset()))
        _set_state(core, write, "unknown", job)
    return "" if on_purpose else advice.left_running(write)


def after(paths: HookPaths, core: Core, target: ObservedCall) -> str:
    """Record how a call has ended, and return what to add to the host's own result for the model."""
    if paths.unusable:
        return ""
    with _opened(paths, core, target, has_run=True) as call:
        if call.command:
            # A success may retire a lesson, and a new process has none at hand.
            drive(use_store("reading fixes", partial(call.memory.fixes, call.tool.name)))
        drive(heal(call, (Outcome(target.result), None)))
    if not (
        call.result and (said := call.result.escalation) and (text := _remark(paths, call, target, call.result, said))
    ):
        return ""
    return "" if would_remark(call, said) else text


def _remark(
    paths: HookPaths, call: GuardedCall, target: ObservedCall, result: CallResult, escalation: Escalation
) -> str:
    # The model has the host's own error, so it needs only what the guard knows besides.
    if not (target.tool.name in call.task.loops.closed or result.holds):
        known = escalation.knowledge()
        return "" if not known or _was_forewarned(paths, target, escalation) else f"{MARK} " + "\n".join(known)
    text = escalation.text(with_error=False)
    # Nobody can declare that a shell only reads.
    return text.replace(advice.ONLY_ASSUMED, "") if "command" in target.arguments else text


@contextmanager
def _opened(paths: HookPaths, core: Core, target: ObservedCall, *, has_run: bool = False) -> Iterator[GuardedCall]:
    target.salt, target.thread, target.label = paths.session, paths.conversation, paths.conversation[:24]
    is_declared = target.tool.name in core.settings.tools
    known = _open_writes(paths, core) if target.may_write or is_declared or paths.open_mark.exists() else []
    with tasks.stored_task(paths, core) as kept:
        call = GuardedCall(target, core, kept.task, None)
        own = next((each for each in known if has_run and each.call and each.call == target.call_id), None)
        for record in known:
            if record.state == "unknown" and record is not own:
                kept.task.hold(Hold(record))
        kept.is_named = _is_claimable(call, target)
        if has_run and (own or kept.is_named or claims.is_held_in_task(call, target.arguments)):
            claims.adopt(call, own)
        yield call
    if kept.is_named or kept.task.holds or known or paths.open_mark.exists():
        update_open_mark(paths, core)


def _changes_nothing(core: Core, target: ObservedCall) -> bool:
    """Return whether a call only reads, or changes nothing but its own session."""
    found = effect_of_call(target.tool, target.arguments, core.settings)
    return found.effect is Effect.READ or (target.host_name in _SESSION_TOOLS and not found.declared)


def _unreadable_setting(paths: HookPaths, core: Core, target: ObservedCall) -> str:
    """Return the fault of the settings, if it may hide that this call needs approval or has a key."""
    settings, name = precheck.read_settings(paths), target.tool.name
    is_hidden = settings.mentions(name) and not settings.names(name)
    if not (is_hidden or (settings.is_unknown and target.may_write)):
        return ""
    return "" if effect_of_call(target.tool, target.arguments, core.settings).effect is Effect.READ else settings.fault


def _is_claimable(call: GuardedCall, target: ObservedCall) -> bool:
    has_key = bool(call.tool.declarations(call.settings).key)
    return target.may_write or has_key or (call.call_effect.declared and not call.call_effect.effect.repeatable)


def _was_forewarned(paths: HookPaths, target: ObservedCall, escalation: Escalation) -> bool:
    """Return whether all that there is to say was said before the call."""
    only_hints = escalation.hint is not None and escalation.knowledge() == [f"Hint: {escalation.hint}"]
    return only_hints and str(escalation.hint) in lessons.forewarning(paths, target.host_name or "", target.arguments)
