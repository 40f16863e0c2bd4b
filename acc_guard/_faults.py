"""Logs and swallows our own faults in one place, so that healing fails open."""

import logging
import traceback

from acc_guard._failures.control_flow import is_control_flow
from acc_guard._failures.redact import redact

log = logging.getLogger("acc_guard")

watchers: list[list[Exception]] = []
"""Each list collects the swallowed faults, so that a test can fail on them."""


class fail_open:  # A class, since every guarded call enters one and a generator costs more.
    """Log a fault in the block and go on, so that the tool's own result stands."""

    __slots__ = ("_doing",)

    def __init__(self, doing: str) -> None:
        self._doing = doing

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, fault: BaseException | None, trace: object) -> bool:
        if fault is None or not isinstance(fault, Exception) or is_control_flow(fault):
            return False
        for faults in watchers:
            faults.append(fault)
        # No exc_info: the fault's context is the tool's exception, which may hold a secret.
        text = "".join(traceback.format_exception(fault, chain=False))
        log.error("acc-guard failed while %s, and carried on:\n%s", self._doing, redact(text))
        return True
