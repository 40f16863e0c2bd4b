"""Whether a policy allows the way that a step sends."""

import re
from collections.abc import Iterator
from enum import Enum

from acc_guard._checks.delivery.policy import Policy
from acc_guard._records.verdict import Finding, error, warning

_INSTEAD = {"direct_img": "Upload it and send a link; a chat shrinks an image that is attached."}
_HTTP_VERBS = ("get", "post", "put", "patch")


def methods_of(declared: object, argument: object = None) -> list[object]:
    """Every way that a send names. Beside a declared one, an argument such as "POST" is about something else."""
    named = _listed(declared)
    return named + [each for each in _listed(argument) if not named or _plain(each) not in _HTTP_VERBS]


def _listed(method: object) -> list[object]:
    given = method if isinstance(method, list | tuple | set | frozenset) else [method]
    return [each for each in given if each is not None and _plain(each)]


def check_image_method(methods: list[object], policy: Policy) -> Iterator[Finding]:
    if policy.forbid_methods and not (methods or policy.methods):
        forbidden = " or ".join(policy.forbid_methods)
        message = f"The policy forbids sending by {forbidden}, and this send of an image names no method."
        yield warning(
            "method_unknown", message, f"Make sure that it does not go by {forbidden}; say how with `method`."
        )


def check_method(methods: list[object], policy: Policy) -> Iterator[Finding]:
    allowed = f"Send it by {' or '.join(policy.methods)}." if policy.methods else "Send it another way."
    if policy.methods and not methods:
        message = "The policy allows only some methods, and this send names none."
        yield error("method_unknown", message, f"{allowed} Say which with `method`.")
    names = (each.name if isinstance(each, Enum) and not isinstance(each.value, str) else each for each in methods)
    for name in dict.fromkeys(map(_plain, names)):
        if name in map(_plain, policy.forbid_methods):
            yield error("method_forbidden", f"The policy forbids sending by {name}.", _INSTEAD.get(name, allowed))
        elif policy.methods and name not in map(_plain, policy.methods):
            yield error("method_not_allowed", f"The policy does not allow sending by {name}.", allowed)


def _plain(method: object) -> str:
    return re.sub(r"[\s-]+", "_", str(method.value if isinstance(method, Enum) else method).strip().casefold())
