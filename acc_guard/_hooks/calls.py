"""A call that its host runs: one event may refuse it, and another hears how it ended."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from acc_guard._core import Core
from acc_guard._healing import advice, effects
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.cycle import claim, heal
from acc_guard._healing.drivers import drive
from acc_guard._healing.gate import admit, is_declared_destructive
from acc_guard._healing.outcome import Ending, Outcome, Trouble
from acc_guard._healing.parameters import Arguments, safe_name
from acc_guard._healing.target import Target
from acc_guard._healing.task import Hold
from acc_guard._healing.tool import Tool, stakes_of
from acc_guard._healing.writes import claims
from acc_guard._hooks import declared, saved, tasks, writes
from acc_guard._hooks.site import Site
from acc_guard._records.effect import Effect
from acc_guard._records.escalation import MARK
from acc_guard._records.failure import Category

_ASK_HELD = "Approving this call runs it although acc-guard holds it. Without approval:\n{}"
_BROKEN = MARK + " `{}` did not run, since what the settings say of it cannot be read: {}. Tell the user."
_NO_STORE = MARK + " `{}` did not run, since the store with its rules and holds cannot be used: {}. Tell the user."
_ASK = "`{}` is declared destructive in acc-guard's settings, so a person must approve this call."


@dataclass(frozen=True, kw_only=True, slots=True)
class Decision:
    refusal: str | None = None
    question: str | None = None
    """Why the host must ask a person first."""
    notes: str = ""
    last_words: str | None = None
    """The run should end with these."""


class ObservedCall(Target):
    observes = for_model = True
    may_write = False
    """It shows a sign of an effect beyond this machine's files."""
    can_ask = False
    """The host has a prompt with which a person can let a held write run."""
    result: object = None

    def __init__(
        self, name: str, arguments: Arguments, *, labels: Collection[str] = (), limits: Collection[str] = ()
    ) -> None:
        """``labels`` only describe the call. Other ``limits`` make a new try, but not another write."""
        self.tool, self.host_name, self._whole, self._limits = Tool(name=safe_name(name)), name, arguments, limits
        self.arguments = {name: value for name, value in arguments.items() if name not in labels}
        self.trouble: Trouble | None = None
        self.salt = ""

    def diagnose(self, outcome: Outcome, arguments: Arguments) -> Trouble | None:
        return self.trouble

    def as_written(self, arguments: Arguments) -> Arguments:
        return {name: value for name, value in arguments.items() if name not in self._limits}

    def restored(self, form: str, data: Any) -> None:
        """A hook cannot answer in a tool's place."""

    def stored(self, value: object) -> tuple[str, object]:
        return "", None

    def as_received(self, arguments: Arguments) -> Arguments:
        return {name: value for name, value in self._whole.items() if name not in self.arguments} | dict(arguments)

    def to_remember(self, arguments: Arguments) -> Arguments:
        return saved.storable(arguments, self.private(self._whole), self.salt)


def before(site: Site, core: Core, target: ObservedCall, endings: writes.Endings | None = None) -> Decision:
    """Decide on a call, and claim it if it writes. Without an id, nobody could tell its end from another call's."""
    if site.unusable and stakes_of(target.tool, target.arguments, core.settings).effect is not Effect.READ:
        return Decision(refusal=_NO_STORE.format(target.tool.name, site.unusable))
    if cause := _unreadable_setting(site, core, target):
        return Decision(refusal=_BROKEN.format(target.tool.name, cause))
    if endings:
        writes.close_claims(site, core, endings, is_over=False, but=target.call_id)
    with _opened(site, core, target) as call:
        ending = drive(admit(call))
        if ending is None:
            # A person may yet approve a held write, so its repeat does not count toward the end of the run.
            if target.can_ask and call.task.holds:
                target.can_end_run = False
            ending = drive(claim(call, only_ask=not (target.call_id and _is_claimable(call, target))))
        if ending and ending.holds and target.can_ask:
            call.task.loops.refusals[call.tool.name] -= 1
    if ending is None or ending.escalation is None:
        question = _ASK.format(target.tool.name) if is_declared_destructive(call) else None
        return Decision(question=question, notes="\n".join(call.history.notes))
    if ending.holds and target.can_ask:
        return Decision(question=_ASK_HELD.format(ending.text))
    return Decision(refusal=ending.text, last_words=advice.final_answer(ending.escalation) if ending.ends_run else None)


def left_running(site: Site, core: Core, target: ObservedCall, job: str, *, on_purpose: bool) -> str:
    """Hold a write that the host has stopped waiting for and has not stopped. Return what to tell the model."""
    with _opened(site, core, target, has_run=True) as call:
        if (attempt := call.attempt) is None:
            return ""
        # A script in the background is as likely a server, which is stopped and started again all the time.
        if on_purpose and all(step.is_inside_script for step in attempt.outside):
            drive(claims.succeeded(call, Outcome(None)))
            return ""
        write = drive(claims.hold(call, target.arguments, None, frozenset()))
        writes.set_state(core, write, "unknown", job)
    return "" if on_purpose else advice.left_running(write)


def after(site: Site, core: Core, target: ObservedCall) -> str:
    """What to add to the result, which the model reads as the host has it."""
    if site.unusable:
        return ""
    with _opened(site, core, target, has_run=True) as call:
        ending = drive(heal(call, (Outcome(target.result), None)))
        is_closed = target.tool.name in call.task.loops.closed
    if ending.escalation is None or not (is_closed or _is_news(ending, target)):
        return ""
    text = ending.escalation.text(with_error=False)
    # Nobody can declare that a shell only reads.
    return text.replace(advice.ONLY_ASSUMED, "") if "command" in target.arguments else text


@contextmanager
def _opened(site: Site, core: Core, target: ObservedCall, *, has_run: bool = False) -> Iterator[GuardedCall]:
    target.salt, target.thread, target.label = site.session, site.conversation, site.conversation[:24]
    is_declared = target.tool.name in core.settings.tools
    known = writes.open_in(site, core) if target.may_write or is_declared or site.open_mark.exists() else []
    with tasks.kept(site, core) as kept:
        call = GuardedCall(target, core, kept.task, None)
        own = next((each for each in known if has_run and each.call and each.call == target.call_id), None)
        for record in known:
            if record.state == "unknown" and record is not own:
                kept.task.hold(Hold(record))
        kept.is_named = _is_claimable(call, target)
        if has_run and (own or kept.is_named or claims.is_held_in_task(call, target.arguments)):
            claims.adopt(call, own)
        yield call
    if kept.is_named or kept.task.holds or known or site.open_mark.exists():
        writes.leave_mark(site, core)


def _unreadable_setting(site: Site, core: Core, target: ObservedCall) -> str:
    """Return the fault of the settings, if it may hide that this call needs approval or has a key."""
    settings, name = declared.read(site), target.tool.name
    is_hidden = settings.mentions(name) and not settings.names(name)
    if not (is_hidden or (settings.is_unknown and target.may_write)):
        return ""
    return "" if stakes_of(target.tool, target.arguments, core.settings).effect is Effect.READ else settings.fault


def _is_claimable(call: GuardedCall, target: ObservedCall) -> bool:
    has_key = bool(call.tool.declarations(call.settings).key)
    return target.may_write or has_key or (call.stakes.declared and not call.stakes.effect.repeatable)


def _is_news(ending: Ending, target: ObservedCall) -> bool:
    """A failing test or a missing file speaks for itself, and a remark on each would nag."""
    escalation = ending.escalation
    assert escalation is not None
    if ending.holds or escalation.hint or escalation.lesson or escalation.quotation:
        return True
    is_plain = escalation.category in (Category.UNKNOWN, Category.SYNTAX_OR_ARGS)
    return not (is_plain or effects.is_check(target.tool.name, target.arguments))
