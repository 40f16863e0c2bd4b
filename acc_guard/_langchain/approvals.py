"""Keeping the guard's own steps from going around a human approval.

LangChain asks for approval before the tool node, so nothing that the guard runs inside it is ever reviewed.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from acc_guard._healing.policy import Step
from acc_guard._langchain.runs import Config
from acc_guard._langchain.tools import core_of, is_tool, layers_of, runs

_MAX_WRAPPERS = 500


def bypasses_approval(step: Step, tool_name: str, config: Config, tools: Sequence[Any] | None = None) -> bool:
    node = _tool_node(config)
    if step.fallback:
        tools = agent_tools(config) if tools is None else tools
        return _is_agent_tool(step.fallback.function, tools, in_graph="__pregel_read" in _configurable(config))
    rule = next((rules[tool_name] for rules in _approval_rules(node) if tool_name in rules), None)
    if rule is None or step.action == "retry":
        return False
    # A person approved these values. A rule with a condition has not seen the repaired call at all.
    return not step.lossless or rule.get("when") is not None


def agent_tools(config: Config) -> list[Any] | None:
    """Return the tools of the running ToolNode, or None outside one."""
    node = _tool_node(config)
    return None if node is None else list(node.tools_by_name.values())


def _is_agent_tool(function: Any, agent_tools: Sequence[Any] | None, *, in_graph: bool) -> bool:
    """Any graph may review any of its tools, in ways that cannot be seen from here."""
    # `other.invoke` and a partial of it stand for the tool itself.
    owners = [getattr(layer, "__self__", layer) for layer in layers_of(function)]
    named = next((owner for owner in owners if is_tool(owner)), None)
    if agent_tools is None:
        return in_graph and named is not None
    if named is not None:
        return any(tool.name == named.name for tool in agent_tools)
    return any(runs(tool, core_of(function)) for tool in agent_tools)


def _configurable(config: Config) -> Mapping[str, Any]:
    return config.get("configurable") or {}


def _tool_node(config: Config) -> Any:
    """The running ToolNode. No public API leads to it, so a test pins this path."""
    arguments = getattr(_configurable(config).get("__pregel_read_state"), "args", None)
    node = getattr(arguments[0], "bound", None) if arguments else None
    return node if hasattr(node, "tools_by_name") else None


def _approval_rules(node: Any) -> Iterator[Mapping[str, Any]]:
    """The ``interrupt_on`` table of each HumanInTheLoopMiddleware among the node's composed wrappers."""
    pending: list[Any] = [getattr(node, "_wrap_tool_call", None), getattr(node, "_awrap_tool_call", None)]
    for _ in range(_MAX_WRAPPERS):
        if not pending:
            return
        wrapper = pending.pop()
        if isinstance(rules := getattr(getattr(wrapper, "__self__", None), "interrupt_on", None), Mapping):
            yield rules
        elif hasattr(wrapper, "__wrapped__"):
            pending.append(wrapper.__wrapped__)
        elif getattr(wrapper, "__name__", None) == "composed":
            pending += [cell.cell_contents for cell in wrapper.__closure__ or ()]
