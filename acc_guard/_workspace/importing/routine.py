"""The import that runs unasked."""

from dataclasses import dataclass, field

from acc_guard import _clock
from acc_guard._config.places import Places
from acc_guard._errors import InputError
from acc_guard._failures.redact import redact
from acc_guard._patterns.haul import Receipt, Skip
from acc_guard._patterns.repository import Repository
from acc_guard._workspace.importing import finding
from acc_guard._workspace.importing.reading import Batch, Source
from acc_guard._workspace.importing.storing import store


@dataclass
class Learnings(Receipt):
    sources: list[Source] = field(default_factory=list)
    """All that was read, new or not. Their records are not redacted."""
    faults: list[str] = field(default_factory=list)
    """A line for each broken file."""


def take_learnings(places: Places, repository: Repository) -> Learnings | None:
    """None without a ``.learnings`` folder. What was forgotten stays so, and a broken file stops no other."""
    batch, result = Batch(agent=places.agent, now=_clock.current.now(), revives=False), Learnings()
    if not (paths := list(finding.learnings_in(places.workspace))):
        return None
    for path in paths:
        try:
            batch.add_files([(path, True)])
        except InputError as error:
            result.faults.append(redact(str(error)))
    for source in batch.sources:
        receipt = store(source, repository, dry_run=False)
        result.fates += receipt.fates
        result.redacted += receipt.redacted
        result.skipped += [Skip(redact(place), redact(reason)) for place, reason in receipt.skipped]
    result.sources = batch.sources
    if any(fate in ("added", "merged") for fate, _ in result.fates):
        repository.refresh_views()
    return result
