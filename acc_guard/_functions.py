"""Reads the parameters of a user's function."""

import inspect
import sys
from inspect import Parameter, Signature
from typing import Any

_ANYTHING = Signature([Parameter("args", Parameter.VAR_POSITIONAL), Parameter("kwargs", Parameter.VAR_KEYWORD)])


def signature_of(function: Any) -> Signature:
    """Return a function's signature. An annotation that cannot be evaluated yet becomes a ``ForwardRef``."""
    try:
        if sys.version_info >= (3, 14):
            from annotationlib import Format

            return inspect.signature(function, annotation_format=Format.FORWARDREF)
        return inspect.signature(function)
    except (TypeError, ValueError):  # Some built-in functions have none.
        return _ANYTHING
