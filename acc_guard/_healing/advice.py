"""Defines the sentences that the guard says to a model or a user.

They are templates: a tool's text is only ever quoted.
"""

from collections.abc import Sequence, Set
from dataclasses import replace

from acc_guard._failures import escape
from acc_guard._failures.redact import redact
from acc_guard._failures.signature import signature_of
from acc_guard._healing.loops import UNKNOWN_TOOL, Refusal
from acc_guard._healing.parameters import Arguments, Parameters, quote
from acc_guard._healing.policy import INVALID_ARGUMENTS, Stop
from acc_guard._healing.target import RawFailure
from acc_guard._healing.tool import CallEffect
from acc_guard._records.call import MARK, Escalation, WriteRecord
from acc_guard._records.codec import digest
from acc_guard._records.failure import Category, Failure, Reach
from acc_guard._records.fix import Fix
from acc_guard._records.pattern import NO_TOOL_SIGNATURE, Rule

_REASONS = {
    Stop.NO_REMEDY: "Repeating the same call will not help.",
    Stop.UNKNOWN_OUTCOME: "The outcome is unknown: it may have taken effect, so it was not retried.",
    Stop.PARTLY_DONE: "A write inside it may already have taken effect, so it was not retried.",
    Stop.NO_EVIDENCE: "The guard did not run it again, since it cannot tell whether a part of it has taken effect.",
    Stop.NOT_APPROVED: "Recovery needs approval, which was not given.",
    Stop.BUDGET: "The task's retries for this error are used up.",
    Stop.LONG_WAIT: "The service asks for a longer wait than the guard makes.",
    Stop.DEADLINE: "The time for retries is over.",
    Stop.THROTTLED: "Recent retries of this error all failed, so it was not retried.",
    Stop.CANNOT_RERUN: "It was not retried.",
}
HOLDS = (Stop.UNKNOWN_OUTCOME, Stop.PARTLY_DONE)

NOT_SENT_AGAIN = f"{MARK} This was done before, so nothing was sent again. The result is that of the first time."
DECLARE_IT = ' If the tool makes a single request, declare effect="atomic"; if it only reads, effect="read".'
ONLY_ASSUMED = ' The tool is only assumed to write: if it reads, its author can declare effect="read".'
SHORTER = "Send the call again with shorter arguments; split large content across several calls."

STALL = f"{MARK} The same calls keep returning the same results. Use what you have, or try another way."
LOOP_NOTES = {
    "stalled": STALL,
    "nearly over": f"{MARK} These calls have long brought nothing new. If that goes on, the run will be ended.",
}


def stopped(tool: str, stop: Stop, failure: Failure, call_effect: CallEffect) -> Escalation:
    reason, action = _REASONS[stop], failure.next_action
    if stop is Stop.NO_REMEDY and failure.transient is not False:
        reason = _REASONS[Stop.CANNOT_RERUN]
    if stop is Stop.NOT_APPROVED and failure.transient:
        action = "Wait a little, then make the call again, so that it can be approved."
    elif failure.transient and failure.retry_after:
        action = f"Wait {failure.retry_after:.0f} s before calling it again, and do other work meanwhile."
    elif stop is Stop.NO_EVIDENCE and failure.transient and failure.reach is Reach.REJECTED:
        action = "The last request was turned away, so you may make the call again after a moment."
    if stop is Stop.NO_EVIDENCE and failure.transient and not call_effect.effect.repeatable:
        action += " If the tool does several things, first check that none of them has happened."
    if call_effect.assumed and stop is Stop.UNKNOWN_OUTCOME:
        reason += ONLY_ASSUMED
    return Escalation(tool=tool, reason=reason, next_action=action, failure=failure)


def closed(escalation: Escalation) -> Escalation:
    return replace(escalation, reason="It keeps failing in the same way, and is now closed for this task.", hint=None)


def looping(tool: str) -> Escalation:
    reason = "The same calls have kept returning the same results, with nothing new between them."
    return Escalation(tool=tool, reason=reason, next_action="Stop, and tell the user what is known so far.")


def forewarned(fix: Fix) -> str:
    return f"{MARK} {escape.line(str(fix))}."


def repeat_refused(tool: str, refusal: Refusal, now: float) -> Escalation:
    reason, action = "The identical call failed before, and nothing has changed since.", refusal.next_action
    if refusal.closed:
        reason = "It kept failing in the same way, and is closed for this task."
        action = f"Use another tool, or tell the user what blocks the task. To unblock it: {action}"
    elif refusal.until is not None:
        reason = f"The identical call just failed, and may run again in {max(refusal.until - now, 1):.0f} s."
    return Escalation(
        tool=tool, reason=reason, next_action=action, failure=refusal.failure, hint=refusal.hint, refused=True
    )


def check_first(tools: Sequence[str]) -> str:
    with_what = " or ".join(map(quote, tools)) or "a tool that reads the result"
    return (
        f"Do not repeat this call yet. Check whether it took effect, with {with_what}. If that would show it but "
        "does not, make the call again, and it will run. One page of a longer list does not count. "
        "If you cannot check, tell the user that the outcome is unknown."
    )


def unknown(escalation: Escalation, write: WriteRecord, action: str) -> Escalation:
    return replace(escalation, reason=f"{escalation.reason} {_named(write)}", next_action=action, write=write.id)


def held(tool: str, write: WriteRecord, failure: Failure | None, action: str) -> Escalation:
    reason = "An earlier call like it may have taken effect, and a repeat could do it twice."
    if write.shown:
        reason = "A look-up has shown that an earlier call like it took effect, and a repeat would do it twice."
        action = "Do not repeat this call. Go on with what the look-up has shown."
        if not write.keyed:
            action += f' If the user wants a second one, ask them to reply "Repeat {write.id}".'
    elif write.job or write.state == "running":
        reason = "An earlier call like it may still be running, and a repeat could do it twice."
        action = "Do not repeat this call. Wait until the earlier one has ended, and read its result."
    reason = f"{reason} {_named(write)}"
    return Escalation(tool=tool, reason=reason, next_action=action, failure=failure, refused=True, write=write.id)


def still_running(tool: str, write: WriteRecord) -> Escalation:
    reason = f"The same write, {write.id}, is still running elsewhere."
    action = "Do other work, and make the call again later to get its result."
    return Escalation(tool=tool, reason=reason, next_action=action, refused=True, write=write.id)


def left_running(write: WriteRecord) -> str:
    return f"{MARK} This command has not ended, and may yet take effect. Wait for it; do not repeat it. {_named(write)}"


def already_done(tool: str, write: WriteRecord) -> Escalation:
    reason = f"It has been done already, as write {write.id}, and succeeded."
    action = "Do not repeat this call. Go on with the task; if you need its result, look that up."
    if not write.keyed:
        action += " A second one runs only if the user, told of the first, asks for it again."
    return Escalation(tool=tool, reason=reason, next_action=action, refused=True, write=write.id)


def key_reused(tool: str, write: WriteRecord) -> Escalation:
    reason = f"Write {write.id} has the same key but other arguments, and is done."
    action = "Do not repeat this call. Tell the user that it has been done before, with other values."
    return Escalation(tool=tool, reason=reason, next_action=action, refused=True, write=write.id)


def key_used_elsewhere(tool: str, write: WriteRecord) -> Escalation:
    reason = f"Write {write.id} of another conversation has the same key, and is done. It may be another user's."
    action = (
        "Do not repeat this call. Look up whether it has been done for this user. "
        "If that does not show it, tell the user that it could not be done, since the tool's key is in use."
    )
    return Escalation(tool=tool, reason=reason, next_action=action, refused=True, write=write.id)


def no_key(tool: str, cause: str) -> Escalation:
    reason = f"Its key could not be made, so a repeat could not be recognised: {escape.line(cause)}"
    return Escalation(tool=tool, reason=reason, next_action="Tell the user that the tool needs mending.", refused=True)


def unclaimed(tool: str, cause: str) -> Escalation:
    reason = f"The ledger of writes cannot be used, so the write could be made twice: {escape.line(redact(cause))}"
    action = "Nothing was sent. Try again later, or tell the user that the guard's store needs attention."
    return Escalation(tool=tool, reason=reason, next_action=action, refused=True)


def _named(write: WriteRecord) -> str:
    return f"Its id is {write.id}, which the user can quote to allow a repeat."


def last_warning(escalation: Escalation) -> Escalation:
    return replace(escalation, reason=f"{escalation.reason} One more refusal ends the run.")


def unapproved(tool: str, *, can_ask: bool) -> Escalation:
    if can_ask:
        reason, action = "It is destructive, and was not approved.", "Ask the user how to go on without this call."
    else:
        reason = "It is destructive, and nothing can approve it."
        action = "Tell the user that this tool needs `@self_heal(confirm=...)` before it can run."
    return Escalation(tool=tool, reason=reason, next_action=action, refused=True)


def forbidden(tool: str, rule: Rule) -> Escalation:
    action = "Make a call that keeps the rule. If there is none, tell the user; do not get the same done another way."
    lesson = escape.advice(rule.text)
    return Escalation(tool=tool, reason="It breaks a rule.", next_action=action, lesson=lesson, refused=True)


def broken_off(tool: str, inner: Escalation) -> Escalation:
    reason = (
        f"It stopped midway, since {quote(inner.tool)} was refused: {inner.reason} "
        "What it did before that may have taken effect."
    )
    action = "Do not call it again, with any arguments, until you have checked what took effect. Or tell the user."
    return Escalation(tool=tool, reason=reason, next_action=action, lesson=inner.lesson)


def warned(rule: Rule) -> str:
    return f"{MARK} This call ran, but it goes against a rule: {escape.advice(rule.text)}"


def withheld(detail: str) -> str:
    return f"The guard did not {detail}, because that may need approval. Make that call yourself if it fits."


def final_answer(escalation: Escalation) -> str:
    """Return what the user reads when the guard ends a run."""
    return f"I could not finish: I am blocked, and kept repeating calls that lead nowhere.\n\n{escalation}"


def changed(detail: str) -> str:
    return f"{MARK} The call failed as written. This result comes after a change: {detail}."


def narrowed(before: Arguments, after: Arguments) -> str:
    names = [name for name in {**before, **after} if before.get(name) is not after.get(name)]
    shown = [
        f"{quote(name)}={value}" if type(value := after.get(name)) in (int, float) else quote(name)
        for name in names[:5]
    ]
    return redact(
        f"{MARK} The call failed as written, so it was narrowed ({', '.join(shown)}). This result may be partial.",
        arguments=after,
    )


def ignored(names: Sequence[str], tool: str, parameters: Parameters) -> str:
    listed = ", ".join(map(quote, names[:5]))
    return redact(
        f"{MARK} {listed}: not a parameter of `{tool}`, so it has probably had no effect. The tool takes: {parameters}."
    )


def invalid_call(tool: str, problems: Sequence[str], parameters: Parameters) -> Failure:
    """Return the failure of a call with invalid arguments. It is the same whichever layer or library found them."""
    message = redact("Invalid arguments: " + "; ".join(problems))
    action = f"Call `{tool}` again with corrected arguments. It takes: {parameters}."
    # Not masked: the problems hold no values, and the names in them are the cause.
    return mistake(tool, INVALID_ARGUMENTS, message, action, digest(message, length=16))


def unknown_tool(name: str, choices: Sequence[str]) -> Failure:
    action = f"Call one of the tools that exist: {', '.join(map(quote, choices[:100]))}."
    return mistake(name, UNKNOWN_TOOL, f"There is no tool named {quote(name)}.", action, NO_TOOL_SIGNATURE)


def unparsable(tool: str, parameters: Parameters | None, action: str | None = None) -> Failure:
    takes = f" It takes: {parameters}." if parameters else ""
    action = action or f"Call {quote(tool)} again, with its arguments as one valid JSON object.{takes}"
    return mistake(tool, "unparsable_call", "The tool call could not be parsed.", action)


def mistake(tool: str, cause: str, message: str, action: str, signature: str | None = None) -> Failure:
    """Return the failure for a fault in the model's call that was found before anything ran."""
    return Failure(
        category=Category.SYNTAX_OR_ARGS,
        transient=False,
        signature=signature or signature_of(message),
        message=message,
        cause=cause,
        next_action=action,
        reach=Reach.REJECTED,
        tool=tool,
    )


# Model replies that were stopped before their end, and what the model is told of the call that was cut.

OUT_OF_TOKENS = frozenset({"length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"})
STOPPED_EARLY = OUT_OF_TOKENS | {"content_filter", "content_filtered", "guardrail_intervened", "refusal", "safety"}


def cut_call(tool: str, finish_reasons: Set[str]) -> RawFailure:
    how, action = "broke off", "Send the whole call again."
    if finish_reasons & OUT_OF_TOKENS:
        how, action = "reached its token limit", SHORTER
    message = f"The reply {how} inside this call, so its arguments may be cut off. It did not run."
    return RawFailure(None, failure=mistake(tool, "cut_off_call", message, action))
