"""Guards a call that its host runs: one event may refuse or claim it, and another reports how it ended."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from acc_guard._guard.core import Core
from acc_guard._healing import advice
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.cycle import claim, heal
from acc_guard._healing.drivers import drive, use_store
from acc_guard._healing.gate import admit, is_declared_destructive
from acc_guard._healing.observing import would_remark
from acc_guard._healing.parameters import Arguments, safe_name
from acc_guard._healing.target import Outcome, RawFailure, Target
from acc_guard._healing.task import Hold
from acc_guard._healing.tool import Tool, effect_of_call
from acc_guard._healing.writes import claims, endings
from acc_guard._records.call import MARK, Escalation
from acc_guard._records.effect import Effect
from acc_guard.integrations._hooks import LABELS_AND_LIMITS, Call, Decision, HookPaths, lessons, precheck, tasks, writes
from acc_guard.integrations._hooks.opening import core_at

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


class ObservedCall(Target):
    observes = for_model = True
    may_write = False
    """The call shows a sign of an effect beyond this machine's files."""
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


def _target_of(paths: HookPaths, told: Call) -> ObservedCall:
    target = ObservedCall(told.tool, told.arguments)
    target.call_id = told.id if isinstance(told.id, str) else None
    target.folder = Path(told.folder) if isinstance(told.folder, str) else None
    target.may_write, target.can_end_run = precheck.may_write(paths, told), told.can_interrupt
    return target


def before(paths: HookPaths, told: Call, states_of: writes.CallStates | None) -> Decision:
    """Decide on a call, and claim it if it writes. Without an id, nobody could tell its end from another call's."""
    core, target = core_at(paths), _target_of(paths, told)
    if paths.unusable and not _changes_nothing(core, target):
        return Decision(refusal=_NO_STORE.format(target.tool.name, paths.unusable))
    if cause := _unreadable_setting(paths, core, target):
        return Decision(refusal=_BROKEN.format(target.tool.name, cause))
    if states_of:
        writes.close_claims(paths, core, states_of, is_over=False, but=target.call_id)
    with _opened(paths, core, target) as call:
        call_result = drive(admit(call))
        if call_result is None:
            # A person may yet approve a held write, so its repeat does not count toward the end of the run.
            if told.can_interrupt and call.task.holds:
                target.can_end_run = False
            call_result = drive(claim(call, only_ask=not (target.call_id and _is_claimable(call, target))))
        if call_result and call_result.holds and told.can_interrupt:
            call.task.loops.refusals[call.tool.name] -= 1
    if call_result is None or call_result.escalation is None:
        question = _ASK.format(target.tool.name) if is_declared_destructive(call) else None
        return Decision(question=question, notes="\n".join(call.history.notes))
    if call_result.holds and told.can_interrupt:
        return Decision(question=_ASK_HELD.format(call_result.text))
    return Decision(
        refusal=call_result.text,
        last_words=advice.final_answer(call_result.escalation) if call_result.ends_run else None,
    )


def left_running(paths: HookPaths, told: Call, job: str, *, on_purpose: bool) -> str:
    """Hold a write that the host has stopped waiting for and has not stopped. Return what to tell the model."""
    core, target = core_at(paths), _target_of(paths, told)
    with _opened(paths, core, target, has_run=True) as call:
        if (attempt := call.attempt) is None:
            return ""
        # A script in the background is as likely a server, which is stopped and started again all the time.
        if on_purpose and all(step.is_inside_script for step in attempt.outside):
            drive(endings.succeeded(call, Outcome(None)))
            return ""
        write = drive(endings.hold(call, target.arguments, None, frozenset()))
        writes.set_state(core, write, "unknown", job)
    return "" if on_purpose else advice.left_running(write)


def after(paths: HookPaths, told: Call, result: object, failure: RawFailure | None) -> str:
    """Record how a call has ended, and return what to add to the host's own result for the model."""
    if paths.unusable:
        return ""
    target = _target_of(paths, told)
    target.failure = failure
    with _opened(paths, core_at(paths), target, has_run=True) as call:
        if call.command:
            # A success may retire a lesson, and a new process has none at hand.
            drive(use_store("reading fixes", partial(call.memory.fixes, call.tool.name)))
        drive(heal(call, (Outcome(result), None)))
    if call.result is None or (said := call.result.escalation) is None:
        return ""
    text = _remark(paths, call, target, said, is_held=bool(call.result.holds))
    return "" if text and would_remark(call, said) else text


def _remark(paths: HookPaths, call: GuardedCall, target: ObservedCall, escalation: Escalation, *, is_held: bool) -> str:
    # The model has the host's own error, so it needs only what the guard knows besides.
    if not (target.tool.name in call.task.loops.closed or is_held):
        known = escalation.knowledge()
        return "" if not known or _was_forewarned(paths, target, escalation) else f"{MARK} " + "\n".join(known)
    text = escalation.text(with_error=False)
    # Nobody can declare that a shell only reads.
    return text.replace(advice.ONLY_ASSUMED, "") if "command" in target.arguments else text


@contextmanager
def _opened(paths: HookPaths, core: Core, target: ObservedCall, *, has_run: bool = False) -> Iterator[GuardedCall]:
    target.salt, target.thread, target.label = paths.session, paths.conversation, paths.conversation[:24]
    is_declared = target.tool.name in core.settings.tools
    known = writes.open_in(paths, core) if target.may_write or is_declared or paths.open_mark.exists() else []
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
        writes.update_mark(paths, core)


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
