"""Getting one usable reply from the model."""

from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage

from acc_guard._faults import fail_open, log
from acc_guard._guard import Guard, healer_for
from acc_guard._healing import advice, frames
from acc_guard._healing.commands import Flow
from acc_guard._healing.noticing import notice
from acc_guard._langchain import runs
from acc_guard._langchain.messages import blocked_reply, pending_answer
from acc_guard.integrations.langchain import _replies


class Exchange:
    """A reply that cannot be used stays in the history, with its answer."""

    def __init__(self, guard: Guard | None, request: ModelRequest[Any]) -> None:
        self._guard = guard
        self._earlier: list[BaseMessage] = []
        self._asked_again = 0
        self.request = request
        self.response: ModelResponse[Any] | None = None
        if answer := pending_answer(request.state["messages"]):
            self._give_up(answer)

    def take(self, response: ModelResponse[Any]) -> Flow[None] | None:
        """Accept a reply. If it has faults, the flow that is returned decides what follows."""
        whole = [*self._earlier, *response.result]
        self.response = ModelResponse(whole, response.structured_response) if self._earlier else response
        reply = next((message for message in reversed(response.result) if isinstance(message, AIMessage)), None)
        return self._mend(reply, response) if reply is not None and _replies.has_faults(reply) else None

    def _mend(self, reply: AIMessage, response: ModelResponse[Any]) -> Flow[None]:
        with fail_open("answering an unparsable call"):
            yield from self._answer(reply, response, _replies.faults_of(reply, self.request.tools))

    def _answer(self, reply: AIMessage, response: ModelResponse[Any], faults: list[Any]) -> Flow[None]:
        config = runs.current_config() or {}
        around = frames.around()
        healer = healer_for(self._guard, around)
        task, scope = runs.turn_in(healer, self.request.state)
        for _, escalation in faults:
            yield from notice(escalation.failure, healer, task, scope)
            for watcher in runs.watchers_of(config):
                watcher.hear([escalation.failure], None)
        # Only tool messages may stand between a reply and the results of its valid calls.
        answers = [_replies.feedback(*fault) for fault in faults if fault[0] or not reply.tool_calls]
        # Providers refuse a history that holds an empty reply.
        added: list[Any] = [
            *(response.result if reply.content or reply.tool_calls or reply.invalid_tool_calls else ()),
            *answers,
        ]
        self._earlier += added
        if reply.tool_calls:
            self.response = ModelResponse(self._earlier, response.structured_response)
        elif self._asked_again >= healer.settings.loops.max_reasks:
            self._give_up(advice.final_answer(faults[0][1]))
        else:
            self._asked_again += 1
            self.request = self.request.override(messages=[*self.request.messages, *added])
            self.response = None

    def _give_up(self, answer: str) -> None:
        log.warning("Ending the run. %s", answer)
        self.response = ModelResponse([*self._earlier, blocked_reply(answer)])
