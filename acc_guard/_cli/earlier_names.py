"""Where an agent's records could not follow it to a new name, as on a shared store, they must not seem lost."""

import shlex
from contextlib import suppress

from acc_guard._cli.context import Context
from acc_guard._config.places import DEFAULT_AGENT
from acc_guard._memory import tables
from acc_guard._memory.repository import Repository
from acc_guard._records.codec import Json, digest
from acc_guard._records.errors import StoreError

_NOTE = tables.LOCAL + "names/"


def earlier_names(context: Context) -> list[str]:
    """The names that this workspace's agent went by and that have records. Notes its present one for later."""
    places, repository = context.places, context.repository
    if places.named or not context.store_exists:
        return []
    key, noted = _NOTE + digest(str(places.workspace.resolve())), list[str]()
    with suppress(StoreError):
        noted = list(repository.records.get(key) or ())
        if places.agent not in (DEFAULT_AGENT, *noted):
            repository.records.update(key, lambda names: {**(names or {}), places.agent: True})
    return [name for name in (DEFAULT_AGENT, *noted) if name != places.agent and _has_records(repository, name)]


def mentions(result: Json) -> list[str]:
    return [
        f'This agent is now "{result["agent"]}", and there are records under "{name}". To reach them, add '
        f"`--agent {shlex.quote(name)}`; to keep that name, set ACC_GUARD_AGENT={shlex.quote(name)}."
        for name in result["earlier_names"]
    ]


def _has_records(repository: Repository, agent: str) -> bool:
    prefixes = (tables.of_agent(kind, agent) for kind in (tables.GROWTH, tables.FACTS, tables.TRACES))
    if any(next(repository.records.scan(prefix), None) for prefix in prefixes):
        return True
    # Episodes have no prefix of their own, and every reader has to look at whose they are.
    return any(episode.agent == agent for episode in repository.episodes)
