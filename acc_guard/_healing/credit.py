"""Which of a call's steps get a win or a loss, and which the model must hear of."""

from dataclasses import replace

from acc_guard._healing import advice
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.known_fixes import bind, storable
from acc_guard._healing.policy import Step
from acc_guard._healing.trial import Trial
from acc_guard._records.failure import Failure
from acc_guard._records.fix import Change, Fix


class Credit:
    """Each method takes a step with the failure that it answered."""

    def __init__(self, call: GuardedCall) -> None:
        self._call = call
        self._undecided: list[tuple[Step, Trial]] = []
        """Steps that led on to another failure. They win if the call does."""

    def succeeded(self, step: Step, answered: Trial) -> None:
        taken = [*self._undecided, (step, answered)]
        for each in taken:
            self.won(*each)
        if narrowed_from := next((trial for each, trial in taken if each.action == "narrow"), None):
            self._call.history.notes.append(advice.narrowed(narrowed_from.arguments, step.arguments))

    def won(self, step: Step, answered: Trial) -> None:
        call, fixes = self._call, step.fixes
        if step.action in ("fallback", "narrow") and not fixes and call.settings.learning.enabled:
            change = Change(step.action, step.fallback.name if step.fallback else "")
            fixes = (bind(call.tool, answered.failure, [change], {}),)
        for fix in fixes:
            if all(fix.id != tallied.id or event != "win" for tallied, event in call.history.tallies):
                call.history.tallies.append((self._stored(fix, step), "win"))
        if step.action == "fix" and not step.lossless:
            call.history.notes.append(advice.changed(step.detail))

    def failed(self, step: Step, answered: Trial, failure: Failure) -> None:
        its_own_fault = failure.signature == answered.failure.signature or not failure.transient
        if step.fallback or (step.action != "narrow" and its_own_fault):
            self._call.history.tallies += [(self._stored(fix, step), "loss") for fix in step.fixes]
        elif step.action != "retry":
            self._undecided.append((step, answered))

    def gave_up(self) -> None:
        narrowings = {fix.id: fix for step, _ in self._undecided if step.action == "narrow" for fix in step.fixes}
        self._call.history.tallies += [(fix, "loss") for fix in narrowings.values()]

    def _stored(self, fix: Fix, step: Step) -> Fix:
        parameters = self._call.tool.parameters
        return replace(
            fix,
            changes=storable(fix.changes, step.arguments) if fix.declared else fix.changes,
            parameters=parameters.shape if parameters else None,
        )
