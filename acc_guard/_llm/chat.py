"""A LangChain chat model, called apart from any run that is going on."""

import contextvars
import json
import sys
import threading
from collections.abc import Mapping
from typing import Any

from acc_guard._failures.classify import classify
from acc_guard._llm.model import MAX_REPLY, NoAnswer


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
                ended.append(NoAnswer(f"raised {classify(error).message}"))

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
