"""Adding the briefing to the system message of each model call."""

import threading
from collections import OrderedDict
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import SystemMessage

from acc_guard._faults import fail_open
from acc_guard._guard import Guard, healer_for
from acc_guard._healing import background, frames
from acc_guard._healing.task import MAX_REMEMBERED_TASKS
from acc_guard._langchain import runs
from acc_guard._patterns.briefing import HEAD, compose

# Not on the middleware, since a program may build its agent anew to resume a run.
_of_runs: OrderedDict[object, str] = OrderedDict()
_lock = threading.Lock()


def known(request: ModelRequest[Any]) -> str | None:
    """The briefing of this run, if it has one. It never changes within a run, or the prompt cache would be lost."""
    return _of_runs.get(request.state.get(runs.TASK_KEY))


def made(guard: Guard | None, request: ModelRequest[Any]) -> str:
    """This reads the store."""
    text = ""
    with fail_open("writing the briefing"):
        background.catch_up()
        core = healer_for(guard, frames.around())
        text = str(
            compose(
                core.repository.within(runs.turn_in(core, request.state)[1]), tools=set(map(_name_of, request.tools))
            )
        )
    if run := request.state.get(runs.TASK_KEY):
        with _lock:
            text = _of_runs.setdefault(run, text)
            if len(_of_runs) > MAX_REMEMBERED_TASKS:
                _of_runs.popitem(last=False)
    return text


def added(request: ModelRequest[Any], text: str) -> ModelRequest[Any]:
    """It goes to the model only, never into the state, so no transcript takes it for the user's words."""
    if not text:
        return request
    # Some providers refuse a second system message.
    if request.system_message is None and request.messages and isinstance(first := request.messages[0], SystemMessage):
        return request.override(messages=[_extended(first, text), *request.messages[1:]])
    return request.override(system_message=_extended(request.system_message or SystemMessage(""), text))


def _extended(message: SystemMessage, text: str) -> SystemMessage:
    """At the end, so that a cached prefix stays as it is."""
    if HEAD in message.text:  # The author has put `guard.briefing()` there.
        return message
    content: Any = message.content
    if isinstance(content, str):
        return message.model_copy(update={"content": f"{content}\n\n{text}" if content else text})
    return message.model_copy(update={"content": [*content, {"type": "text", "text": f"\n\n{text}"}]})


def _name_of(tool: Any) -> str:
    """A provider's own tool is a dict."""
    if isinstance(tool, dict):
        return str(tool.get("name") or (tool.get("function") or {}).get("name") or tool.get("type"))
    return str(tool.name)
