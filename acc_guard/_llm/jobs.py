"""A model of its own for each of the memory's jobs."""

from collections.abc import Mapping
from typing import Any

from acc_guard._errors import ConfigError
from acc_guard._llm.chain import Models
from acc_guard._llm.chat import is_chat_model

JOBS = ("grading", "duplicates", "filing", "distilling")
DEFAULT = "default"


def variable_of(job: str) -> str:
    return f"ACC_MODELS_{job.upper()}"


def chat_models_in(given: object) -> dict[str, Any]:
    """``Guard(model=...)``, by job."""
    models = dict(given) if isinstance(given, Mapping) else {} if given is None else {DEFAULT: given}
    for job, model in models.items():
        if job not in (DEFAULT, *JOBS):
            raise ConfigError(
                f"model must be a LangChain chat model, or a dict of them by job: {DEFAULT}, {', '.join(JOBS)}"
            )
        if not is_chat_model(model):
            raise ConfigError(
                f"model must be a LangChain chat model, not {type(model).__name__}: "
                "make one with init_chat_model(name), or put a command in ACC_MODELS"
            )
    return models


class Jobs:
    """Commands come from variables, never from a settings file: a cloned workspace must not choose what runs."""

    def __init__(self, chat_models: Mapping[str, Any] | None = None, *, timeout: float) -> None:
        given = chat_models or {}
        self._own = {job: Models(given.get(job), timeout=timeout, variable=variable_of(job)) for job in JOBS}
        self._general = Models(given.get(DEFAULT), timeout=timeout)

    def of(self, job: str) -> Models:
        """The job's own models, else the general ones. It is false when there are none."""
        return self._own[job] or self._general
