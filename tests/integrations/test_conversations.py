"""Each way in which a framework is told of a conversation keeps its holds, and shares them with no other."""

from dataclasses import replace

import pytest
from langchain_core.messages import AIMessage

from tests.integrations.drivers import LangChain, OpenAIAgents, PydanticAI
from tests.support.agents import call

pytestmark = pytest.mark.slow

HELD = "could do it twice"


class OpenAIHistory(OpenAIAgents):
    def options(self):
        return {}


class OpenAIConversationId(OpenAIAgents):
    def options(self):
        return {"conversation_id": self.thread}


class OpenAIPreviousResponse(OpenAIAgents):
    def options(self):
        return {"previous_response_id": self.last_response} if self.history else {"auto_previous_response_id": True}


class PydanticHistory(PydanticAI):
    def options(self):
        return {"message_history": self.history}


class PydanticHistoryWithoutIds(PydanticAI):
    def options(self):
        return {"message_history": [replace(each, run_id=None, conversation_id=None) for each in self.history]}


KINDS = [
    OpenAIAgents,
    OpenAIHistory,
    OpenAIConversationId,
    OpenAIPreviousResponse,
    PydanticAI,
    PydanticHistory,
    PydanticHistoryWithoutIds,
]


@pytest.fixture(params=KINDS)
def new_host(request, tmp_path, service):
    (workspace := tmp_path / "work").mkdir()
    return lambda: request.param(workspace, service, request)


@pytest.fixture(params=["unique", "numbered"])
def script(request):
    """Give a turn's calls their ids. Some providers start at `call_0` in each turn."""
    return lambda *steps: [
        {**step, "id": f"call_{number}"} if request.param == "numbered" else step for number, step in enumerate(steps)
    ]


numbered_only = pytest.mark.parametrize("script", ["numbered"], indirect=True)

PAY, ORDERS = call("pay_invoice", invoice="A-1"), call("get_orders")
LOOK, REFUND = call("list_payments", invoice="A-1"), call("refund_order", order="7")


def test_a_hold_lasts_through_later_turns_and_their_pauses_until_its_id_is_quoted(new_host, script, service):
    service.answer("/pay", 504, 200)
    host = new_host()
    host.run(script(PAY))
    host.go_on([], "Thanks.")
    assert HELD in host.go_on(script(REFUND, PAY)).results[-1]
    [write] = host.guard.writes(state="unknown")
    assert host.go_on(script(ORDERS, PAY), f"{write.id} did not happen.").results[-1] == "fine"
    assert service.hits["/pay"] == 2


@numbered_only
def test_an_approved_call_is_held_like_any_other(new_host, script, service):
    service.answer("/refund", 504, 200)
    host = new_host()
    host.run(script(REFUND))
    assert HELD in host.go_on(script(REFUND)).results[0]
    assert service.hits["/refund"] == 1


@numbered_only
def test_conversations_with_the_same_calls_share_no_hold_and_no_result(new_host, script, service):
    service.answer("/pay", 504, 200)
    hosts = {name: new_host() for name in ("Ann", "Bob", "Cy")}
    for name, host in hosts.items():
        host.run(script(ORDERS), f"I am {name}. List my orders.")
    _, *others = (host.go_on(script(PAY), f"Pay it for {name}.").results for name, host in hosts.items())
    assert others == [["fine"], ["fine"]]
    assert HELD in hosts["Ann"].go_on(script(PAY)).results[0]
    assert service.hits["/pay"] == 3


@numbered_only
def test_a_later_turn_may_ask_for_a_finished_write_again(new_host, script, service):
    host = new_host()
    host.run(script(PAY), "Pay it.")
    assert [host.go_on(script(PAY), "Pay it.").results for _ in range(2)] == [["fine"], ["fine"]]
    assert service.hits["/pay"] == 3


@numbered_only
def test_a_look_up_before_the_write_releases_nothing(new_host, script, service):
    service.answer("/pay", 504, 200)
    service.answer("/payments/A-1", 404)
    host = new_host()
    host.run(script(ORDERS, LOOK))
    host.go_on(script(PAY), "Pay it.")
    assert HELD in host.go_on(script(PAY)).results[0]
    assert host.go_on(script(LOOK, PAY)).results[1] == "fine"


@pytest.mark.parametrize("kind", [PydanticAI, PydanticHistory])
def test_pydantic_ais_own_ids_keep_identical_conversations_apart(kind, script, tmp_path, service, request):
    service.answer("/pay", 504, 200)
    first, second = (kind(tmp_path, service, request) for _ in range(2))
    first.run(script(PAY))
    second.run(script(PAY))
    assert HELD in first.go_on(script(PAY)).results[0]
    assert second.go_on(script(PAY)).results == ["fine"]


def test_in_langchain_a_look_up_before_the_write_releases_nothing(tmp_path, service, request):
    service.answer("/pay", 504, 200)
    service.answer("/payments/A-1", 404)

    def numbered(*steps):
        return [AIMessage("", tool_calls=[{**step, "id": f"call_{number}"}]) for number, step in enumerate(steps)]

    host = LangChain(tmp_path, service, request)
    host.run(numbered(ORDERS, LOOK))
    host.go_on(numbered(PAY), "Pay it.")
    host.go_on(numbered(PAY))
    assert service.hits["/pay"] == 1
