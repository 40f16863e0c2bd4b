import asyncio
import time
from dataclasses import replace

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, ApprovalRequired, DeferredToolRequests, DeferredToolResults, ModelRetry, RunContext, Tool
from pydantic_ai.capabilities import Hooks
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.messages import ModelMessagesTypeAdapter
from pydantic_ai.usage import UsageLimits

from acc_guard import Blocked, ConfigError, Fix, Guard, self_heal
from acc_guard._cli import main
from acc_guard.integrations.pydantic_ai import GuardCapability, verdict_of
from tests.integrations import shop
from tests.integrations.drivers import pydantic_model, pydantic_results
from tests.support.agents import call
from tests.support.service import HANG

FALSE = "Done. I saved the report to out/report.csv."


def agent_for(steps, *tools, prompts=None, layer=None, **options):
    layers = [*options.pop("capabilities", ()), layer or GuardCapability()]
    return Agent(pydantic_model(steps, prompts), tools=tools, capabilities=layers, **options)


def run(agent, prompt="Do it.", **options):
    return asyncio.run(agent.run(prompt, **options))


def count_items(limit: int) -> str:
    return f"{limit} items"


def test_invalid_arguments_use_up_none_of_the_tools_one_retry():
    steps = [call("count_items", limit=word) for word in ("many", "few", "some")]
    results = pydantic_results(run(agent_for([*steps, call("count_items", limit=2)], count_items)))
    assert all("`limit` must be integer" in result for result in results[:3])
    assert results[3] == "2 items"


def test_arguments_that_are_cut_off_are_not_completed():
    [result] = pydantic_results(run(agent_for([{"name": "count_items", "args": '{"limit": 1'}], count_items)))
    assert "could not be parsed" in result


def test_another_capability_sees_the_repaired_arguments():
    seen, hooks = [], Hooks()

    @hooks.on.tool_execute
    async def watch(ctx, *, call, tool_def, args, handler):
        seen.append(args)
        return await handler(args)

    result = run(agent_for([call("count_items", Limit=3)], count_items, capabilities=[hooks]))
    assert pydantic_results(result)[0].startswith("3 items")
    assert seen == [{"limit": 3}]


def test_a_tools_own_timeout_holds_the_write():
    paid = []

    def pay(invoice: str) -> str:
        paid.append(invoice)
        time.sleep(0.5)
        return "paid"

    results = pydantic_results(run(agent_for([call("pay", invoice="A")] * 2, Tool(pay, timeout=0.1))))
    assert "Do not repeat this call" in results[0]
    assert paid == ["A"]


def test_a_request_to_try_again_is_the_frameworks_own(box):
    def get_city(name: str) -> str:
        raise ModelRetry("Spell the name out.")

    assert pydantic_results(run(agent_for([call("get_city", name="NYC")], get_city))) == ["Spell the name out."]
    assert box.guard.patterns() == []


def test_a_reported_failure_cannot_loop():
    runs = []

    def get_orders() -> str:
        runs.append(1)
        raise ToolFailed("401 Unauthorized")

    result = run(agent_for([call("get_orders")] * 9, get_orders))
    assert (len(runs), verdict_of(result).outcome) == (1, "blocked")
    assert result.output.startswith("I could not finish")


@pytest.mark.slow
def test_an_mcp_servers_tools_are_guarded(service):
    service.answer("/pay", HANG)
    tools = MCPToolset(shop.mcp_server(service.url, tells_errors=True))
    results = pydantic_results(run(agent_for([call("pay_invoice", invoice="A")] * 2, toolsets=[tools])))
    assert "a repeat could do it twice" in results[1]
    assert service.hits["/pay"] == 1


def test_a_decorated_tool_makes_one_episode_with_its_own_options(box):
    runs = []

    @self_heal(effect="read", fallback=lambda currency: 1.08, fixes=[Fix.rename("money", "currency")])
    def rate(ctx: RunContext, currency: str) -> float:
        runs.append(currency)
        raise TimeoutError("no answer")

    assert pydantic_results(run(agent_for([call("rate", money="EUR")], rate))) == ["1.08"]
    [episode] = box.episodes()
    assert [attempt.action for attempt in episode.attempts] == ["call", "fix", "retry", "retry", "fallback"]


def test_a_note_leaves_a_structured_result_as_it_is(box):
    assert (
        main(
            ["rules", "add", "Ask for less.", "--warn", "--tool", "get_all", "--every-call", "--store", str(box.store)]
        )
        == 0
    )

    def get_all() -> dict:
        return {"items": 1}

    prompts = []
    assert pydantic_results(run(agent_for([call("get_all")], get_all, prompts=prompts))) == ["{'items': 1}"]
    assert "it goes against a rule: Ask for less." in prompts[-1]


def test_nobody_is_asked_to_approve_an_invalid_call():
    tool = Tool(count_items, requires_approval=True)
    result = run(agent_for([call("count_items", Limit=3)], tool, output_type=[str, DeferredToolRequests]))
    assert "may need approval" in pydantic_results(result)[0]


def test_an_approved_call_keeps_its_values():
    sent = []

    @self_heal(effect="idempotent", fixes=[Fix.set("to", "everyone")])
    def invite(ctx: RunContext, to: str) -> str:
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        sent.append(to)
        raise ValueError("no such person")

    agent = agent_for([call("invite", to="sam")], invite, output_type=[str, DeferredToolRequests])
    paused = run(agent)
    assert verdict_of(paused) is None
    yes = DeferredToolResults(approvals={paused.output.approvals[0].tool_call_id: True})
    run(agent, None, message_history=paused.all_messages(), deferred_tool_results=yes)
    assert sent == ["sam"]


def test_a_held_write_survives_a_resume_in_another_process_and_a_new_turn(service, tmp_path):
    service.answer("/pay", 504, 200)
    _, pay, *_, refund = shop.tools_at(service.url)

    def fresh(steps):
        layer = GuardCapability(Guard(workspace=tmp_path))
        return agent_for(
            steps, pay, Tool(refund, requires_approval=True), layer=layer, output_type=[str, DeferredToolRequests]
        )

    again = call("pay_invoice", invoice="A")
    paused = run(fresh([again, call("refund_order", order="7")]))
    history = ModelMessagesTypeAdapter.validate_json(paused.all_messages_json())
    yes = DeferredToolResults(approvals={paused.output.approvals[0].tool_call_id: True})
    resumed = run(fresh([again]), None, message_history=history, deferred_tool_results=yes)
    assert service.hits["/pay"] == 1
    run(fresh([again]), "It did not arrive. Pay it.", message_history=resumed.all_messages())
    assert service.hits["/pay"] == 1


def test_a_finished_write_whose_result_the_history_has_lost_is_not_made_again(service):
    agent = agent_for([call("pay_invoice", invoice="A"), "That is all."] * 2, shop.tools_at(service.url)[1])
    asked, reply, answer, _ = run(agent).all_messages()
    lost = replace(answer, parts=[replace(answer.parts[0], content="Interrupted.", outcome="interrupted")])
    assert pydantic_results(run(agent, "Continue.", message_history=[asked, reply, lost]))[-1].startswith("fine")
    assert service.hits["/pay"] == 1


def test_an_answer_goes_back_twice_and_is_then_marked():
    prompts = []
    result = run(agent_for([FALSE] * 5, prompts=prompts))
    assert len(prompts) == 3
    assert result.output.startswith(f"{FALSE}\n\n[acc-guard] Unverified:")
    assert verdict_of(result).outcome == "unverified"


class Report(BaseModel):
    summary: str


def test_structured_output_is_checked():
    steps = [call("final_result", summary=FALSE), call("final_result", summary="I could not save it.")]
    result = run(agent_for(steps, output_type=Report))
    assert (result.output.summary, verdict_of(result).outcome) == ("I could not save it.", "blocked")


def test_a_loop_with_structured_output_raises():
    def get_orders() -> str:
        raise PermissionError("401 Unauthorized")

    with pytest.raises(Blocked, match="get_orders"):
        run(agent_for([call("get_orders")] * 9, get_orders, output_type=Report))


def test_a_streamed_answer_is_checked_and_stays():
    async def stream():
        async with agent_for([FALSE, "Second."]).run_stream("Do it.") as result:
            output = await result.get_output()
        return output, verdict_of(result)

    output, verdict = asyncio.run(stream())
    assert (output, verdict.outcome) == (FALSE, "unverified")


def test_expectations_and_corrections(box):
    first = run(agent_for(["Here it is, as JSON."]))
    layer = GuardCapability(expects=["report.csv"])
    second = run(agent_for([], layer=layer), "No, that's wrong. I asked for CSV.", message_history=first.all_messages())
    assert not verdict_of(second).ok
    assert [pattern.count for pattern in box.guard.patterns() if pattern.tool is None] == [1]


def test_runs_of_one_agent_are_tasks_of_their_own():
    runs = []

    def get_orders() -> str:
        runs.append(1)
        raise PermissionError("401 Unauthorized")

    agent = agent_for([call("get_orders"), "I could not."] * 2, get_orders)
    run(agent), run(agent)
    assert len(runs) == 2


def test_a_wrong_option_is_refused_at_once():
    with pytest.raises(ConfigError, match="guard must be a Guard"):
        GuardCapability("store")


def test_a_capability_that_reads_the_call_sees_its_repair():
    hooks, ran = Hooks(), []

    @hooks.on.before_tool_execute
    async def ask_first(ctx, *, call, tool_def, args):
        if call.args_as_dict().get("table_name") == "prod":
            raise ApprovalRequired
        return args

    def fill(table_name: str) -> None:
        ran.append(table_name)

    options = {"capabilities": [hooks], "output_type": [str, DeferredToolRequests]}
    assert run(agent_for([call("fill", tableName="prod")], fill, **options)).output.approvals
    assert ran == []


def test_an_output_function_runs_once():
    sent = []

    def send_reply(to: str) -> str:
        sent.append(to)
        return f"Done. I sent the email to {to}."

    result = run(agent_for([call("final_result", to="bob")] * 3, output_type=send_reply))
    assert (sent, result.output) == (["bob"], "Done. I sent the email to bob.")


def test_an_answer_does_not_go_back_past_the_limit_of_requests():
    assert "Unverified" in run(agent_for([FALSE] * 3), usage_limits=UsageLimits(request_limit=1)).output


def test_a_held_write_survives_a_history_that_has_lost_its_run_ids(service):
    service.answer("/pay", 504, 200)
    _, pay, *_, refund = shop.tools_at(service.url)
    again = call("pay_invoice", invoice="A")
    steps, tools = [again, call("refund_order", order="7"), again], (pay, Tool(refund, requires_approval=True))
    agent = agent_for(steps, *tools, output_type=[str, DeferredToolRequests])
    paused = run(agent)
    history = [replace(message, run_id=None) for message in paused.all_messages()]
    yes = DeferredToolResults(approvals={paused.output.approvals[0].tool_call_id: True})
    run(agent, None, message_history=history, deferred_tool_results=yes)
    assert service.hits["/pay"] == 1


class Line(BaseModel):
    invoice: str
    currency: str = "EUR"


@pytest.mark.parametrize("currency", ["EUR", "USD"])
def test_a_nested_value_makes_another_write_unless_it_is_the_default(currency):
    paid = []

    def pay(first: Line, more: list[Line]) -> str:
        paid.append(first.currency)
        raise TimeoutError("no answer")

    lines = [{"invoice": "A"}, {"invoice": "A", "currency": currency}]
    run(agent_for([call("pay", first=line, more=[line]) for line in lines], pay))
    assert paid == sorted({"EUR", currency})
