"""Judges a returned value together with the call that it answers."""

from collections.abc import Mapping

from acc_guard._failures.read_data import is_file_content, is_record
from acc_guard._failures.returned import is_failure
from acc_guard._healing import effects
from acc_guard._records.effect import Effect


def has_failed(tool: str, result: object, arguments: Mapping[str, object]) -> bool:
    """Return whether a result that nothing has flagged reports the failure of this call."""
    return is_failure(result) and not was_read(tool, result, arguments)


def was_read(tool: str, result: object, arguments: Mapping[str, object], effect: Effect | None = None) -> bool:
    """Return whether what looks like an error is a file's content or a record that the call has read."""
    if is_record(result, arguments):
        return (effect or effects.infer(tool, arguments)) is Effect.READ
    return is_file_content(tool, result, arguments)
