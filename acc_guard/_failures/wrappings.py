"""What hosts put around a tool's error. Signatures are made without it, so a change needs a new ``VERSION``."""

import ast
import re

from acc_guard._failures.foreign import attempt

_MAX_DEPTH = 8
_NAME = r"['\"`]?[\w.:/-]{1,200}?['\"`]?"
# Each matches a whole text, and its group is what was wrapped.
_WRAPPINGS = (
    r"<tool_use_error>(.*)</tool_use_error>",  # Claude Code
    r"(.*)\n Please fix your mistakes\.",  # LangGraph
    rf"Error executing tool {_NAME} with kwargs [^\n]* with error:\n(.*)\n Please fix the error and try again\.",
    rf"Tool {_NAME} failed after \d+ attempts? with (.*)\. Please try again\.",  # LangChain's retries
    rf"Error (?:executing|calling) tool(?: {_NAME})?: (.*)",  # MCP servers
    r"MCP error -32603: (.*)",
    r"An error occurred while running the tool\. Please try again\. (.*)",  # OpenAI Agents
    r"(.*)\n\nFix the errors and try again\.",  # Pydantic AI
    r"Traceback \(most recent call last\):\r?\n(?: [^\n]*+\n)++(?:(?:[a-z_]\w*+\.)++(?=[A-Z]))?(.*)",
    r"(?i:error):\s(.*)",
)
_CLASS = r"(?:\w{1,40}\.){0,5}(\w{0,60}(?:Error|Exception)):\s(.*)"
_STRING = r"""(?P<quote>['"])(?:(?!(?P=quote))[^\\\n]|\\[\\'nrtxuU]){0,8000}+(?P=quote)"""
_REPR = rf"(?P<name>[A-Z]\w{{0,80}})\((?:(?:(?P<errno>\d{{1,5}}), )?(?P<string>{_STRING}),?)?\)"


def unwrapped(text: str) -> tuple[list[str], str]:
    """The exception classes that an error's text opens with, the outermost first, and the message behind them."""
    classes = []
    for _ in range(_MAX_DEPTH):
        text = _as_printed(text.strip())
        if found := next(filter(None, (re.fullmatch(each, text, re.DOTALL) for each in _WRAPPINGS)), None):
            text = found[1]
        elif found := re.fullmatch(_CLASS, text, re.DOTALL):
            classes.append(found[1])
            text = found[2]
        else:
            break
    return classes, text


def _as_printed(text: str) -> str:
    """An exception's ``repr`` as the last line of a traceback. Any other text stays."""
    if not (found := re.fullmatch(_REPR, text)):
        return text
    name, errno, string = found.group("name", "errno", "string")
    # A KeyError prints its key with the quotes.
    message = string if name == "KeyError" or not string else attempt(lambda: ast.literal_eval(string), string)
    message = f"[Errno {errno}] {message}" if errno else (message or "").strip()
    return f"{name}: {message}" if message else name
