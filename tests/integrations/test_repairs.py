"""A call with exactly one meaning is repaired where that is safe, and its nearest unsafe neighbour is left alone."""

import asyncio
import json
from contextlib import suppress

import pytest
from agents import ModelBehaviorError
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition

from acc_guard import Guard, self_heal
from acc_guard._cli import main
from acc_guard._healing.drivers import catch_up
from acc_guard.integrations.langchain import GuardMiddleware, guarded_tool_node
from tests.integrations import drivers
from tests.integrations.drivers import HOSTS
from tests.support.agents import Model, call

AGENTS = ["LangChain", "OpenAI Agents", "pydantic-ai", "task.wrap"]
in_agents = pytest.mark.parametrize("host", AGENTS, indirect=True)


class OwnGraph(drivers.Host):
    """A graph that is built by hand around `guarded_tool_node`, which sees a call only once it has its tool."""

    def turn(self, steps, prompt):
        model, graph = Model(steps), StateGraph(MessagesState)
        graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
        graph.add_node("tools", guarded_tool_node(self.tools, guard=self.guard))
        graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
        messages = graph.compile().invoke({"messages": [prompt]})["messages"]
        return drivers.Seen([message.text for message in messages if message.type == "tool"])


KINDS = {**{name: kind for name, (kind, _) in HOSTS.items()}, "guarded_tool_node": OwnGraph}
IN_PROCESS = [*AGENTS, "guarded_tool_node", "MCPServer", "FastMCP"]
also_through_the_proxy = pytest.mark.parametrize(
    "host", [*IN_PROCESS, pytest.param("MCP proxy", marks=pytest.mark.slow)], indirect=True
)


@pytest.fixture(params=IN_PROCESS)
def host(request, tmp_path, service):
    (workspace := tmp_path / "work").mkdir()
    host = KINDS[request.param](workspace, service, request)
    host.ran = ran = []

    def subscribe(topic: str) -> str:
        """Subscribe."""
        ran.append(topic)
        return "fine"

    def github__create_issue(title: str, labels: list[str]) -> str:
        """Create an issue."""
        ran.append((title, labels))
        return "fine"

    def list_notes(folder: str = "all") -> str:
        """List notes."""
        ran.append(folder)
        return "fine"

    def translate(input: str = "", to: str = "en") -> str:
        """Translate."""
        ran.append((input, to))
        return "fine"

    host.tools = [subscribe, github__create_issue, list_notes, translate, *host.tools]
    return host


@in_agents
@pytest.mark.parametrize("name", ["functions.subscribe", "default_api:subscribe", "Subscribe", "tools/SUBSCRIBE"])
def test_a_name_with_a_providers_prefix_or_in_another_case_runs(host, name):
    assert host.run([call(name, topic="news")]).results == ["fine"]
    assert host.ran == ["news"]


@in_agents
def test_a_name_without_its_namespace_or_in_camel_case_runs(host):
    host.run([call("create_issue", title="Hi", labels=[]), call("listNotes")])
    assert host.ran == [("Hi", []), "all"]


@in_agents
@pytest.mark.parametrize(
    "name", ["unsubscribe", "un_subscribe", "functions.unsubscribe", "staging.subscribe", "mcp__other__subscribe"]
)
def test_a_similar_name_or_another_servers_is_left_alone(host, name):
    host.run([call(name, topic="news")])
    assert host.ran == []


@in_agents
@pytest.mark.parametrize("name", ["create_issue", "jira__create_issue"])
def test_a_name_that_fits_two_servers_or_a_third_is_left_alone(host, name):
    def gitlab__create_issue(title: str, labels: list[str]) -> str:
        """Create an issue."""
        host.ran.append(title)

    host.tools.insert(0, gitlab__create_issue)
    host.run([call(name, title="Hi", labels=[])])
    assert host.ran == []


@pytest.mark.parametrize("host", ["guarded_tool_node", "MCPServer", "FastMCP"], indirect=True)
def test_nothing_is_renamed_where_it_may_have_been_approved_by_name_already(host):
    host.run([call("functions.subscribe", topic="news")])
    assert host.ran == []


@pytest.mark.parametrize("host", AGENTS[:3], indirect=True)
def test_a_repaired_call_needs_its_approval(host, service):
    seen = host.run([call("functions.Refund_Order", input={"order": "7"})])
    assert (seen.asked, service.hits["/refund"]) == (1, 1)


@pytest.mark.parametrize("inside", [{"folder": "plans"}, '{"folder": "plans"}', "{'folder': 'plans'}"])
@pytest.mark.parametrize("envelope", ["input", "arguments"])
def test_an_envelope_is_opened_even_where_no_argument_is_required(host, envelope, inside):
    host.run([call("list_notes", **{envelope: inside})])
    assert host.ran == ["plans"]


def test_a_real_argument_named_input_is_no_envelope(host):
    host.run([call("translate", input='{"to": "fr"}'), call("translate", input={"to": "fr"})])
    assert host.ran[0] == ('{"to": "fr"}', "en")
    assert [to for _, to in host.ran if to != "en"] == []


@pytest.mark.parametrize(
    "arguments",
    [{"input": {"input": {"topic": "a"}}}, {"input": {"topic": "a"}, "dry_run": True}, {"input": '{"topic": "a'}],
)
def test_two_envelopes_one_among_other_arguments_and_a_cut_one_are_left_alone(host, arguments):
    host.run([call("subscribe", **arguments)])
    assert host.ran == []


def test_a_list_in_pythons_notation_is_read_and_a_text_that_looks_like_one_is_not(host):
    host.run([call("github__create_issue", title="['a', 'b']", labels="""['None', "it's", 'a\\\\b']""")])
    assert host.ran == [("['a', 'b']", ["None", "it's", "a\\b"])]


@pytest.mark.parametrize("host", ["task.wrap"], indirect=True)
@pytest.mark.parametrize("labels", ["['a' 'b']", "['a', 'b'", "['C:\\dir']", "{'a', 'b'}", "[str(1)]", "[b'a']"])
def test_what_python_could_read_in_another_way_is_left_alone(host, labels):
    host.run([call("github__create_issue", title="Hi", labels=labels)])
    assert host.ran == []


@pytest.mark.parametrize("host", ["task.wrap"], indirect=True)
@pytest.mark.parametrize(
    "labels", [r"['C:\new\temp']", r"['src\tests']", r"['lib\x64']", r'["C:\new\temp"]', r'["..\build"]']
)
def test_a_backslash_that_may_be_part_of_a_path_is_not_read_as_an_escape(host, labels):
    host.run([call("github__create_issue", title="Hi", labels=each) for each in (labels, r'["a\nb", "C:\\new"]')])
    assert host.ran == [("Hi", ["a\nb", r"C:\new"])]


def misspelt(host, name):
    return name if isinstance(host, drivers.Mcp | OwnGraph) else f"functions.{name}"


@also_through_the_proxy
def test_a_rule_sees_the_repaired_call(host, service):
    words = ["--block", "--tool", "send_message", "--argument", "channel", "--contains", "#all"]
    assert main(["rules", "add", "Never write to #all.", *words, "--workspace", str(host.workspace)]) == 0
    host.run([call(misspelt(host, "send_message"), input={"channel": name, "text": "Hi"}) for name in ("#all", "#ops")])
    assert service.hits["/send"] == 1


@also_through_the_proxy
def test_the_ledger_sees_the_repaired_call(host, service):
    service.answer("/pay", 504, 200)
    wrapped = call(misspelt(host, "pay_invoice"), arguments='{"invoice": "A-1"}')
    host.run([wrapped, call("pay_invoice", invoice="A-1"), wrapped, "I could not confirm it."])
    assert service.hits["/pay"] == 1
    assert [write.tool for write in host.guard.writes(state="unknown")] == ["pay_invoice"]


@in_agents
def test_nothing_is_repaired_while_the_guard_only_observes(host):
    host.guard = Guard(workspace=host.workspace, config={"mode": "observe"})
    with suppress(ModelBehaviorError):  # The OpenAI SDK ends the run, as it does with no guard.
        host.run([call("functions.subscribe", topic="news")])
    assert host.ran == []


WRONG_CALLS = {
    "name": ("functions.subscribe", {"topic": "news"}),
    "envelope": ("subscribe", {"input": {"topic": "news"}}),
    "envelope of options": ("list_notes", {"input": {"folder": "plans"}}),
    "notation": ("github__create_issue", {"title": "Hi", "labels": "['bug']"}),
}


def printed(host, capsys, *words):
    catch_up()
    capsys.readouterr()
    assert main([*words, "--workspace", str(host.workspace)]) == 0
    return capsys.readouterr().out


@in_agents
def test_the_status_and_the_report_count_each_repair(host, capsys):
    host.run([call("subscribe", topic="news"), *(call(name, **given) for name, given in WRONG_CALLS.values())])
    status = json.loads(printed(host, capsys, "status", "--json"))
    assert status["repairs"] == {"total": 4, "by_tool": {"subscribe": 2, "list_notes": 1, "github__create_issue": 1}}
    assert (status["would_have"]["total"], status["patterns"]["total"]) == (0, 0)
    assert "4 repaired" in printed(host, capsys, "status")
    assert "4 calls had a wrong name or form" in printed(host, capsys, "report", "-")


@pytest.mark.parametrize("kind", WRONG_CALLS)
def test_a_repair_that_is_left_undone_is_shown_once_even_to_a_reader_in_another_mode(host, capsys, kind):
    is_renamed = kind != "name" or not isinstance(host, drivers.Mcp | OwnGraph)
    host.guard = Guard(workspace=host.workspace, config={"mode": "observe"})
    with suppress(ModelBehaviorError):
        host.run([call(WRONG_CALLS[kind][0], **WRONG_CALLS[kind][1])])
    status = json.loads(printed(host, capsys, "status", "--json"))
    assert (status["would_have"]["by_act"]["repair"], status["repairs"]["total"]) == (is_renamed, 0)
    if is_renamed:
        assert status["would_have"]["total"] == 1
        assert "it would have made 1 repair" in printed(host, capsys, "status")
        assert "1 repair" in printed(host, capsys, "report", "-")


@pytest.mark.parametrize("host", ["LangChain"], indirect=True)
def test_a_person_is_shown_the_repaired_call_and_can_refuse_it(host):
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command

    reply = AIMessage("", invalid_tool_calls=[{"name": "Subscribe", "args": "{'topic': 'news'}", "id": "call-a"}])
    layers = [HumanInTheLoopMiddleware({"subscribe": True}), GuardMiddleware(host.guard)]
    agent = create_agent(Model([reply]), host.tools, middleware=layers, checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "1"}}
    [asked] = agent.invoke({"messages": ["Do it."]}, config)["__interrupt__"][0].value["action_requests"]
    agent.invoke(Command(resume={"decisions": [{"type": "reject"}]}), config)
    assert (asked["name"], asked["args"], host.ran) == ("subscribe", {"topic": "news"}, [])


@pytest.mark.parametrize("host", ["OpenAI Agents"], indirect=True)
def test_a_streamed_run_is_repaired_and_a_plain_runner_is_not(host):
    from agents import Agent, Runner, function_tool

    from acc_guard.integrations.openai_agents import GuardedRunner

    async def is_secret(context, arguments, call_id):
        return arguments.get("topic") == "secrets"

    def agent():
        steps = [call("functions.subscribe", input={"topic": topic}) for topic in ("news", "secrets")]
        tool = function_tool(host.tools[0], needs_approval=is_secret)
        return Agent("clerk", model=drivers.openai_model(steps), tools=[tool])

    async def stream():
        result = GuardedRunner(host.guard).run_streamed(agent(), "Do it.")
        _ = [event async for event in result.stream_events()]
        return result

    assert len(asyncio.run(stream()).interruptions) == 1
    with pytest.raises(ModelBehaviorError):
        asyncio.run(Runner.run(agent(), "Do it."))
    assert host.ran == ["news"]


@pytest.mark.parametrize("host", ["pydantic-ai"], indirect=True)
def test_a_streamed_reply_is_repaired_in_pydantic_ai(host):
    from pydantic_ai import Agent

    from acc_guard.integrations.pydantic_ai import GuardCapability

    model = drivers.pydantic_model([call("functions.subscribe", input={"topic": "news"})])

    async def stream():
        async with Agent(model, tools=host.tools, capabilities=[GuardCapability(host.guard)]).run_stream("Go.") as run:
            await run.get_output()

    asyncio.run(stream())
    assert host.ran == ["news"]


@pytest.mark.parametrize("host", ["pydantic-ai"], indirect=True)
def test_a_structured_answer_is_left_to_pydantic_ai_and_is_not_counted(host, capsys):
    from pydantic_ai import Agent

    from acc_guard.integrations.pydantic_ai import GuardCapability

    model = drivers.pydantic_model([call("functions.final_result", response=1), call("final_result", response=2)])
    assert asyncio.run(Agent(model, output_type=int, capabilities=[GuardCapability(host.guard)]).run("Go.")).output == 2
    assert json.loads(printed(host, capsys, "status", "--json"))["repairs"]["total"] == 0


def test_a_learned_rename_does_not_pass_an_envelope_as_a_value(box):
    @self_heal(guard=box.guard)
    def search_notes(query: str):
        return query

    with box.guard.task():
        with pytest.raises(TypeError):
            search_notes(input="plans")
        search_notes(query="plans")
    with box.guard.task():
        assert search_notes(input="ideas") == "ideas"
        assert search_notes(input='{"query": "dates"}') == "dates"
