"""Guards that touch neither the caller's store nor its settings."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from acc_guard import Guard


@contextmanager
def scratch_guard() -> Iterator[Guard]:
    with tempfile.TemporaryDirectory(prefix="acc-guard-", ignore_cleanup_errors=True) as folder:
        yield Guard(workspace=folder)
