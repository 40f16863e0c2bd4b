"""A job's questions to its model, within one run."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from acc_guard._memory.bank import Bank


class Questions:
    def __init__(self, bank: Bank, job: str, *, may_wait: bool) -> None:
        self._models, self._schema = bank.models.of(job), f"{job}-reply"
        self._grant = partial(bank.grant, job)
        self._left = bank.settings.memory.model_calls if may_wait and self._models else 0

    def ask(self, question: str, texts: Mapping[str, str]) -> dict[str, Any]:
        """Empty when there is no model, no call left or no answer, and the rules must decide."""
        if self._left <= 0 or not self._grant(1):
            return {}
        self._left -= 1
        return self._models.ask(question, self._schema, texts) or {}
