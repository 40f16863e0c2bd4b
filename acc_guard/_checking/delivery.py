"""The delivery check for a guard, which also knows what was sent before."""

import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from acc_guard import _clock, _scoping
from acc_guard._checking.common import findings_of, recorded
from acc_guard._checking.model_audit import ModelAudit
from acc_guard._checks.delivery import Policy, load_policy
from acc_guard._checks.delivery.artifact import find, name_of
from acc_guard._checks.delivery.inspection import inspect
from acc_guard._checks.delivery.methods import check_image_method, check_method, methods_of
from acc_guard._core import Core
from acc_guard._patterns.deliveries import Deliveries
from acc_guard._records.codec import digest
from acc_guard._records.scope import OWNER, is_of_conversation
from acc_guard._records.text import Text
from acc_guard._records.verdict import Finding, Verdict, error, warning

_KINDS = 'Pass the path of a file, or a list of paths. Python code can also pass bytes or Text("...").'


def check_delivery(
    core: Core, artifact: object, policy: object = None, *, method: object = None, audit: ModelAudit | None = None
) -> Verdict:
    send = Send(core, artifact, load_policy(policy, core.workspace), methods_of(method), tries_workspace=True)
    return recorded(core, send.verdict(audit))


class Send:
    """One send, from its check to the note that it happened."""

    def __init__(
        self, core: Core, artifact: object, policy: Policy, methods: list[object], *, tries_workspace: bool
    ) -> None:
        self._items = artifact if isinstance(artifact, list | tuple | set | frozenset) else [artifact]
        self._core, self._workspace, self._policy, self._methods = core, core.workspace, policy, methods
        self._tries_workspace, self._has_picture = tries_workspace, False
        self._sent = Deliveries(core.repository)
        self._fingerprints: list[str] = []
        self._inspected: list[tuple[str, Path | bytes | Text]] = []

    def verdict(self, audit: ModelAudit | None = None) -> Verdict:
        """The model is asked once all else has passed, so it can only add to what the rules find."""
        so_far = Verdict("delivery", findings_of(self._findings))
        if audit is None or not so_far.ok:
            return so_far
        found = chain(so_far.findings, audit.findings(self._core, self._inspected))
        return Verdict("delivery", findings_of(lambda: found))

    def _findings(self) -> Iterator[Finding]:
        yield from check_method(self._methods, self._policy)
        if not self._items:
            yield error("no_artifact", "The list of artifacts is empty.", _KINDS)
        for number, item in enumerate(self._items, 1):
            if (source := self._source(item)) is None:
                yield error("no_artifact", f"Artifact {number} is of type {type(item).__name__}.", _KINDS)
            elif isinstance(source, Path) and (other := find(source, self._workspace)) != source:
                message = (
                    f"{name_of(source)}: there is no such file in the working directory, but the workspace has one."
                )
                yield error("file_missing", message, f"If that is the one, pass its full path: {other}")
            else:
                needs_number = len(self._items) > 1 and not isinstance(source, Path)
                yield from self._inspect(source, f"Item {number}" if needs_number else name_of(source))
        if self._has_picture:
            yield from check_image_method(self._methods, self._policy)

    def remember(self) -> None:
        """The content as it was checked: a step may move or delete the file that it has sent."""
        if self._fingerprints:
            self._sent.remember(self._fingerprints)

    def _source(self, item: object) -> Path | bytes | Text | None:
        if isinstance(item, str | os.PathLike):
            return find(item, self._workspace) if self._tries_workspace else Path(os.fsdecode(item))
        if isinstance(item, bytes | bytearray | memoryview):
            return bytes(item)
        return item if isinstance(item, Text) and isinstance(item.content, str) else None

    def _inspect(self, source: Path | bytes | Text, name: str) -> Iterator[Finding]:
        policy = self._policy
        findings, fingerprint, is_picture = inspect(
            name, source, policy, self._workspace, with_fingerprint=bool(policy.fresh)
        )
        self._has_picture |= is_picture
        self._inspected.append((name, source))
        yield from findings
        if fingerprint is None:
            return
        scope = _scoping.current(self._core.settings) or OWNER
        # Unscoped conversations share the owner's history, since each day's run of a job is a new one.
        if scope != OWNER and not is_of_conversation(scope):
            fingerprint = digest(scope, fingerprint, length=64)
        self._fingerprints.append(fingerprint)
        sent = self._sent.first_sent(fingerprint)
        if sent is not None and policy.day_of(sent) < policy.day_of(_clock.current.now()):
            message = f"{name}: it is identical to what was sent on {policy.day_of(sent)}."
            yield warning("already_sent", message, "Make sure that it was made again from current data.")
