import asyncio
import itertools
import json
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import httpx2
import pytest
import uvicorn
from fastmcp import FastMCP
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.server import MCPServer, Server
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.types import CallToolResult, ListToolsResult, TextContent, Tool, ToolAnnotations
from typing_extensions import TypedDict

from acc_guard import ConfigError, Guard, self_heal
from acc_guard.integrations.mcp import guard_server
from tests.integrations import shop
from tests.integrations.drivers import ROOT, proxied
from tests.support.service import HANG

PAY, HELD = ("pay_invoice", {"invoice": "A"}), "could do it twice"


def talk(server, *calls, **options):
    """Each call is a name with arguments, or something to do in between."""

    async def session():
        async with Client(server, **options) as client:
            return [await client.call_tool(*each) if isinstance(each, tuple) else each() for each in calls]

    return [result for result in asyncio.run(session()) if result is not None]


def text(result):
    return "\n".join(block.text for block in result.content)


def guarded(kind, *tools):
    server = kind("test")
    for tool in tools:
        server.tool()(tool)
    assert guard_server(server) is server
    return getattr(server, "_mcp_server", server)


def masking_fastmcp(name):
    return FastMCP(name, mask_error_details=True)


@pytest.mark.parametrize("kind", [MCPServer, masking_fastmcp])
def test_what_a_server_hides_stays_hidden(kind):
    def get_orders() -> str:
        raise PermissionError("401 Unauthorized for the table customers_private")

    results = talk(guarded(kind, get_orders), ("get_orders",), ("get_orders",))
    assert all(result.is_error and "(auth_or_config)" in text(result) for result in results)
    assert "customers_private" not in "".join(map(text, results))


@pytest.mark.parametrize("kind", [MCPServer, FastMCP])
def test_a_decorated_tool_makes_one_episode_with_its_own_options(kind, box):
    @self_heal(effect="read", fallback=lambda currency: 1.08)
    def rate(currency: str) -> float:
        raise TimeoutError("no answer")

    [result] = talk(guarded(kind, rate), ("rate", {"currency": "EUR"}))
    assert result.structured_content == {"result": 1.08}
    assert [len(episode.attempts) for episode in box.episodes()] == [4]


def test_a_tools_hints_give_its_effect():
    runs, server = [], MCPServer("test")

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def weather() -> str:
        runs.append(1)
        if len(runs) == 1:
            raise TimeoutError("no answer")
        return "dry"

    assert text(talk(guard_server(server), ("weather",))[0]) == "dry"


def test_a_low_level_server(box):
    async def list_tools(ctx, params):
        return ListToolsResult(tools=[Tool(name="get_orders", input_schema={"type": "object"})])

    async def call_tool(ctx, params):
        if params.arguments:
            raise MCPError(-32603, "401 Unauthorized")
        return CallToolResult(content=[TextContent(type="text", text="fine")])

    server = guard_server(Server("test", on_list_tools=list_tools, on_call_tool=call_tool))
    assert text(talk(server, ("get_orders",))[0]) == "fine"
    with pytest.raises(ExceptionGroup) as raised:
        talk(server, ("get_orders", {"all": True}))
    assert raised.group_contains(MCPError, match="Next action")


@pytest.mark.parametrize(("settings", "lasts"), [("", 86_400), ("[mcp]\nhold_seconds = 1800", 1800)])
def test_a_refusal_lapses_before_a_hold(settings, lasts, service, box, tmp_path):
    service.answer("/orders", 401)
    service.answer("/pay", 504, 200)
    (tmp_path / "acc-guard.toml").write_text(settings)
    server = guard_server(shop.mcp_server(service.url), guard=Guard(workspace=tmp_path))
    both = ("get_orders",), ("pay_invoice", {"invoice": "A"})
    hits = []
    for seconds in (0, 100, 30, lasts - 200, 200):
        box.clock.advance(seconds)
        talk(server, *both)
        hits.append((service.hits["/orders"], service.hits["/pay"]))
    assert hits == [(1, 1), (1, 1), (2, 1), (3, 1), (4, 2)]


@contextmanager
def on_http(server):
    web = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), host="127.0.0.1", port=0, log_level="critical"))
    thread = threading.Thread(target=web.run)
    thread.start()
    try:
        while not web.started and thread.is_alive():
            time.sleep(0.01)
        yield f"http://127.0.0.1:{web.servers[0].sockets[0].getsockname()[1]}/mcp"
    finally:
        web.should_exit = True
        thread.join()


def with_headers(url, headers):
    return streamable_http_client(url, http_client=httpx2.AsyncClient(headers=headers, trust_env=False, verify=False))


def test_one_http_sessions_failure_or_hold_refuses_no_other(service):
    service.answer("/orders", 401)
    service.answer("/pay", 504)
    with on_http(guard_server(shop.mcp_server(service.url))) as url:
        for _ in range(2):
            talk(url, ("get_orders",), ("get_orders",), PAY, PAY, mode="legacy")
    assert (service.hits["/orders"], service.hits["/pay"]) == (2, 2)


@pytest.mark.parametrize("header", ["Authorization", "X-API-Key", "X-User-Id", "Cookie"])
def test_http_clients_without_a_session_are_told_apart_by_their_credentials(header, service):
    service.answer("/pay", 504, 200)
    with on_http(guard_server(shop.mcp_server(service.url))) as url:
        _, bob, cy, ann = (text(talk(with_headers(url, {header: name}), PAY)[0]) for name in ("a", "b", "c", "a"))
    assert (bob, cy, HELD in ann) == ("fine", "fine", True)
    assert service.hits["/pay"] == 3


def test_a_hold_outlives_the_renewal_of_a_token(service):
    class Tokens:
        async def verify_token(self, token):
            return AccessToken(token=token, client_id="app", scopes=[], subject=token.partition("-")[0])

    service.answer("/pay", 504, 200)
    auth = AuthSettings(issuer_url="http://127.0.0.1", resource_server_url=None)
    server = MCPServer("shop", token_verifier=Tokens(), auth=auth, log_level="CRITICAL")
    server.tool()(shop.tools_at(service.url)[1])
    with on_http(guard_server(server)) as url:
        tokens = ("ann-1", "ann-2", "bob-1")
        _, ann, bob = (text(talk(with_headers(url, {"Authorization": f"Bearer {each}"}), PAY)[0]) for each in tokens)
    assert (HELD in ann, bob) == (True, "fine")


def test_http_clients_that_cannot_be_told_apart_share_holds_but_no_results(service):
    service.answer("/pay", 200, 200, 504)
    with on_http(guard_server(shop.mcp_server(service.url))) as url:
        first, second, _, last = map(text, talk(url, *[PAY] * 4))
    assert (first, second, HELD in last) == ("fine", "fine", True)
    assert service.hits["/pay"] == 3


class Receipt(TypedDict):
    number: int


@pytest.mark.parametrize("kind", [MCPServer, FastMCP])
@pytest.mark.parametrize("decorate", [lambda tool: tool, self_heal], ids=["bare", "decorated"])
@pytest.mark.parametrize("modes", [("legacy", "auto"), ("auto", "legacy")])
def test_a_replayed_result_satisfies_the_output_schema(kind, decorate, modes):
    numbers = itertools.count()

    @decorate
    def pay_invoice(invoice: str) -> Receipt:
        return Receipt(number=next(numbers))

    # The client checks each result against the schema.
    first, again = (talk(guarded(kind, pay_invoice), PAY, mode=mode)[0] for mode in modes)
    assert first.structured_content == again.structured_content == {"number": 0}
    assert "nothing was sent again" in text(again)


def test_only_a_server_can_be_guarded_and_only_once():
    with pytest.raises(ConfigError, match="not dict"):
        guard_server({})
    for server in (MCPServer("test"), FastMCP("test")):
        with pytest.raises(ConfigError, match="guarded already"):
            guard_server(guard_server(server))


@pytest.mark.slow
def test_a_client_that_stops_waiting_cannot_pay_twice_through_the_proxy(service, tmp_path):
    service.answer("/pay", HANG, 200)

    async def session():
        async with Client(proxied(tmp_path, sys.executable, shop.__file__, service.url)) as client:
            await client.call_tool("get_orders")
            paying = asyncio.ensure_future(client.call_tool("pay_invoice", {"invoice": "A"}))
            while not service.hits["/pay"]:
                await asyncio.sleep(0.01)
            paying.cancel()
            await asyncio.wait([paying])
            return await client.call_tool("pay_invoice", {"invoice": "A"})

    assert "a repeat could do it twice" in text(asyncio.run(session()))
    assert service.hits["/pay"] == 1


_BANK = """
import json, os, signal, sys
for line in sys.stdin:
    asked, result = json.loads(line), {"tools": []}
    if asked["method"] == "tools/call":
        print("paid", file=sys.stderr, flush=True)
        os.kill(os.getppid() if asked["params"]["arguments"]["invoice"] == "A" else os.getpid(), signal.SIGKILL)
    print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""


@pytest.mark.slow
@pytest.mark.parametrize("invoice", ["A", "B"], ids=["proxy", "server"])
def test_the_proxy_holds_a_write_during_which_it_or_its_server_was_killed(invoice, cli):
    (_, first), (answer, second) = (call_proxy(_BANK, "pay_invoice", {"invoice": invoice}) for _ in range(2))
    assert HELD in answer
    assert ("paid" in first, "paid" in second) == (True, False)


_GUARDED = """
import sys
from acc_guard import Guard, self_heal
from acc_guard.integrations.mcp import guard_server
from {} as Kind
server, pings = Kind("shop"), []

@server.tool()
def pay_invoice(invoice: str) -> str:
    raise TimeoutError("no answer")

@server.tool()
@self_heal(repeatable=True)
def send_ping() -> int:
    pings.append(1)
    return len(pings)

guard_server(server, guard=Guard(workspace=sys.argv[1])).run()
"""


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["mcp.server import MCPServer", "fastmcp import FastMCP"])
def test_the_proxy_leaves_a_write_to_a_server_that_is_guarded_with_the_same_store(kind, tmp_path):
    quiet = {"FASTMCP_SHOW_SERVER_BANNER": "0", "FASTMCP_CHECK_FOR_UPDATES": "off"}
    server = proxied(tmp_path, sys.executable, "-c", _GUARDED.format(kind), tmp_path).model_copy(update={"env": quiet})
    told, held, *pings = map(text, talk(server, PAY, PAY, ("send_ping",), ("send_ping",)))
    [write] = Guard(workspace=tmp_path).writes(state="unknown")
    assert [(each.count("Next action"), write.id in each) for each in (told, held)] == [(1, True)] * 2
    assert pings == ["1", "2"]


_ECHO = """
import json, sys
for line in sys.stdin.buffer:
    if b'"tools/list"' in line:
        print(json.dumps({"jsonrpc": "2.0", "id": json.loads(line)["id"], "result": {"tools": []}}), flush=True)
    elif b'"tools/call"' in line:
        print('{ "id": 7,"result": {"content": [], "n": 1.10}, "jsonrpc": "2.0"}', flush=True)
    else:
        sys.stdout.buffer.write(line)
        sys.stdout.buffer.flush()
print("the server's log", sys.argv[1:], file=sys.stderr)
sys.exit(3)
"""


@pytest.mark.slow
def test_the_proxy_passes_everything_else_through_byte_for_byte(cli):
    others = [
        b"not JSON \xff\n",
        b'{"jsonrpc":"2.0", "id":1,"method":"x/y","params":"' + b"a" * 5_000_000 + b'"}\r\n',
        b"[1]\n",
    ]
    call = json.dumps({"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": {"name": "t"}}).encode() + b"\n"
    command = ("mcp", "proxy", "--", sys.executable, "-c", _ECHO, "--json", "--store", "x", "--", "-h")
    done = cli.process(*command, input=b"".join([*others, call]), timeout=60)
    assert done.stdout == b"".join([*others, b'{ "id": 7,"result": {"content": [], "n": 1.10}, "jsonrpc": "2.0"}\n'])
    assert done.returncode == 3
    assert "the server's log ['--json', '--store', 'x', '--', '-h']" in done.stderr.decode()


@pytest.mark.slow
def test_the_proxy_ends_with_its_server_and_its_server_with_it(cli):
    words = [sys.executable, "-m", "acc_guard", "mcp", "proxy", "--", sys.executable, "-c"]
    with subprocess.Popen([*words, "exit(4)"], stdin=subprocess.PIPE) as proxy:
        assert proxy.wait(60) == 4
    with subprocess.Popen(
        [*words, "print(flush=True); input()"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as proxy:
        proxy.stdout.readline()
        proxy.terminate()
        assert proxy.wait(60) == 128 + 15


def test_the_proxy_names_what_it_cannot_start(cli):
    cli("mcp", "proxy", "--", "no-such-server").refused("no-such-server", "No such file")
    cli("mcp", "proxy").refused("COMMAND")


@pytest.mark.slow
def test_the_guards_own_tools(tmp_path):
    (tmp_path / "TOOLS.md").write_text(
        "`ModuleNotFoundError: No module named 'yaml'` was fixed by pip install pyyaml.\n"
    )
    Guard(workspace=tmp_path).memory.add("Invoices go out on the 5th.")
    words = ["-m", "acc_guard", "mcp", "serve"]
    server = StdioServerParameters(command=sys.executable, args=words, cwd=tmp_path, env={"PYTHONPATH": str(ROOT)})
    *results, bad = talk(
        server,
        ("recall", {"error": "ModuleNotFoundError: No module named 'yaml'"}),
        ("log_mistake", {"pattern": "wrong currency", "mitigation": "Ask first."}),
        ("search_memory", {"query": "invoices"}),
        ("check_done", {"answer": "Done. I saved the report to out/report.csv."}),
        ("check_delivery", {"paths": ["missing.md"]}),
        ("check_cron", {"job": {"name": "x"}}),
        ("check_delivery", {"paths": ["TOOLS.md"], "policy": "nonsense"}),
    )
    recalled, logged, found, *verdicts = (result.structured_content for result in results)
    assert "pip install pyyaml" in recalled["hits"][0]["text"]
    assert (recalled["fixes"], recalled["lessons"]) == ([], [])
    assert (logged["pattern"], logged["count"]) == ("wrong_currency", 1)
    assert found["hits"][0]["text"] == "Invoices go out on the 5th."
    assert [(verdict["ok"], bool(verdict["findings"])) for verdict in verdicts] == [(False, True)] * 3
    assert bad.is_error
    assert "no such file or preset" in text(bad)


def test_a_repair_does_not_go_around_the_authors_middleware():
    async def no_prod(ctx, call_next):
        if ((ctx.params or {}).get("arguments") or {}).get("table_name") == "prod":
            raise MCPError(-32602, "Not that one.")
        return await call_next(ctx)

    server = MCPServer("test", middleware=[no_prod])

    @server.tool()
    def fill(table_name: str) -> str:
        return "filled"

    assert talk(guard_server(server), ("fill", {"tableName": "prod"}))[0].is_error


def test_a_client_that_stops_waiting_holds_a_tool_that_may_write():
    runs = []

    async def fulfil() -> str:
        runs.append(1)
        await asyncio.sleep(30)

    async def session():
        async with Client(guarded(MCPServer, fulfil)) as client:
            waiting = asyncio.ensure_future(client.call_tool("fulfil"))
            while not runs:
                await asyncio.sleep(0.01)
            waiting.cancel()
            await asyncio.wait([waiting])
            await client.list_tools()
            return await client.call_tool("fulfil", read_timeout_seconds=20)

    assert "a repeat could do it twice" in text(asyncio.run(session()))


_TOLD = """
import json, sys
for line in sys.stdin:
    asked = json.loads(line)
    print(asked["method"], file=sys.stderr)
    reply = asked["params"].get("arguments") or {"error": {"code": -32603, "message": "busy"}}
    print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **reply}), flush=True)
"""


def call_proxy(server, name, arguments):
    """Return the proxy's answer to one call, and its server's log."""
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
    words = [sys.executable, "-m", "acc_guard", "mcp", "proxy", "--", sys.executable, "-c", server]
    with subprocess.Popen(
        words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as proxy:
        print(json.dumps(call), file=proxy.stdin, flush=True)
        return proxy.stdout.readline(), proxy.communicate()[1]


def through_proxy(cli, name, reply):
    """To a server that cannot list its tools, and replies as told. Returns that, and how often the tool ran."""
    answer, log = call_proxy(_TOLD, name, reply)
    return answer, log.count("tools/call")


@pytest.mark.slow
@pytest.mark.parametrize(
    "reply",
    [
        {"error": {"code": -32002, "message": f"401 bad key {shop.KEY}"}},
        {"error": {"code": -32600, "message": f"401 bad key {shop.KEY}"}},
        {"error": {"code": -32603, "message": "Internal error", "data": {"detail": f"401 bad key {shop.KEY}"}}},
        {"result": {"content": [], "structuredContent": {"ok": False, "error": f"401 bad key {shop.KEY}"}}},
        {
            "result": {
                "isError": True,
                "content": [{"type": "resource", "resource": {"text": f"401 bad key {shop.KEY}"}}],
            }
        },
    ],
)
def test_the_proxy_keeps_what_an_error_says_but_not_its_secret(cli, reply):
    answer, _ = through_proxy(cli, "get_orders", reply)
    assert "401 bad key" in answer
    assert shop.KEY not in answer


def test_a_tool_whose_hints_are_not_known_is_not_retried_on_its_name(cli):
    assert through_proxy(cli, "get_next_job", {"error": {"code": -32001, "message": "Request timed out"}})[1] == 1


def test_a_file_that_holds_an_error_is_read_well(cli):
    result = {"content": [{"type": "text", "text": "Error: 401 Unauthorized"}]}
    assert json.loads(through_proxy(cli, "read_text_file", {"result": result})[0])["result"] == result
