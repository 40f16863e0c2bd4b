"""Connects the guard to an MCP server. It needs the ``mcp`` extra, or ``fastmcp``."""

from typing import TYPE_CHECKING, TypeVar

from acc_guard._records.errors import ConfigError
from acc_guard.integrations import needing

if TYPE_CHECKING:
    from acc_guard._guard.guard import Guard
    from acc_guard._guard.scopes import Scope

__all__ = ["guard_server"]

_Server = TypeVar("_Server")


def guard_server(server: _Server, *, guard: "Guard | None" = None, scope: "Scope" = None) -> _Server:
    """Add the middleware that guards every tool of a server, and return the server.

    Args:
        server: The SDK's ``MCPServer`` or low-level ``Server``, or a ``FastMCP``.
        guard: Default: the default one.
        scope: Whose data a call is: a name, or a function of the context that the server gives its middleware.
            Default: the setting ``scope``, else each client itself.

    Raises:
        ConfigError: It is no such server, or is guarded already.
    """
    from acc_guard._guard.default import check_guard
    from acc_guard._guard.scopes import checked_option

    with needing("mcp", "mcp", "mcp_types", what="guard_server"):
        from acc_guard.integrations.mcp import _sdk

    if any(kind.__module__.startswith("fastmcp.") for kind in type(server).__mro__):
        from acc_guard.integrations.mcp import _fastmcp

        attach = _fastmcp.attach
    elif isinstance(server, _sdk.SERVERS):
        attach = _sdk.attach
    else:
        raise ConfigError(f"server must be an MCPServer, a Server or a FastMCP, not {type(server).__name__}")
    if any(type(each).__module__.startswith(__name__) for each in getattr(server, "middleware", ())):
        raise ConfigError("this server is guarded already")
    attach(server, check_guard(guard), checked_option(scope))
    return server
