"""Carries out the policy's steps after a failure, until one works or the policy stops."""

import random
from dataclasses import dataclass, replace

from acc_guard import _clock
from acc_guard._failures.control_flow import is_control_flow
from acc_guard._healing import advice, policy
from acc_guard._healing.call import GuardedCall
from acc_guard._healing.drivers import Flow, Queue, Sleep
from acc_guard._healing.fixes import KnownFixes, bind, storable
from acc_guard._healing.gate import Objection, objection_to, remaining_objection
from acc_guard._healing.judging import FailedAttempt, judge_run
from acc_guard._healing.observing import would
from acc_guard._healing.parameters import Arguments
from acc_guard._healing.policy import CHECK_FAILED, INVALID_ARGUMENTS, Situation, Step, Stop, fallback_step, next_step
from acc_guard._healing.target import CallResult, Outcome
from acc_guard._healing.tool import CallEffect, effect_of_call, fingerprint, is_used_up
from acc_guard._healing.writes import claims
from acc_guard._records.call import NOT_FOUND
from acc_guard._records.effect import Effect, strictest
from acc_guard._records.failure import ACCESS_CATEGORIES, Failure, Reach
from acc_guard._records.fix import Change, Fix

_CHANGES = ("repair", "fix", "narrow")


@dataclass(frozen=True, slots=True)
class Stopped:
    """Says why recovery has ended without a success."""

    why: Stop
    failed: FailedAttempt
    call_effect: CallEffect


class RecoveryLoop:
    """Takes one failed call through the policy's steps."""

    def __init__(self, call: GuardedCall, failed: FailedAttempt, known: KnownFixes) -> None:
        self._call = call
        self._known = known
        self._failed = failed
        self._limits = call.settings.recovery
        self._started = self._failed_at = _clock.current.monotonic()
        self._retries = self._waits = 0
        self._spent_on: set[str] = set()
        self._credit = _Credit(call)
        self._originals = {failed.failure.signature: failed}
        self._absent: FailedAttempt | None = None
        """The failed run of which ``verify`` has said that it had no effect."""
        self._verified: FailedAttempt | None = None
        self.tried: set[str] = set()
        self.withheld: str | None = None
        """A step that was left to the model, so that it passes the host's approval."""

    def run(self) -> Flow[Outcome | CallResult | Stopped]:
        """Return the outcome of a step that worked, the ledger's answer to a changed call, or why nothing worked."""
        self._set_aside_unapprovable_fallbacks()
        while True:
            call_effect = effect_of_call(
                self._call.tool, self._failed.arguments, self._call.settings, self._failed.failure.method
            )
            if found := (yield from self._verify(call_effect)):
                return found
            step = self._obstacle(call_effect) or next_step(self._situation(call_effect), self._limits)
            result = step if isinstance(step, Stop) else (yield from self._take(step, call_effect))
            if isinstance(result, Outcome | CallResult):
                return result
            if result is not None:
                self._credit.gave_up()
                # The caller gets the exception that its own call raised, not that of a later retry.
                original = self._originals.get(self._failed.failure.signature, self._failed)
                return Stopped(result, replace(self._failed, outcome=original.outcome), call_effect)

    def _verify(self, call_effect: CallEffect) -> Flow[Outcome | None]:
        """Ask the author's ``verify`` about a run whose outcome is unknown. Return the result, if it took effect."""
        call, failed = self._call, self._failed
        if not call.tool.verify or call.target.expects_inner_call or call.target.observes or self._verified is failed:
            return None
        if self._obstacle(call_effect) not in advice.HOLDS:
            return None
        self._verified = failed
        if would(call, "retry", f"ask `verify` whether `{call.tool.name}` took effect", failed.failure):
            return None
        # A request that has just timed out may need a moment to show.
        yield Sleep(self._limits.backoff_seconds)
        found = yield from claims.verify(call, failed.arguments)
        if found is NOT_FOUND and not failed.wrote:
            failure = replace(failed.failure, reach=Reach.REJECTED, transient=True)
            self._failed = self._absent = self._verified = replace(failed, failure=failure, inner=None)
            call.may_have_written = False
        if found is None or found is NOT_FOUND:
            return None
        call.history.step = Step("verify", "ask `verify`, which found the write", failed.arguments)
        call.note_attempt(None, None)
        return Outcome(call.target.as_result(found))

    def _obstacle(self, call_effect: CallEffect) -> Stop | None:
        """Return why no step at all may follow the failed run, or None if the policy may pick one."""
        failed = self._failed
        if failed.inner and failed.inner.holds:
            return Stop.UNKNOWN_OUTCOME
        if failed.failure.cause == CHECK_FAILED and not failed.wrote:
            return Stop.NO_REMEDY
        if failed.wrote and (not call_effect.effect.repeatable or not (call_effect.declared or failed.wrote.assumed)):
            return Stop.PARTLY_DONE
        if not call_effect.effect.repeatable and failed.failure.reach is Reach.UNKNOWN:
            return Stop.UNKNOWN_OUTCOME
        if self._call.target.observes or self._call.changed_its_arguments():
            return Stop.CANNOT_RERUN
        if not _is_invalid(failed) and is_used_up(failed.arguments):
            return Stop.CANNOT_RERUN
        return None

    def _situation(self, call_effect: CallEffect) -> Situation:
        call, failed, now = self._call, self._failed, _clock.current.monotonic()
        spent = call.task.budget.spent((call.tool.name, failed.failure.signature))
        did_nothing = failed.outcome is None or failed is self._absent or failed.is_turned_away
        return Situation(
            tool=call.tool,
            may_rerun=did_nothing
            or call_effect.allow_another_run(failed.failure, is_decorated=call.target.is_decorated),
            may_resend=call_effect.effect.repeatable or failed.failure.reach is Reach.REJECTED,
            failure=failed.failure,
            arguments=failed.arguments,
            fixes=self._known.to_apply(failed.failure, failed.arguments, failed.output),
            tried=self.tried,
            waits=self._waits,
            budget=min(self._limits.max_retries - spent, self._limits.max_call_retries - self._retries),
            seconds_left=self._seconds_left(),
            since_failure=now - self._failed_at,
            may_retry=failed.inner is None,
            throttled=policy.is_throttled(self._throttle_key(), now, self._limits),
            jitter=random.random(),
        )

    def _take(self, step: Step, call_effect: CallEffect) -> Flow[Outcome | CallResult | Stop | None]:
        """Take one step within the budget, and return how that ends recovery, or None to pick another step."""
        what = f"{step.detail}, when `{self._call.tool.name}` failed with {self._failed.failure.cause}"
        if would(self._call, "repair" if step.action in _CHANGES else "retry", what, self._failed.failure):
            return Stop.CANNOT_RERUN
        budget, key = self._call.task.budget, (self._call.tool.name, self._failed.failure.signature)
        if (busy := budget.take(key, self._limits.max_retries - step.reserve)) is not None:
            if self._inside_itself():
                return Stop.BUDGET
            return None if (yield Queue(busy, max(self._seconds_left(), 0))) else Stop.DEADLINE
        worked = None
        try:
            ready = yield from self._prepare(step, call_effect)
            if not isinstance(ready, Step):
                return ready
            if ready.wait:
                yield Sleep(ready.wait)
            # A call that was invalid becomes another write once it is repaired.
            is_new = self._failed.outcome is None or self._failed.is_turned_away or self._call.attempt is None
            if is_new and (stopped := (yield from claims.claim_write(self._call, ready.arguments))):
                return stopped
            outcome, frame = yield from self._call.run(ready, ready.arguments)
            failed = judge_run(self._call, outcome, frame, ready.arguments)
            # A repair that got the call past validation has worked, whatever the tool says next.
            worked = failed is None or (ready.lossless and _is_invalid(self._failed) and not _is_invalid(failed))
        finally:
            budget.release(key, worked=worked)
        if ready.action == "retry":
            policy.note_retry(self._throttle_key(), _clock.current.monotonic(), self._limits, worked=worked)
        self._spent_on.add(key[1])
        if failed is None:
            for signature in self._spent_on:
                budget.restore((key[0], signature))
            self._credit.succeeded(ready, self._failed)
            return outcome
        if worked:
            self._credit.won(ready, self._failed)
        else:
            self._credit.failed(ready, self._failed, failed.failure)
        return self._move_on(ready, failed, call_effect)

    def _prepare(self, step: Step, call_effect: CallEffect) -> Flow[Step | Stop | None]:
        """Return the step with its final arguments if it passes the gate, else a reason to stop, or None to go on."""
        if step.action == "narrow":
            if (smaller := self._narrowed(step.arguments)) is None:
                self.tried.add(step.key)
                return None
            step = replace(step, arguments=smaller)
        if step.action == "fix":
            shown = (Fix(changes=storable(fix.changes, step.arguments)) for fix in step.fixes)
            step = replace(step, detail=" and ".join(map(str, shown)))
        objection = yield from remaining_objection(self._call, step, self._effect_of(step, call_effect))
        if objection is None:
            return step
        if objection is Objection.RULE and step.action == "retry":
            return Stop.CANNOT_RERUN
        self._set_aside(step, objection)
        if call_effect.effect is not Effect.DESTRUCTIVE:
            return None
        # Where nothing has run and nobody was asked, the caller only has to correct its arguments.
        return Stop.NO_REMEDY if _is_invalid(self._failed) and not self._call.tool.confirm else Stop.NOT_APPROVED

    def _narrowed(self, arguments: Arguments) -> Arguments | None:
        call = self._call
        assert call.tool.narrow is not None
        try:
            answer = call.tool.narrow(dict(arguments))
            smaller = None if answer is None else dict(answer)
        except Exception as error:
            if is_control_flow(error):
                raise
            call.warn_of("narrow", error)
            return None
        return None if smaller is None or fingerprint(smaller) == fingerprint(arguments) else smaller

    def _effect_of(self, step: Step, call_effect: CallEffect) -> Effect:
        settings = self._call.settings
        own = effect_of_call(self._call.tool, step.arguments, settings).effect
        return strictest(
            call_effect.effect, own, (step.fallback and step.fallback.effect(step.arguments, settings)) or own
        )

    def _move_on(self, step: Step, failed: FailedAttempt, call_effect: CallEffect) -> Stop | None:
        """Return a reason to stop after a failed step, or choose the failure that the next step starts from."""
        before, failure = self._failed, failed.failure
        self._retries += 1
        self._waits += step.action == "retry"
        self._failed_at = _clock.current.monotonic()
        # Smaller arguments can get smaller again, but no size mends a key or a login.
        again = step.action == "narrow" and failure.category not in ACCESS_CATEGORIES
        if step.action != "retry" and not again:
            self.tried.update((step.key, *(fix.id for fix in step.fixes)))
        writes = not self._effect_of(step, call_effect).repeatable or (failed.inner and failed.inner.holds)
        if writes and (failure.reach is Reach.UNKNOWN or failed.wrote):
            self._failed = replace(failed, outcome=before.outcome) if step.fallback else failed
            if self._call.tool.verify and not step.fallback:
                return None
            return Stop.UNKNOWN_OUTCOME if failure.reach is Reach.UNKNOWN else Stop.PARTLY_DONE
        made_no_difference = step.action in ("fix", "repair") and failure.signature == before.failure.signature
        if not (step.fallback or made_no_difference):
            self._failed = failed
            self._originals.setdefault(failure.signature, failed)
        return None

    def _set_aside_unapprovable_fallbacks(self) -> None:
        """Mark the fallbacks that cannot run as tried, so that tier 1 keeps no retry back for them."""
        call, arguments = self._call, self._failed.arguments
        for fallback in () if call.tool.confirm else call.tool.fallbacks:
            step = fallback_step(fallback, arguments)
            if objection := objection_to(call, step, fallback.effect(arguments, call.settings) or Effect.READ):
                self._set_aside(step, objection)

    def _set_aside(self, step: Step, objection: Objection) -> None:
        self.tried.add(step.key)
        if objection is Objection.REVIEWED:
            self.withheld = advice.withheld(step.detail)
        elif objection is Objection.RULE:
            self.withheld = f"The guard did not {step.detail}, because a rule forbids that call."
        elif step.fallback and objection is Objection.DESTRUCTIVE:
            self.withheld = f"The fallback `{step.fallback.name}` is destructive, so it needs `confirm`."

    def _inside_itself(self) -> bool:
        """Return whether this is a recursive call, which must not wait for the retry that it is part of."""
        parent = self._call.parent
        around = parent.lineage() if parent else ()
        return any(frame.retrying and not frame.opened and frame.tool == self._call.tool.name for frame in around)

    def _seconds_left(self) -> float:
        return self._limits.deadline_seconds - (_clock.current.monotonic() - self._started)

    def _throttle_key(self) -> policy.ThrottleKey:
        return self._call.healer.store, self._call.tool.name, self._failed.failure.signature


class _Credit:
    """Gives a win or a loss to the fixes that a call has tried, and notes the changes that the model must know of.

    Each method takes a step, with the failed run that the step answered.
    """

    def __init__(self, call: GuardedCall) -> None:
        self._call = call
        self._undecided: list[tuple[Step, FailedAttempt]] = []
        """The steps that led on to another failure. They win if the call succeeds."""

    def succeeded(self, step: Step, answered: FailedAttempt) -> None:
        taken = [*self._undecided, (step, answered)]
        for each in taken:
            self.won(*each)
        if narrowed_from := next((failed for each, failed in taken if each.action == "narrow"), None):
            self._call.history.notes.append(advice.narrowed(narrowed_from.arguments, step.arguments))

    def won(self, step: Step, answered: FailedAttempt) -> None:
        call, fixes = self._call, step.fixes
        if step.action in ("fallback", "narrow") and not fixes and call.settings.learning.enabled:
            change = Change(step.action, step.fallback.name if step.fallback else "")
            fixes = (bind(call.tool, answered.failure, [change], {}),)
        for fix in fixes:
            if all(fix.id != tallied.id or event != "win" for tallied, event in call.history.tallies):
                call.history.tallies.append((self._stored(fix, step), "win"))
        if step.action == "fix" and not step.lossless:
            call.history.notes.append(advice.changed(step.detail))

    def failed(self, step: Step, answered: FailedAttempt, failure: Failure) -> None:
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


def _is_invalid(failed: FailedAttempt) -> bool:
    return failed.failure.cause == INVALID_ARGUMENTS
