"""Keeps a run alive on the model's side, in any host.

``Tries`` decides whether a failed request is sent again: after a wait, or with its largest tool results shortened.
``missing_results`` says what the ledger knows of the calls that have no result. Only requests change, and never the
messages that a host saves.
"""

import copy
import json
import random
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from acc_guard import _clock
from acc_guard._failures.classify import classify_failure
from acc_guard._failures.control_flow import is_control_flow
from acc_guard._faults import fail_open, log
from acc_guard._guard import history
from acc_guard._guard.run import Run
from acc_guard._healing import policy
from acc_guard._healing.observing import note_would
from acc_guard._healing.tool import Tool
from acc_guard._healing.writes.conversation import conversation_digests, conversation_names
from acc_guard._records.call import MARK, WriteRecord
from acc_guard._records.episode import Act
from acc_guard._records.failure import Failure, Reach

T = TypeVar("T")
Rewrite = Callable[[str, str], str]
"""Takes a call's id and a text of its result, and returns the text to send."""

MAX_SHORTENINGS = 5
_SHORTEST = 1000
"""No result is cut to fewer characters than this."""
# These speak of the reply's length, which a shorter request does not change.
_OF_THE_REPLY = r"(?i)length limit was reached|length.?finish.?reason|(?:output|completion) tokens\W*(?:for|$)"


class Shortened(dict[tuple[str, int], int]):
    """Holds how much is sent of each text, by its call and its length. It lasts a run, so that prompt caches hold."""

    def rewrite(self, call_id: str, text: str) -> str:
        if (kept := self.get((call_id, len(text)))) is None:
            return text
        start, end = text[: kept - kept // 5], text[-(kept // 5) :]
        return (
            f"{start}\n\n{MARK} {len(text) - kept:,} of this result's {len(text):,} characters are left out here, "
            "because the conversation is too long for the model. The call itself has run. If you need the missing "
            f"part, read it with a narrower call, such as a filter, a range or a page. Do not repeat a write.\n\n{end}"
        )

    def tighter(self, visit: Callable[[Rewrite], object], share: float) -> dict[tuple[str, int], int]:
        """Return the cuts of the largest texts that leave only this share of all that is sent now."""
        sizes: dict[tuple[str, int], int] = {}

        def measure(call_id: str, text: str) -> str:
            sizes[call_id, len(text)] = self.get((call_id, len(text)), len(text))
            return text

        visit(measure)
        room, limit = sum(sizes.values()) * share, 0
        for place, size in enumerate(sorted(sizes.values())):
            if size > (limit := int(room / (len(sizes) - place))):
                break
            room -= size
        limit = max(limit, _SHORTEST)
        # A cut must save more than its note takes.
        return {key: limit for key, size in sizes.items() if size > limit + _SHORTEST // 2}


def with_texts(content: Any, call_id: str, rewrite: Rewrite) -> Any:
    """Return a result that is a text or a list of blocks, with each text rewritten. Images and files stay."""
    if isinstance(content, str):
        return rewrite(call_id, content)
    if isinstance(content, list):
        return [with_texts(block, call_id, rewrite) for block in content]
    if isinstance(content, dict) and isinstance(content.get("text"), str):
        return {**content, "text": rewrite(call_id, content["text"])}
    return content


class Tries:
    """Represents the tries of one request to a model."""

    def __init__(self, run: Run, model: str, shortened: Shortened, began: float) -> None:
        self._run, self._name, self._shortened, self._began = run, f"model:{model}".rstrip(":"), shortened, began
        self._retries = self._shortenings = 0
        self._retried: policy.ThrottleKey | None = None

    def after(
        self, error: Exception, visit: Callable[[Rewrite], object] | None, *, may_write: bool = False
    ) -> float | None:
        """Return how long to wait before the request is sent again, or None if the error stands.

        The adapter calls this only while the user has seen nothing of the reply. ``visit`` passes the request's whole
        tool results through a function. A request ``may_write`` if the provider runs tools of its own for it.
        """
        with fail_open("judging a model's error"):
            # A group of errors comes from the author's own chain of fallbacks.
            if is_control_flow(error) or isinstance(error, ExceptionGroup):
                return None
            now, rules = _clock.current.now().timestamp(), self._run.core.settings.failure_rules
            failure = classify_failure(error, tool=self._name, rules=rules, now=now)
            if may_write and failure.reach in (Reach.UNKNOWN, Reach.OTHER):
                return None
            if failure.cause == "context_overflow":
                return 0.0 if visit and self._shorten(str(error), visit) else None
            return self._wait(error, failure)
        return None

    def worked(self) -> None:
        self._note_retry(worked=True)

    def _wait(self, error: Exception, failure: Failure) -> float | None:
        core, budget, now = self._run.core, self._run.task.budget, _clock.current.monotonic()
        settings, key = core.settings.recovery, (self._name, failure.signature)
        self._note_retry(worked=False)
        self._retries += int(_header(error, "request", "x-stainless-retry-count") or 0)
        if budget.spent(key) or _header(error, "response", "x-should-retry") == "false":
            return None
        situation = policy.Situation(
            tool=Tool(name=self._name),
            may_rerun=True,
            failure=failure,
            arguments={},
            waits=self._retries,
            budget=min(settings.max_retries, settings.max_call_retries) - self._retries,
            seconds_left=self._began + settings.deadline_seconds - now,
            throttled=policy.is_throttled((core.store, *key), now, settings),
            jitter=random.random(),
        )
        step = policy.next_step(situation, settings)
        # A layer around us may send the request anew, and must not multiply the budget by that.
        if step is policy.Stop.BUDGET and budget.take(key, 1) is None:
            budget.release(key, worked=False)
        if isinstance(step, policy.Stop) or not self._may("retry", f"ask the model again after {failure.cause}"):
            return None
        self._retries, self._retried = self._retries + 1, (core.store, *key)
        return step.wait

    def _note_retry(self, *, worked: bool) -> None:
        if self._retried:
            policy.note_retry(
                self._retried, _clock.current.monotonic(), self._run.core.settings.recovery, worked=worked
            )
        self._retried = None

    def _shorten(self, said: str, visit: Callable[[Rewrite], object]) -> bool:
        if self._shortenings >= MAX_SHORTENINGS or re.search(_OF_THE_REPLY, said):
            return False
        # Most providers state the request's tokens and their limit. A fifth is left free for the next steps.
        stated = re.findall(r"(?<![\w.-])\d{1,3}(?:,?\d{3}){1,2}(?![\w-])", said)
        counts = sorted({int(each.replace(",", "")) for each in stated})
        share = 0.8 * counts[-2] / counts[-1] if len(counts) > 1 else 0.3
        cuts = self._shortened.tighter(visit, min(share, 0.3) if self._shortenings else share)
        if not (cuts and self._may("repair", "shorten the largest tool results, to fit the model's context")):
            return False
        self._shortened.update(cuts)
        self._shortenings += 1
        return True

    def _may(self, act: Act, what: str) -> bool:
        if note_would(self._run.core, self._run.scope, act, what, tool=self._name):
            return False
        log.info("`%s`: the guard will %s", self._name, what)
        return True


def _header(error: BaseException, side: str, name: str) -> str | None:
    """Return a header of the request or the response, which a framework's error has in its cause."""
    found = (getattr(getattr(each, side, None), "headers", None) for each in _causes(error))
    return next((str(headers[name]) for headers in found if headers and name in headers), None)


def _causes(error: BaseException | None, depth: int = 5) -> Iterator[BaseException]:
    if error is not None and depth:
        yield error
        yield from _causes(error.__cause__, depth - 1)


def without_own_retries(model: T, depth: int = 4) -> T:
    """Return a copy of a model whose OpenAI or Anthropic client sends each request once, or else the model itself.

    Otherwise each retry of ours would be three requests.
    """
    packages = {kind.__module__.partition(".")[0].partition("_")[0] for kind in type(model).__mro__}
    if not depth or packages.isdisjoint({"openai", "anthropic", "langchain", "pydantic"}):
        return model
    held: Any = model
    if hasattr(type(model), "with_options"):
        return held.with_options(max_retries=0)  # type: ignore[no-any-return]
    if hasattr(type(model), "with_raw_response"):  # A resource, whose methods are bound to its client.
        return type(held)(held._client.with_options(max_retries=0))  # type: ignore[no-any-return]
    parts = {name: part for name, part in getattr(model, "__dict__", {}).items() if re.search(_HOLDS_A_CLIENT, name)}
    changed = {name: new for name, part in parts.items() if (new := without_own_retries(part, depth - 1)) is not part}
    if changed:
        model = copy.copy(model)
        vars(model).update(changed)
    return model


_HOLDS_A_CLIENT = r"(?:client|provider|wrapped|bound)$"

NO_RESULT = f"{MARK} This call was interrupted, and has no result."


def missing_results(run: Run) -> dict[str, str] | None:
    """Return the results for those unanswered calls that the ledger knows, by the host's id. It uses the store.

    Any other such call gets ``NO_RESULT``. None means that the guard only observes.
    """
    results: dict[str, str] = {}
    if note_would(run.core, run.scope, "repair", "give a result to a call that was left without one"):
        return None
    with fail_open("looking up an interrupted call"):
        past, ledger = run.past(), run.core.ledger
        past.is_resumed = True
        by_calls = run.may_rename_thread or not run.thread
        names = conversation_names(ledger, run.task, run.thread, lambda: past, by_calls=by_calls)
        conversations = conversation_digests(names, run.task.thread_scope(run.core.settings))
        unanswered = [(history.host_id(call.id), call) for call in past.calls if not call.is_answered]
        namesakes = Counter(id_ for id_, _ in unanswered)
        for id_, call in unanswered:
            write = ledger.made_by(conversations, call.id) if namesakes[id_] == 1 else None
            # A later call may have tried the same write again, but a numbered id may also be another call's.
            if write and (past.origin_of(write) is call or not history.is_numbered(call.id)):
                results[id_] = _result_for(write)
    return results


def _result_for(write: WriteRecord) -> str:
    if write.state == "done":
        value = write.result if isinstance(write.result, str) else json.dumps(write.result, ensure_ascii=False)
        result = f" It returned: {value}" if write.result_form == "value" else ""
        return f"{MARK} The run was interrupted, but this call succeeded. Do not repeat it.{result}"
    if not write.holds:
        return NO_RESULT
    if write.state == "rejected":
        return f"{NO_RESULT} It did not take effect."
    return (
        f"{NO_RESULT} It may have taken effect, so look that up before you repeat it. "
        f"Its id is {write.id}, which the user can quote to allow a repeat."
    )
