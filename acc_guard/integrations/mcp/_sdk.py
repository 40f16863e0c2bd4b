"""Defines the middleware that guards the tool calls of the official SDK's servers."""

from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from mcp import MCPError
from mcp.server import MCPServer, Server
from mcp.server.context import CallNext, ServerRequestContext
from mcp.server.mcpserver.exceptions import ToolError, UnexpectedToolError
from pydantic import ValidationError

from acc_guard._guard.guard import Guard
from acc_guard._guard.scopes import Scope
from acc_guard._records.codec import Json
from acc_guard.integrations.mcp import _clients
from acc_guard.integrations.mcp._wire import Catalogue, Reply, WireCall, is_call, on_the_wire

SERVERS = (MCPServer, Server)

_raised: ContextVar[list[Exception]] = ContextVar("acc_guard_mcp_raised")


def attach(server: Any, guard: Guard | None, scope: Scope) -> None:
    server.middleware.append(_Middleware(server, guard, scope))
    if isinstance(server, MCPServer):
        # Middleware gets only "Error executing tool", which cannot tell a timeout from a wrong key.
        server.call_tool = partial(_noting_errors, server.call_tool)  # type: ignore[method-assign]


class _Middleware(_clients.Guarding):
    @cached_property
    def _catalogue(self) -> Catalogue:
        return Catalogue()

    async def __call__(self, ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> Any:
        if ctx.method == "tools/list":
            self._catalogue.expire()
            if meta := self._shown_to_proxy(ctx.request):
                page = on_the_wire(await call_next(ctx))
                return {**page, "tools": [{**tool, "_meta": tool.get("_meta", {}) | meta} for tool in page["tools"]]}
        if ctx.request_id is None or not is_call(ctx.method, ctx.params):
            return await call_next(ctx)
        params = dict(ctx.params or {})
        tool = await self._catalogue.find(params, partial(_send, replace(ctx, method="tools/list"), call_next))
        call = WireCall(params, tool, partial(_send, ctx, call_next), self._function_of(params["name"]))
        call.tools = self._catalogue.offered
        reply = await self._serve(call, ctx.request, ctx)
        if reply.error is not None:
            raise reply.original or MCPError(reply.error["code"], reply.error["message"], reply.error.get("data"))
        return reply.result

    def _function_of(self, name: str) -> object:
        tools = getattr(self._server, "_tool_manager", None)
        return getattr(tools.get_tool(name), "fn", None) if tools else None


async def _send(ctx: ServerRequestContext[Any, Any], call_next: CallNext, params: Json) -> Reply:
    raised: list[Exception] = []
    token = _raised.set(raised)
    try:
        result = on_the_wire(await call_next(replace(ctx, params=params)))
    except MCPError as error:
        return Reply(error=error.error.model_dump(exclude_none=True), original=error)
    finally:
        _raised.reset(token)
    if not (raised and result.get("isError")):
        return Reply(result)
    last = raised[-1]
    if isinstance(last, UnexpectedToolError):
        return Reply(result, raised=last.__cause__ or last)
    return Reply(result, raised=last, invalid=isinstance(last.__cause__, ValidationError))


async def _noting_errors(call_tool: Any, *args: Any, **kwargs: Any) -> Any:
    try:
        return await call_tool(*args, **kwargs)
    except ToolError as error:
        _raised.get([]).append(error)
        raise
