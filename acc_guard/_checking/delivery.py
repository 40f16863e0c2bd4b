"""The delivery check for a guard, which also knows what was sent before."""

import os
from collections.abc import Iterator
from pathlib import Path

from acc_guard import _clock
from acc_guard._checking.common import run_check
from acc_guard._checks.delivery import Policy, load_policy
from acc_guard._checks.delivery.artifact import find, name_of
from acc_guard._checks.delivery.inspection import inspect
from acc_guard._checks.delivery.methods import check_method
from acc_guard._core import Core
from acc_guard._patterns.deliveries import Deliveries
from acc_guard._records.text import Text
from acc_guard._records.verdict import Finding, Verdict, error, warning

_KINDS = 'Pass a path, bytes, Text("..."), or a list of those.'


def check_delivery(core: Core, artifact: object, policy: object = None, *, method: object = None) -> Verdict:
    return run_check(core, "delivery", Send(core, artifact, load_policy(policy, core.workspace), method).findings)


class Send:
    """One send, from its check to the note that it happened."""

    def __init__(self, core: Core, artifact: object, policy: Policy, method: object) -> None:
        self._items = artifact if isinstance(artifact, list | tuple | set | frozenset) else [artifact]
        self._workspace, self._policy, self._method = core.workspace, policy, method
        self._sent = Deliveries(core.ledger, core.settings.storage.episode_days)
        self._fingerprints: list[str] = []

    def findings(self) -> Iterator[Finding]:
        yield from check_method(self._method, self._policy)
        if not self._items:
            yield error("no_artifact", "The list of artifacts is empty.", _KINDS)
        for number, item in enumerate(self._items, 1):
            if (source := self._source(item)) is None:
                yield error("no_artifact", f"Artifact {number} is of type {type(item).__name__}.", _KINDS)
            else:
                needs_number = len(self._items) > 1 and not isinstance(source, Path)
                yield from self._inspect(source, f"Item {number}" if needs_number else name_of(source))

    def remember(self) -> None:
        """The content as it was checked: a step may move or delete the file that it has sent."""
        if self._fingerprints:
            self._sent.remember(self._fingerprints)

    def _source(self, item: object) -> Path | bytes | Text | None:
        if isinstance(item, str | os.PathLike):
            return find(item, self._workspace)
        if isinstance(item, bytes | bytearray | memoryview):
            return bytes(item)
        return item if isinstance(item, Text) and isinstance(item.content, str) else None

    def _inspect(self, source: Path | bytes | Text, name: str) -> Iterator[Finding]:
        policy = self._policy
        findings, fingerprint = inspect(name, source, policy, self._workspace, with_fingerprint=bool(policy.fresh))
        yield from findings
        if fingerprint is None:
            return
        self._fingerprints.append(fingerprint)
        sent = self._sent.first_sent(fingerprint)
        if sent is not None and policy.day_of(sent) < policy.day_of(_clock.current.now()):
            message = f"{name}: it is identical to what was sent on {policy.day_of(sent)}."
            yield warning("already_sent", message, "Make sure that it was made again from current data.")
