"""Healing fails open: where a fault of our own is logged and swallowed."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from acc_guard._failures.control_flow import is_control_flow
from acc_guard._failures.redact import redact

log = logging.getLogger("acc_guard")

watchers: list[list[Exception]] = []
"""Each list collects the swallowed faults, so that a test can fail on them."""


@contextmanager
def fail_open(doing: str) -> Iterator[None]:
    """Log a fault in the block and go on, so that the tool's own result stands."""
    try:
        yield
    except Exception as fault:
        if is_control_flow(fault):
            raise
        for faults in watchers:
            faults.append(fault)
        # No exc_info: the fault's context is the tool's exception, which may hold a secret.
        trace = "".join(traceback.format_exception(fault, chain=False))
        log.error("acc-guard failed while %s, and carried on:\n%s", doing, redact(trace))
