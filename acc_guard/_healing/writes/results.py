"""Keeps a write's result, so that a repeat can be answered with it.

The ledger takes a result only if it is JSON, small and free of secrets. Any other stays with its task, in memory.
"""

import json
from collections.abc import AsyncIterator, Callable, Iterator
from typing import TYPE_CHECKING, Any

from acc_guard._healing.target import Outcome
from acc_guard._records.call import WriteRecord

if TYPE_CHECKING:
    from acc_guard._healing.writes.attempt import WriteAttempt

_MAX_RESULT = 8000


def keep_result(attempt: "WriteAttempt", value: object) -> tuple[str, Any]:
    """Return a result's form and JSON for the ledger. The form is empty if no repeat needs it, or it is unfit."""
    record = attempt.record
    assert record is not None
    if not (record.keyed or record.call or record.was_held or attempt.happens_once):
        return "", None
    form, data = attempt.call.target.stored(value)
    if not form or _may_be_stored(data, attempt.without_secrets):
        return form, data
    if (record.keyed or attempt.happens_once) and not isinstance(data, Iterator | AsyncIterator):
        attempt.call.task.results.append((record.attempt, form, data))
    return "", None


def first_result(attempt: "WriteAttempt", earlier: WriteRecord) -> Outcome | None:
    """Return what an earlier write returned, unless that is lost, or would reach another conversation's model."""
    if attempt.is_hidden_from_model(earlier):
        return None
    kept = ((form, data) for id_, form, data in list(attempt.call.task.results) if id_ == earlier.attempt)
    return attempt.call.target.restored(*next(kept, (earlier.result_form, earlier.result)))


def is_plain(value: object) -> bool:
    """Return whether a value is small, and JSON would give this very value back."""
    return _fits(value, [_MAX_RESULT], 50)


def _fits(value: object, budget: list[int], depth: int) -> bool:
    budget[0] -= len(value) if type(value) is str else 20
    if budget[0] < 0 or not depth:
        return False
    if type(value) is dict:
        return all(type(key) is str and _fits(item, budget, depth - 1) for key, item in value.items())
    if type(value) is list:
        return all(_fits(item, budget, depth - 1) for item in value)
    return value is None or type(value) in (str, bool, float) or (type(value) is int and value.bit_length() < 1000)


def _may_be_stored(data: object, without_secrets: Callable[[str], str]) -> bool:
    if not is_plain(data):
        return False
    text = json.dumps(data, ensure_ascii=False)
    # A secret inside a text is easier to see without JSON's escapes.
    texts = (text, data) if type(data) is str else (text,)
    return len(text) <= _MAX_RESULT and all(without_secrets(each) == each for each in texts)
