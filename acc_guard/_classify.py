"""The public face of the classifier, without the options that only the guard itself passes."""

from acc_guard._failures import classify as _engine
from acc_guard._records.failure import Failure


def classify(error: BaseException | str) -> Failure:
    """Classify an exception or an error's text with the built-in rules. It needs no store, and redacts secrets."""
    if not isinstance(error, BaseException | str):
        raise TypeError(f"classify takes an exception or text, not {type(error).__name__}")
    return _engine.classify(error)
