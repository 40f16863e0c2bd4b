"""Holds the settings, store and models of one guard, which its decorators, adapters and hooks all work with."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from acc_guard._config.places import Places
from acc_guard._healing.drivers import without_blocking
from acc_guard._healing.task import Healer
from acc_guard._healing.writes.ledger import Ledger
from acc_guard._llm import Models
from acc_guard._memory.repository import Repository
from acc_guard._records.call import Quotation
from acc_guard._records.failure import Failure
from acc_guard._store.task_counts import count_task

_CLAIM_SECONDS = 10.0


@dataclass(frozen=True, kw_only=True)
class Core(Healer):
    """Adds what the checks need to what healing needs."""

    repository: Repository
    places: Places
    models: Models
    claim_models: Models | None = None
    """Only the guard's own chat model lists an answer's claims, since a user is waiting for that answer."""
    embeddings: Any = None

    def count_task(self) -> None:
        without_blocking(partial(count_task, self.places.store, self.agent))


def core_of(
    repository: Repository, places: Places, chat_model: Any = None, embeddings: Any = None, on_event: Any = None
) -> Core:
    core = Core(
        settings=repository.settings,
        memory=repository,
        rule_cache=repository.rule_cache,
        recall=partial(_best_quotation, repository, places),
        ledger=Ledger(places, repository.settings),
        store=str(places.store),
        agent=places.agent,
        repository=repository,
        workspace=places.workspace,
        places=places,
        models=Models(chat_model, timeout=repository.settings.models.timeout_seconds),
        claim_models=Models(
            chat_model, timeout=min(repository.settings.models.timeout_seconds, _CLAIM_SECONDS), variable=None
        ),
        embeddings=embeddings,
        on_event=on_event,
    )
    if on_event:
        from acc_guard._healing import telemetry

        # Without the ledger itself, so that a guard which is dropped closes its files at once.
        core.ledger.on_change = partial(telemetry.report_write, replace(core, ledger=Ledger(None, core.settings)))
    return core


def _best_quotation(repository: Repository, places: Places, failure: Failure, scope: str) -> Quotation | None:
    # Loading the search takes a hook as long as judging the failure.
    if not (places.store / "index").exists():
        return None
    from acc_guard._memory.agent_records import AgentRecords
    from acc_guard._workspace.quotations import best_quotation

    return best_quotation(AgentRecords.at(repository.within(scope), places), failure)
