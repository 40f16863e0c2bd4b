import asyncio
import pickle
import sys

import pytest
from agents import (
    Agent,
    ModelSettings,
    RunConfig,
    RunContextWrapper,
    RunHooks,
    Runner,
    RunState,
    SQLiteSession,
    ToolGuardrailFunctionOutput,
    Usage,
    function_tool,
    handoff,
    tool_input_guardrail,
)
from agents.extensions.handoff_filters import remove_all_tools
from agents.mcp import MCPServerStdio
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from pydantic import BaseModel

from acc_guard import Blocked, Escalation, Guard, self_heal
from acc_guard._cli import main
from acc_guard.integrations.openai_agents import GuardedRunner, verdict_of
from tests.integrations import shop
from tests.integrations.drivers import openai_model, openai_results, user
from tests.support.agents import call
from tests.support.service import HANG

FALSE = "Done. I saved the report to out/report.csv."


def agent_for(steps, *tools, name="clerk", **options):
    tools = [tool if hasattr(tool, "on_invoke_tool") else function_tool(tool) for tool in tools]
    return Agent(name, model=openai_model(steps), tools=tools, **options)


def run(agent, given="Do it.", runner=None, **options):
    return asyncio.run((runner or GuardedRunner()).run(agent, given, **options))


def count_items(limit: int, unit: str = "items") -> str:
    return f"{limit} {unit}"


def get_orders() -> str:
    raise PermissionError("401 Unauthorized: private detail")


def test_invalid_arguments_are_named_or_repaired():
    steps = [call("count_items", limit="many"), call("count_items", Limit=2), {"name": "count_items", "args": '{"li'}]
    named, repaired, unparsable = openai_results(run(agent_for(steps, count_items)))
    assert "`limit` must be integer" in named
    assert repaired.startswith("2 items")
    assert "could not be parsed" in unparsable


def test_a_tool_that_does_not_exist_does_not_end_the_run():
    assert "count_things" in openai_results(run(agent_for([call("count_things")], count_items)))[0]


def test_a_tools_own_timeout_holds_the_write():
    paid = []

    @function_tool(timeout=0.1)
    async def pay(invoice: str) -> str:
        paid.append(invoice)
        await asyncio.sleep(5)

    assert "Do not repeat this call" in openai_results(run(agent_for([call("pay", invoice="A")] * 2, pay)))[0]
    assert paid == ["A"]


def test_an_authors_wording_stands_in_for_the_error():
    tool = function_tool(get_orders, failure_error_function=lambda context, error: "The shop is closed.")
    results = openai_results(run(agent_for([call("get_orders")] * 2, tool)))
    assert results[0].startswith("The shop is closed.\n\n[acc-guard]")
    assert "private detail" not in "".join(results)


def test_an_author_can_have_an_error_end_the_run():
    with pytest.raises(Exception, match="401") as raised:
        run(agent_for([call("get_orders")], function_tool(get_orders, failure_error_function=None)))
    assert Escalation.of(raised.value).category == "auth_or_config"


def test_a_decorated_tool_makes_one_episode_with_its_own_options(box):
    @self_heal(effect="read", fallback=lambda currency: 1.08)
    def rate(context: RunContextWrapper, currency: str) -> float:
        raise TimeoutError("no answer")

    assert openai_results(run(agent_for([call("rate", currency="EUR")], rate)))[0].startswith("1.08")
    [episode] = box.episodes()
    assert [attempt.action for attempt in episode.attempts] == ["call", "retry", "retry", "fallback"]


def test_a_repair_does_not_go_around_a_conditional_approval():
    async def above_ten(context, arguments, call_id):
        return arguments.get("limit", 0) > 10

    ran = []

    @function_tool(needs_approval=above_ten)
    def delete_items(limit: int = 1) -> str:
        ran.append(limit)
        return "deleted"

    run(agent_for([call("delete_items", limit=5)], delete_items))
    for arguments in ({"Limit": 500}, {"limit": 500}):
        run(agent_for([call("delete_items", **arguments)], delete_items))
    assert ran == [5]


@pytest.mark.parametrize("wrap", [lambda agent: agent, handoff])
def test_the_agent_of_a_handoff_is_guarded(wrap):
    second = agent_for([call("get_orders")] * 9, get_orders, name="shop")
    result = run(agent_for([call("transfer_to_shop")], handoffs=[wrap(second)]))
    assert result.final_output.startswith("I could not finish")
    assert verdict_of(result).outcome == "blocked"


def test_a_hold_survives_a_handoff_that_hides_the_history(service):
    service.answer("/pay", 504, 200)
    pay, again = shop.tools_at(service.url)[1], call("pay_invoice", invoice="A")
    history = run(agent_for([again], pay)).to_input_list()
    second = handoff(agent_for([again], pay, name="shop"), input_filter=remove_all_tools)
    run(agent_for([call("transfer_to_shop")], handoffs=[second]), [*history, user("Continue.")])
    assert service.hits["/pay"] == 1


def test_the_providers_ids_of_its_replies_keep_identical_conversations_apart(service):
    service.answer("/pay", 504, 200)
    pay = function_tool(shop.tools_at(service.url)[1])

    def turn(history, reply):
        asked = function_call("pay_invoice", {"invoice": "A"}, call_id="call_0")
        asked.provider_data = {"response_id": reply}
        model = ScriptedModel([[asked], [assistant_message("That is all.")]])
        return run(Agent("clerk", model=model, tools=[pay]), [*history, user("Pay it.")]).to_input_list()

    first, _ = turn([], "chatcmpl-1"), turn([], "chatcmpl-2")
    assert "could do it twice" in turn(first, "chatcmpl-3")[-2]["output"]
    assert service.hits["/pay"] == 2


def test_a_call_that_the_provider_marks_as_incomplete_does_not_run():
    cut = function_call("get_orders", "", call_id="cut").model_copy(update={"status": "incomplete"})
    model = ScriptedModel([[cut], [assistant_message("That is all.")]])
    assert "broke off" in openai_results(run(Agent("clerk", model=model, tools=[function_tool(get_orders)])))[0]


@pytest.mark.parametrize("in_config", [False, True])
@pytest.mark.parametrize(("used", "runs"), [(50, []), (49, ["all"])])
def test_an_empty_call_does_not_run_if_its_reply_used_up_the_tokens(used, runs, in_config):
    made, settings = [], {"model_settings": ModelSettings(max_tokens=50)}

    def refund(order: str = "all") -> None:
        made.append(order)

    empty = function_call("refund", "", call_id="cut").model_copy(update={"status": None})
    model = ScriptedModel([ModelStep([empty], usage=Usage(output_tokens=used)), [assistant_message("That is all.")]])
    agent = Agent("clerk", model=model, tools=[function_tool(refund)], **({} if in_config else settings))
    run(agent, run_config=RunConfig(**(settings if in_config else {})))
    assert made == runs


def test_a_plain_runner_is_as_it_was():
    agent = agent_for([call("get_orders"), "No."] * 2, get_orders)
    run(agent)
    assert openai_results(asyncio.run(Runner.run(agent, "Do it."))) == ["An error occurred while running the tool."]
    assert agent.clone(name="twin").tool_use_behavior == "run_llm_again"


@pytest.mark.slow
def test_an_mcp_servers_tools_are_guarded(service):
    service.answer("/pay", HANG)

    async def talk():
        async with MCPServerStdio(
            {"command": sys.executable, "args": [shop.__file__, service.url]}, client_session_timeout_seconds=60
        ) as server:
            agent = agent_for([call("pay_invoice", invoice="A")] * 2, mcp_servers=[server])
            return await GuardedRunner().run(agent, "Do it.")

    assert "a repeat could do it twice" in openai_results(asyncio.run(talk()))[1]
    assert service.hits["/pay"] == 1


BUSY_ONCE = """
from mcp.server import MCPServer
from mcp.types import CallToolResult, TextContent

server, answers = MCPServer("shop"), [("The bank has a rate limit, so try again later.", True), ("Paid.", False)]

@server.tool()
def pay_invoice(invoice: str) -> CallToolResult:
    text, is_error = answers.pop(0)
    return CallToolResult(content=[TextContent(type="text", text=text)], is_error=is_error)

server.run()
"""


@pytest.mark.slow
@pytest.mark.parametrize("is_prefetched", [False, True])
def test_an_mcp_write_that_the_server_flags_is_not_done_and_its_repeat_runs(is_prefetched):
    async def talk():
        async with MCPServerStdio(
            {"command": sys.executable, "args": ["-c", BUSY_ONCE]},
            client_session_timeout_seconds=60,
            custom_data_extractor=lambda result: {"flag": result.is_error},
        ) as server:
            agent = agent_for([call("pay_invoice", invoice="A")] * 2, mcp_servers=[server])
            if is_prefetched:
                agent = agent.clone(tools=await agent.get_mcp_tools(RunContextWrapper(None)), mcp_servers=[])
            return await GuardedRunner().run(agent, "Do it.")

    first, second = (item for item in asyncio.run(talk()).new_items if item.type == "tool_call_output_item")
    assert "rate limit" in str(first.output)
    assert "Paid." in str(second.output)
    assert (first.custom_data, second.custom_data) == ({"flag": True}, {"flag": False})


def test_a_held_write_survives_a_resume_in_another_process(service, box):
    service.answer("/pay", 504, 200)
    _, pay, *_, refund = shop.tools_at(service.url)
    again, tools = call("pay_invoice", invoice="A"), (pay, function_tool(refund, needs_approval=True))
    saved = run(agent_for([again, call("refund_order", order="7")], *tools)).to_state().to_string()
    agent = agent_for([again], *tools)
    state = asyncio.run(RunState.from_string(agent, saved))
    state.approve(state.get_interruptions()[0])
    run(agent, state, GuardedRunner(Guard(store=box.store)))
    assert (service.hits["/refund"], service.hits["/pay"]) == (1, 1)


@pytest.mark.parametrize("in_session", [False, True])
def test_an_answer_goes_back_twice_in_one_result(in_session):
    agent = agent_for([call("count_items", limit=1), *[FALSE] * 5], count_items)
    result = run(agent, session=SQLiteSession("1") if in_session else None)
    assert result.final_output.startswith(f"{FALSE}\n\n[acc-guard] Unverified:")
    assert (len(result.raw_responses), result.context_wrapper.usage.requests) == (4, 4)
    kinds = [item.get("role") or item["type"] for item in result.to_input_list()]
    assert kinds == ["user", "function_call", "function_call_output", *["assistant", "user"] * 2, "assistant"]
    assert len(agent.model.calls[-1].input) == len(kinds) - 1


def test_an_answer_does_not_go_back_past_the_limit_of_turns():
    assert verdict_of(run(agent_for([FALSE] * 3), max_turns=1)).outcome == "unverified"


class Report(BaseModel):
    summary: str


def test_structured_output_is_checked_and_its_loop_raises():
    steps = [Report(summary=text).model_dump_json() for text in (FALSE, "I could not save it.")]
    assert run(agent_for(steps, output_type=Report)).final_output.summary == "I could not save it."
    with pytest.raises(Blocked):
        run(agent_for([call("get_orders")] * 9, get_orders, output_type=Report))


def test_a_streamed_run_is_guarded_and_its_answer_checked():
    async def stream():
        result = GuardedRunner().run_streamed(agent_for([call("get_orders"), FALSE], get_orders), "Do it.")
        async for _ in result.stream_events():
            pass
        return result

    result = asyncio.run(stream())
    assert "failed (auth_or_config)" in openai_results(result)[0]
    assert (result.final_output, verdict_of(result).outcome) == (FALSE, "unverified")


def test_the_authors_hooks_and_filter_still_run(box):
    assert main(["rules", "add", "Be brief.", "--store", str(box.store)]) == 0
    seen_by_hooks = []

    class Theirs(RunHooks):
        async def on_tool_end(self, context, agent, tool, result):
            seen_by_hooks.append(result)

        async def on_agent_end(self, context, agent, output):
            seen_by_hooks.append(output)

    def sign(data):
        data.model_data.instructions = "Signed."
        return data.model_data

    agent = agent_for([call("count_items", limit=1), "One."], count_items)
    run(agent, hooks=Theirs(), run_config=RunConfig(call_model_input_filter=sign))
    assert seen_by_hooks == ["1 items", "One."]
    assert agent.model.calls[0].system_instructions.startswith("Signed.\n\n[acc-guard] Lessons")


def test_a_correction_is_counted_but_not_our_own_feedback(box):
    first = run(agent_for([FALSE, "I could not save it. Here it is as JSON."]))
    run(agent_for([]), [*first.to_input_list(), {"role": "user", "content": "No, that's wrong. I asked for CSV."}])
    assert [pattern.count for pattern in box.guard.patterns() if pattern.tool is None] == [1]


def test_an_agent_inside_a_tool_shares_the_task(service):
    service.answer("/pay", 504, 200)
    pay, again = shop.tools_at(service.url)[1], call("pay_invoice", invoice="A")
    inner = agent_for([again, "I could not."], pay, name="inner")
    run(agent_for([again, call("ask", input="Pay A.")], pay, inner.as_tool("ask", "Ask a colleague.")))
    assert service.hits["/pay"] == 1


def test_a_repair_does_not_go_around_an_input_guardrail():
    @tool_input_guardrail
    def not_all(data):
        allowed = '"limit":500' not in data.context.tool_arguments
        return ToolGuardrailFunctionOutput.allow() if allowed else ToolGuardrailFunctionOutput.reject_content("No.")

    tool = function_tool(count_items, tool_input_guardrails=[not_all])
    assert "500 items" not in openai_results(run(agent_for([call("count_items", Limit=500)], tool)))[0]


def test_a_send_back_forces_no_call_again():
    agent = agent_for(
        [call("count_items", limit=1), FALSE], count_items, model_settings=ModelSettings(tool_choice="required")
    )
    run(agent)
    assert [each.model_settings.tool_choice for each in agent.model.calls] == ["required", None, "auto"]


def test_a_tools_result_that_ends_the_run_does_not_go_back():
    def save() -> str:
        return FALSE

    agent = agent_for([call("save")] * 3, save, tool_use_behavior="stop_on_first_tool")
    assert (run(agent).final_output, len(agent.model.calls)) == (FALSE, 1)


def test_a_send_back_that_runs_out_of_turns_keeps_the_answer():
    result = run(agent_for([FALSE, call("count_items", limit=1)], count_items), max_turns=2)
    assert result.final_output.startswith(f"{FALSE}\n\n[acc-guard] Unverified:")


def test_an_agent_still_pickles_and_compares():
    other = Agent("other")
    run(agent_for(["Hello."], handoffs=[other]))
    assert other == pickle.loads(pickle.dumps(other)) == Agent("other") == other
