"""One MCP server, guarded from inside and then through the proxy. It needs the mcp extra."""

import asyncio
import logging
import sys
import tempfile

try:
    from mcp import Client, StdioServerParameters, stdio_client
    from mcp.server import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError
except ModuleNotFoundError:
    sys.exit('This example needs the mcp extra: pip install ".[mcp]"')

from acc_guard import Guard
from acc_guard.integrations.mcp import guard_server

server = MCPServer("bank", log_level="ERROR")
payments: list[str] = []
logging.getLogger("acc_guard").setLevel(logging.ERROR)  # The escalations are printed instead.


@server.tool()
def pay_invoice(invoice: str) -> str:
    """Pay an invoice."""
    payments.append(invoice)
    raise ToolError("The bank's answer timed out.")


@server.tool()
def count_payments() -> str:
    """Count the payments that were sent."""
    return f"Payments sent: {len(payments)}"


async def pay_twice(client: Client) -> None:
    async with client:
        pay = ("pay_invoice", {"invoice": "A-17"})
        for name, arguments in (pay, pay, ("count_payments", {})):
            result = await client.call_tool(name, arguments)
            print(*(block.text for block in result.content if block.type == "text"), end="\n\n")


if sys.argv[1:] == ["serve"]:
    server.run()
else:
    with tempfile.TemporaryDirectory() as folder:
        print("== With the middleware")
        asyncio.run(pay_twice(Client(guard_server(server, guard=Guard(workspace=folder)))))
        print("== The same server with no guard, behind the proxy")
        proxy = ["-m", "acc_guard", "mcp", "proxy", "--workspace", folder, "--", sys.executable, __file__, "serve"]
        with tempfile.TemporaryFile("w") as log:  # The proxy logs each escalation, too.
            asyncio.run(pay_twice(Client(stdio_client(StdioServerParameters(command=sys.executable, args=proxy), log))))
