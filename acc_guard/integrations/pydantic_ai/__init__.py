"""Connects the guard to pydantic-ai. It needs the ``pydantic-ai`` extra."""

from acc_guard.integrations import needing

with needing("pydantic-ai", "pydantic_ai", "pydantic_graph", what=__name__):
    from acc_guard.integrations.pydantic_ai._capability import GuardCapability, verdict_of

__all__ = ["GuardCapability", "verdict_of"]
