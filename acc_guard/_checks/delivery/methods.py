"""Whether a policy allows the way that a step sends."""

import re
from collections.abc import Iterator
from enum import Enum

from acc_guard._checks.delivery.policy import Policy
from acc_guard._records.verdict import Finding, error

_INSTEAD = {"direct_img": "Upload it and send a link; a chat shrinks an image that is attached."}


def check_method(method: object, policy: Policy) -> Iterator[Finding]:
    allowed = f"Send it by {' or '.join(policy.methods)}." if policy.methods else "Send it another way."
    if method is None:
        if policy.methods:
            message = "The policy allows only some methods, and this send names none."
            yield error("method_unknown", message, f"{allowed} Say which with `method`.")
        return
    for each in method if isinstance(method, list | tuple | set | frozenset) else [method]:
        name = _plain(each.name if isinstance(each, Enum) and not isinstance(each.value, str) else each)
        if name in map(_plain, policy.forbid_methods):
            yield error("method_forbidden", f"The policy forbids sending by {name}.", _INSTEAD.get(name, allowed))
        elif policy.methods and name not in map(_plain, policy.methods):
            yield error("method_not_allowed", f"The policy does not allow sending by {name}.", allowed)


def _plain(method: object) -> str:
    return re.sub(r"[\s-]+", "_", str(method.value if isinstance(method, Enum) else method).strip().casefold())
