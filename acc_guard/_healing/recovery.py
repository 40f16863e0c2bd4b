"""Carrying out the policy's steps after a failure, until one works or the policy stops."""

import random
from dataclasses import dataclass, replace

from acc_guard import _clock
from acc_guard._failures.control_flow import is_control_flow
from acc_guard._healing import advice, throttle
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.commands import Flow, Queue, Sleep
from acc_guard._healing.identity import fingerprint, is_used_up
from acc_guard._healing.known_fixes import KnownFixes, bind, storable
from acc_guard._healing.outcome import Outcome
from acc_guard._healing.policy import INVALID_ARGUMENTS, Situation, Step, Stop, fallback_key, next_step
from acc_guard._healing.tool import Stakes, stakes_of
from acc_guard._healing.trial import Trial
from acc_guard._records.effect import Effect, strictest
from acc_guard._records.failure import Category, Reach
from acc_guard._records.fix import Change, Fix


@dataclass(frozen=True, slots=True)
class Stopped:
    why: Stop
    trial: Trial
    stakes: Stakes


class Recovery:
    """One call's way through tiers 1 and 2."""

    def __init__(self, call: GuardedCall, trial: Trial, known: KnownFixes) -> None:
        self._call = call
        self._known = known
        self._trial = trial
        self._limits = call.settings.recovery
        self._started = self._failed_at = _clock.current.monotonic()
        self._retries = self._waits = 0
        self._spent_on: set[str] = set()
        self._taken: list[tuple[Step, Trial]] = []
        """The steps whose changes the arguments still carry, each with the failure that it answered."""
        self._originals = {trial.failure.signature: trial}
        self.tried: set[str] = set()
        self.withheld: str | None = None
        """A step that was left to the model, so that it passes the host's approval."""

    def run(self) -> Flow[Outcome | Stopped]:
        self._set_aside_unapprovable_fallbacks()
        while True:
            stakes = stakes_of(self._call.tool, self._trial.arguments, self._call.settings, self._trial.failure.method)
            step = self._obstacle(stakes) or next_step(self._situation(stakes), self._limits)
            result = step if isinstance(step, Stop) else (yield from self._take(step, stakes))
            if isinstance(result, Outcome):
                return result
            if result is not None:
                # The caller gets the exception that its own call raised, not that of a later retry.
                original = self._originals.get(self._trial.failure.signature, self._trial)
                return Stopped(result, replace(self._trial, outcome=original.outcome), stakes)

    def _obstacle(self, stakes: Stakes) -> Stop | None:
        trial = self._trial
        if trial.inner and trial.inner.holds:
            return Stop.UNKNOWN_OUTCOME
        if trial.wrote and (not stakes.effect.repeatable or not (stakes.declared or trial.wrote.assumed)):
            return Stop.PARTLY_DONE
        if not stakes.effect.repeatable and trial.failure.reach is Reach.UNKNOWN:
            return Stop.UNKNOWN_OUTCOME
        if self._call.target.observes or (trial.failure.cause != INVALID_ARGUMENTS and is_used_up(trial.arguments)):
            return Stop.CANNOT_RERUN
        return None

    def _situation(self, stakes: Stakes) -> Situation:
        call, trial, now = self._call, self._trial, _clock.current.monotonic()
        spent = call.task.budget.spent((call.tool.name, trial.failure.signature))
        return Situation(
            tool=call.tool,
            effect=stakes.effect,
            failure=trial.failure,
            arguments=trial.arguments,
            fixes=self._known.to_apply(trial.failure, trial.arguments, trial.output),
            tried=self.tried,
            waits=self._waits,
            budget=min(self._limits.max_retries - spent, self._limits.max_call_retries - self._retries),
            seconds_left=self._seconds_left(),
            since_failure=now - self._failed_at,
            may_retry=trial.inner is None,
            throttled=throttle.is_on(self._throttle_key(), now, self._limits),
            jitter=random.random(),
        )

    def _take(self, step: Step, stakes: Stakes) -> Flow[Outcome | Stop | None]:
        """None means: decide again."""
        budget, key = self._call.task.budget, (self._call.tool.name, self._trial.failure.signature)
        if (busy := budget.take(key, self._limits.max_retries - step.reserve)) is not None:
            if self._inside_itself():
                return Stop.BUDGET
            return None if (yield Queue(busy, max(self._seconds_left(), 0))) else Stop.DEADLINE
        worked = None
        try:
            ready = yield from self._prepare(step, stakes)
            if not isinstance(ready, Step):
                return ready
            if ready.wait:
                yield Sleep(ready.wait)
            outcome, scope = yield from self._call.run(ready, ready.arguments)
            trial = self._call.judge(outcome, scope, ready.arguments)
            # A repair that got the call past validation has worked, whatever the tool says next.
            worked = trial is None or (ready.lossless and self._was_invalid() and not _is_invalid(trial))
        finally:
            budget.release(key, worked=worked)
        if ready.action == "retry":
            throttle.note_retry(self._throttle_key(), _clock.current.monotonic(), self._limits, worked=worked)
        self._spent_on.add(key[1])
        return self._won(ready, outcome) if trial is None else self._lost(ready, trial, stakes, passed=worked)

    def _prepare(self, step: Step, stakes: Stakes) -> Flow[Step | Stop | None]:
        """The step with its final arguments, once any approval has been given."""
        call = self._call
        if step.action == "narrow" and (step := self._narrowed(step)).action != "narrow":
            return None
        if step.action == "fix":
            shown = (Fix(changes=storable(fix.changes, step.arguments)) for fix in step.fixes)
            step = replace(step, detail=" and ".join(map(str, shown)))
        name = step.fallback.name if step.fallback else call.tool.name
        gated = call.target.bypasses_approval(step)
        # A decorator further in asks for a declared destructive call itself.
        asked_later = call.target.expects_heir and stakes.declared
        if not gated and (self._effect_of(step, stakes) is not Effect.DESTRUCTIVE or asked_later):
            return step
        if (yield from call.approves(name, step.arguments)):
            return step
        if gated:
            self.withheld = advice.withheld(step.detail)
        if stakes.effect is Effect.DESTRUCTIVE:
            return Stop.NOT_APPROVED
        self.tried.add(step.key)
        return None

    def _narrowed(self, step: Step) -> Step:
        call, smaller = self._call, None
        assert call.tool.narrow is not None
        try:
            answer = call.tool.narrow(dict(step.arguments))
            smaller = None if answer is None else dict(answer)
        except Exception as error:
            if is_control_flow(error):
                raise
            call.warn_of("narrow", error)
        if smaller is None or fingerprint(smaller) == fingerprint(step.arguments):
            self.tried.add(step.key)
            return replace(step, action="")
        return replace(step, arguments=smaller)

    def _effect_of(self, step: Step, stakes: Stakes) -> Effect:
        own = stakes_of(self._call.tool, step.arguments, self._call.settings).effect
        return strictest(stakes.effect, own, (step.fallback and step.fallback.effect) or own)

    def _won(self, step: Step, outcome: Outcome) -> Outcome:
        call = self._call
        for signature in self._spent_on:
            call.task.budget.restore((call.tool.name, signature))
        self._taken.append((step, self._trial))
        for taken, answered in self._taken:
            self._credit(taken, answered)
        if narrowings := [answered for taken, answered in self._taken if taken.action == "narrow"]:
            call.history.notes.append(advice.narrowed(narrowings[0].arguments, step.arguments))
        return outcome

    def _credit(self, step: Step, answered: Trial) -> None:
        call, fixes = self._call, step.fixes
        if step.action in ("fallback", "narrow") and not fixes and call.settings.learning.enabled:
            change = Change(step.action, step.fallback.name if step.fallback else "")
            fixes = (bind(call.tool, answered.failure, [change], {}),)
        for fix in fixes:
            if all(fix.id != tallied.id or event != "win" for tallied, event in call.history.tallies):
                call.history.tallies.append((self._stored(fix, step), "win"))
        if step.action == "fix" and not step.lossless:
            call.history.notes.append(advice.changed(step.detail))

    def _lost(self, step: Step, trial: Trial, stakes: Stakes, *, passed: bool) -> Stop | None:
        before, failure = self._trial, trial.failure
        self._retries += 1
        self._waits += step.action == "retry"
        self._failed_at = _clock.current.monotonic()
        same = failure.signature == before.failure.signature
        # Smaller arguments can get smaller again, but no size mends a key or a login.
        again = step.action == "narrow" and failure.category not in (Category.AUTH_OR_CONFIG, Category.UI_LOGIN_WALL)
        if step.action != "retry" and not again:
            self.tried.update((step.key, *(fix.id for fix in step.fixes)))
        if passed:
            self._credit(step, before)
        elif step.fallback or (step.action != "narrow" and (same or not failure.transient)):
            self._call.history.tallies += [(self._stored(fix, step), "loss") for fix in step.fixes]
        elif step.action != "retry":
            self._taken.append((step, before))
        if not self._effect_of(step, stakes).repeatable and (failure.reach is Reach.UNKNOWN or trial.wrote):
            self._trial = replace(trial, outcome=before.outcome) if step.fallback else trial
            return Stop.UNKNOWN_OUTCOME if failure.reach is Reach.UNKNOWN else Stop.PARTLY_DONE
        # After a fallback, or a change that made no difference, the next step starts from the earlier failure.
        if not step.fallback and not (same and step.action in ("fix", "repair")):
            self._trial = trial
            self._originals.setdefault(failure.signature, trial)
        return None

    def unsettled(self) -> list[Fix]:
        """Learned narrowings that were tried and did not save the call."""
        return list({fix.id: fix for step, _ in self._taken if step.action == "narrow" for fix in step.fixes}.values())

    def _stored(self, fix: Fix, step: Step) -> Fix:
        parameters = self._call.tool.parameters
        return replace(
            fix,
            changes=storable(fix.changes, step.arguments) if fix.declared else fix.changes,
            parameters=parameters.shape if parameters else None,
        )

    def _set_aside_unapprovable_fallbacks(self) -> None:
        """So that tier 1 keeps no retry back for a fallback that cannot run."""
        call = self._call
        for fallback in () if call.tool.confirm else call.tool.fallbacks:
            step = Step("fallback", f"use the fallback `{fallback.name}`", self._trial.arguments, fallback=fallback)
            if call.target.bypasses_approval(step):
                self.withheld = advice.withheld(step.detail)
            elif fallback.effect is Effect.DESTRUCTIVE:
                self.withheld = f"The fallback `{fallback.name}` is destructive, so it needs `confirm`."
            else:
                continue
            self.tried.add(fallback_key(fallback))

    def _was_invalid(self) -> bool:
        return _is_invalid(self._trial)

    def _inside_itself(self) -> bool:
        """A recursive call must not wait for the retry that it is part of."""
        parent = self._call.parent
        around = parent.lineage() if parent else ()
        return any(scope.retrying and not scope.opened and scope.tool == self._call.tool.name for scope in around)

    def _seconds_left(self) -> float:
        return self._limits.deadline_seconds - (_clock.current.monotonic() - self._started)

    def _throttle_key(self) -> throttle.Key:
        return self._call.healer.store, self._call.tool.name, self._trial.failure.signature


def _is_invalid(trial: Trial) -> bool:
    return trial.failure.cause == INVALID_ARGUMENTS
