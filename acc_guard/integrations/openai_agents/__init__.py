"""Connects the guard to the OpenAI Agents SDK. It needs the ``openai-agents`` extra."""

from acc_guard.integrations import needing

with needing("openai-agents", "agents", "openai", what=__name__):
    from acc_guard.integrations.openai_agents._runner import GuardedRunner, verdict_of

__all__ = ["GuardedRunner", "verdict_of"]
