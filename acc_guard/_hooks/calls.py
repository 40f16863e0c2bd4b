"""A call that its host runs: one event may refuse it, and another hears how it ended."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from acc_guard._core import Core
from acc_guard._healing import advice, effects
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.cycle import heal
from acc_guard._healing.drivers import drive
from acc_guard._healing.gate import admit
from acc_guard._healing.outcome import Ending, Outcome, Trouble
from acc_guard._healing.parameters import Arguments, safe_name
from acc_guard._healing.target import Target
from acc_guard._healing.tool import Tool
from acc_guard._hooks import saved, tasks
from acc_guard._hooks.site import Site
from acc_guard._records.failure import Category

_ASK = "`{}` is declared destructive in acc-guard's settings, so a person must approve this call."
_TO_LIFT = " To run it again, ask the user: their next message lifts the hold."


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

    def as_written(self) -> Arguments:
        return {name: value for name, value in self.arguments.items() if name not in self._limits}

    def as_received(self, arguments: Arguments) -> Arguments:
        return {name: value for name, value in self._whole.items() if name not in self.arguments} | dict(arguments)

    def to_remember(self, arguments: Arguments) -> Arguments:
        return saved.storable(arguments, self.private(self._whole), self.salt)


def before(site: Site, core: Core, target: ObservedCall) -> Decision:
    questions = []

    def leave_to_the_host(_: Any) -> bool:
        """Its prompt would not show that an earlier call may have taken effect, so a held write stays held."""
        questions.append(_ASK.format(target.tool.name))
        return not call.task.loops.held(call.own_keys)

    target.tool = replace(target.tool, confirm=leave_to_the_host)
    with tasks.kept(site, core) as kept:
        call = GuardedCall(target, core, kept.task, None)
        ending = drive(admit(call))
    if ending is None or ending.escalation is None:
        return Decision(question=next(iter(questions), None), notes="\n".join(call.history.notes))
    refusal = ending.text + (_TO_LIFT if ending.holds else "")
    return Decision(refusal=refusal, last_words=advice.final_answer(ending.escalation) if ending.ends_run else None)


def after(site: Site, core: Core, target: ObservedCall) -> str:
    """What to add to the result, which the model reads as the host has it."""
    target.salt = site.session
    with tasks.kept(site, core) as kept:
        ending = drive(heal(GuardedCall(target, core, kept.task, None), (Outcome(), None)))
        is_closed = target.tool.name in kept.task.loops.closed
    if ending.escalation is None or not (is_closed or _is_news(ending, target)):
        return ""
    text = ending.escalation.text(with_error=False)
    # Nobody can declare that a shell only reads.
    return text.replace(advice.ONLY_ASSUMED, "") if "command" in target.arguments else text


def _is_news(ending: Ending, target: ObservedCall) -> bool:
    """A failing test or a missing file speaks for itself, and a remark on each would nag."""
    escalation = ending.escalation
    assert escalation is not None
    if ending.holds or escalation.hint or escalation.lesson or escalation.quotation:
        return True
    is_plain = escalation.category in (Category.UNKNOWN, Category.SYNTAX_OR_ARGS)
    return not (is_plain or effects.is_check(target.tool.name, target.arguments))
