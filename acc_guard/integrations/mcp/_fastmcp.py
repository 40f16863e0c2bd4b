"""Defines the middleware that guards the tool calls of a FastMCP server."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from fastmcp.exceptions import ToolError, ValidationError
from fastmcp.server.dependencies import get_http_request
from fastmcp.server.middleware import CallNext, Middleware, MiddlewareContext
from fastmcp.tools.base import InputRequiredToolResult, ToolResult
from mcp.types import CallToolRequestParams, CallToolResult

from acc_guard._guard.guard import Guard
from acc_guard._guard.scopes import Scope
from acc_guard._records.codec import Json
from acc_guard.integrations.mcp import _clients
from acc_guard.integrations.mcp._wire import Reply, WireCall, as_offered, on_the_wire


def attach(server: Any, guard: Guard | None, scope: Scope) -> None:
    server.add_middleware(_Middleware(server, guard, scope))


class _Middleware(_clients.Guarding, Middleware):
    _listed: Sequence[Any] | None = None

    async def on_list_tools(self, context: MiddlewareContext[Any], call_next: CallNext[Any, Any]) -> Any:
        self._listed = tools = await call_next(context)
        if meta := self._shown_to_proxy(_request()):
            return [tool.model_copy(update={"meta": (tool.meta or {}) | meta}) for tool in tools]
        return tools

    async def on_call_tool(
        self, context: MiddlewareContext[CallToolRequestParams], call_next: CallNext[CallToolRequestParams, ToolResult]
    ) -> Any:
        if (tool := await self._server.get_tool(context.message.name)) is None:
            return await call_next(context)

        async def send(params: Json) -> Reply:
            message = context.message.model_copy(update={"arguments": params.get("arguments")})
            try:
                result = await call_next(context.copy(message=message))
            except (ToolError, ValidationError) as error:
                said = {"content": [{"type": "text", "text": str(error)}], "isError": True}
                return Reply(
                    said, raised=error.__cause__ or error, invalid=isinstance(error, ValidationError), original=error
                )
            if isinstance(result, InputRequiredToolResult) or not isinstance(result, ToolResult):
                return Reply({"resultType": "input_required"}, original=result)
            whole = CallToolResult(
                content=result.content,
                structured_content=result.structured_content,
                is_error=result.is_error,
                _meta=result.meta,
            )
            return Reply(on_the_wire(whole), original=result)

        call = WireCall(on_the_wire(context.message), on_the_wire(tool.to_mcp_tool()), send, getattr(tool, "fn", None))
        if self._listed is None:
            # A client may have kept its list from before a restart.
            self._listed = ()
            with suppress(Exception):
                self._listed = await self._server.list_tools(run_middleware=False)
        call.tools = lambda: (as_offered(on_the_wire(each.to_mcp_tool())) for each in self._listed or ())
        reply = await self._serve(call, _request(), context)
        if isinstance(reply.original, Exception):
            raise reply.original
        return reply.original or ToolResult.from_mcp_result(CallToolResult.model_validate(reply.result))


def _request() -> object:
    with suppress(RuntimeError):
        return get_http_request()
    return None
