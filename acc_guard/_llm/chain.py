"""The models that are configured, tried in order."""

import contextvars
import json
import os
import sys
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from acc_guard import _clock
from acc_guard._failures import escape
from acc_guard._failures.classify import classify_failure
from acc_guard._failures.redact import redact
from acc_guard._faults import log
from acc_guard._records.errors import ConfigError

# What the chain needs of each model in it.

MAX_REPLY = 200_000
"""Bytes from a command, characters from a chat model."""


class NoAnswer(Exception):
    """A model gave nothing usable. The message continues a sentence that starts with its name."""


class Model(Protocol):
    @property
    def name(self) -> str: ...

    def reply(self, prompt: str, timeout: float) -> str:
        """Raises NoAnswer."""


# A LangChain chat model, called apart from any run that is going on.


def is_chat_model(given: object) -> bool:
    """Any Runnable but a tool, since ``bind``, ``with_retry`` and ``with_fallbacks`` each give another class."""
    # Whoever made one has imported its module, so nothing needs loading to say no.
    runnable = getattr(sys.modules.get("langchain_core.runnables.base"), "Runnable", ())
    tool = getattr(sys.modules.get("langchain_core.tools.base"), "BaseTool", ())
    return isinstance(given, runnable) and not isinstance(given, tool)


class Chat:
    def __init__(self, model: Any) -> None:
        self._model = model
        self.name = f"The chat model ({type(model).__name__})"

    def reply(self, prompt: str, timeout: float) -> str:
        ended: list[str | NoAnswer] = []

        def call() -> None:
            try:
                ended.append(_text_of(self._model.invoke(prompt)))
            except BaseException as error:  # noqa: BLE001  # Nothing above this thread could catch it.
                ended.append(NoAnswer(f"raised {classify_failure(error).message}"))

        # An empty context holds no surrounding run's callbacks or stream. A daemon does not hold up the exit.
        thread = threading.Thread(target=contextvars.Context().run, args=(call,), name="acc-guard-model", daemon=True)
        try:
            thread.start()
        except RuntimeError as error:
            raise NoAnswer(f"could not be called: {error}") from None
        thread.join(timeout)
        if not ended:
            raise NoAnswer(f"did not answer within {timeout:g} s")
        if isinstance(reply := ended[0], NoAnswer):
            raise reply
        if len(reply) > MAX_REPLY:
            raise NoAnswer(f"answered with more than {MAX_REPLY:,} characters")
        return reply


def _text_of(reply: Any) -> str:
    """A message's ``text`` leaves out its reasoning blocks. A mapping comes from ``with_structured_output``."""
    if isinstance(reply, Mapping):
        return json.dumps(dict(reply))
    return reply if isinstance(reply, str) else str(reply.text)


# The models that are configured, tried in order.

_PATIENCE = 3
_FIRST_REST, _LONGEST_REST = 60.0, 3600.0
_MAX_CAUSE = 300


@dataclass(frozen=True, slots=True)
class _Streak:
    """Failures in a row."""

    length: int = 0
    rests_until: float = float("-inf")
    cause: str = ""


class Models:
    """A chat model, then the commands of ``ACC_MODELS``. It is false when there is neither.

    Making one loads nothing, and the variable is read at each use: a mistake in it must not stop a guard from healing.
    """

    def __init__(self, chat_model: Any = None, *, timeout: float, variable: str | None = "ACC_MODELS") -> None:
        self._chat = [] if chat_model is None else [Chat(chat_model)]
        self._timeout, self._variable = timeout, variable
        # By schema too: a model that is too weak for one job may do another.
        self._streaks: dict[tuple[Model, str], _Streak] = {}
        self._reported: set[Model] = set()

    def __bool__(self) -> bool:
        return bool(self._models())

    def ask(self, question: str, schema: str, texts: Mapping[str, str] | None = None) -> dict[str, Any] | None:
        """The first reply that fits the schema, or None. Its strings are the model's: make them inert before use.

        Args:
            question: Our own words, which say what to reply. They hold no example that fits, or an echo would pass.
            schema: The name of one in ``schemas/``. Give it a required key with an underscore: no text can spell that.
            texts: What the question is about, by label. Each is redacted, quoted and, if need be, shortened.
        """
        from acc_guard._llm.prompts import answer_in, compose

        prompt = ""
        for model in self._models():
            if _clock.current.monotonic() < self._streak(model, schema).rests_until:
                continue
            prompt = prompt or compose(question, schema, texts or {})
            try:
                answer = answer_in(model.reply(prompt, self._timeout), schema)
            except NoAnswer as failure:
                self._failed(model, schema, str(failure))
            else:
                self._streaks.pop((model, schema), None)
                return answer
        return None

    def failures(self, schema: str) -> list[str]:
        """For each model whose last try at this job failed, one redacted line that says how."""
        return [cause for model in self._models() if (cause := self._streak(model, schema).cause)]

    def _models(self) -> list[Model]:
        from acc_guard._llm.commands import commands_in

        commands = commands_in(os.environ.get(self._variable, ""), self._variable) if self._variable else ()
        return [*self._chat, *commands]

    def _streak(self, model: Model, schema: str) -> _Streak:
        return self._streaks.get((model, schema), _Streak())

    def _failed(self, model: Model, schema: str, how: str) -> None:
        cause = escape.line(f"{redact(model.name)} {redact(how)}", _MAX_CAUSE)
        length = self._streak(model, schema).length + 1
        rest = min(_FIRST_REST * 2 ** min(length - _PATIENCE, 10), _LONGEST_REST) if length >= _PATIENCE else -1.0
        self._streaks[model, schema] = _Streak(length, _clock.current.monotonic() + rest, cause)
        if model not in self._reported:
            self._reported.add(model)
            log.warning("%s", cause)


# A model of its own for each of the memory's jobs.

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
