"""Recognises the exceptions with which a framework steers a run. They are re-raised, never counted or retried."""

# The classes are listed by top-level package, because frameworks move them between modules.
_SIGNALS = {
    "builtins": {"KeyboardInterrupt", "SystemExit", "GeneratorExit"},
    "asyncio": {"CancelledError"},
    "concurrent": {"CancelledError"},
    "trio": {"Cancelled"},
    "langgraph": {"GraphBubbleUp", "GraphInterrupt", "ParentCommand", "GraphDrained"},
    "langchain_core": {"ExpectedCancellation"},
    "pydantic_ai": {
        "ApprovalRequired",
        "CallDeferred",
        "ModelRetry",
        "RetryModelRequest",
        "RunCancelled",
        "SkipModelRequest",
        "SkipToolExecution",
        "SkipToolValidation",
        "ToolFailed",
        "UsageLimitExceeded",
    },
    "agents": {
        "InputGuardrailTripwireTriggered",
        "MaxTurnsExceeded",
        "OutputGuardrailTripwireTriggered",
        "ToolInputGuardrailTripwireTriggered",
        "ToolOutputGuardrailTripwireTriggered",
    },
    "mcp": {"UrlElicitationRequiredError"},
    "crewai": {"HookAborted"},
}


def is_control_flow(error: BaseException) -> bool:
    """Return whether the exception is an interrupt, a cancellation or an approval request, or a group holding one."""
    pending, seen = [error], set()
    while pending:
        current = pending.pop()
        if id(current) in seen:
            continue
        seen.add(id(current))
        if _is_signal(current):
            return True
        if issubclass(type(current), BaseExceptionGroup):
            # The base class's own slot, which a subclass cannot make raise.
            pending.extend(vars(BaseExceptionGroup)["exceptions"].__get__(current))
    return False


def _is_signal(error: BaseException) -> bool:
    for kind in type(error).__mro__:
        if kind.__name__ in _SIGNALS.get(str(kind.__module__).partition(".")[0], ()):
            return True
    try:
        return getattr(error, "_langgraph_invalid_resume", False) is True
    except Exception:  # noqa: BLE001 - a __getattr__ that raises
        return False
