"""The models that are configured, tried in order."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from acc_guard import _clock
from acc_guard._failures import inert
from acc_guard._failures.redact import redact
from acc_guard._faults import log
from acc_guard._llm.chat import Chat
from acc_guard._llm.model import Model, NoAnswer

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
        from acc_guard._llm.prompts import compose
        from acc_guard._llm.replies import answer_in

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
        cause = inert.line(f"{redact(model.name)} {redact(how)}", _MAX_CAUSE)
        length = self._streak(model, schema).length + 1
        rest = min(_FIRST_REST * 2 ** min(length - _PATIENCE, 10), _LONGEST_REST) if length >= _PATIENCE else -1.0
        self._streaks[model, schema] = _Streak(length, _clock.current.monotonic() + rest, cause)
        if model not in self._reported:
            self._reported.add(model)
            log.warning("%s", cause)
