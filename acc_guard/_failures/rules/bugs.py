"""Faults in code, which no change of arguments or of configuration is known to cure."""

from acc_guard._failures.rules.rule import Rule
from acc_guard._records.failure import Category

_UNKNOWN = Category.UNKNOWN

BUG = Rule(
    "bug",
    _UNKNOWN,
    False,
    "Fix the code that raised this error, or report it and use another tool.",
    r"""
    (attribute|name|index|key|zero division|recursion|reference|unbound local|not implemented|overflow) error
    illegal state (exception|error); stop iteration; null (pointer|reference); nil pointer; cannot read propert
    is not (a function|defined|iterable|callable|subscriptable); unsupported operand; has no attribute
    not supported between; values to unpack; not json serializable; unhashable; segmentation fault; core dumped
    panic(ked)?\b; stack overflow; call stack size; division by zero; index out of; not none type; truth value of
    codec cannot; shapes ~ cannot; event loop; can only concatenate; indices must be
    class cast exception; concurrent modification; changed size during iteration; invalid operation exception
    空指针; 越界
    """,
)
# When the failure itself is one of these, no word in its message can make it anything else.
CERTAIN_BUG = Rule(BUG.cause, _UNKNOWN, False, BUG.action, r"\A(name|unbound local|zero division|reference) error:")
ASSERTION = Rule(
    "assertion_failed",
    _UNKNOWN,
    False,
    "Read the failing assertion and change the code before running it again.",
    r"assertion ?(error|failed); ^e assert; \d (tests? )?fail(ed|ing)\b; tests? failed; --- fail; 断言",
)
# Tools raise these for a refusal of their own as often as for a bug.
EXCEPTION = Rule(
    "tool_error",
    _UNKNOWN,
    False,
    "Change what the error objects to; if the call is right as it is, report the error to the user.",
    r"(type|value|arithmetic|lookup|unicode \w+|range) error",
)
# A test report quotes whatever the code under test met.
FAILED_TESTS = Rule(
    ASSERTION.cause,
    _UNKNOWN,
    False,
    "Read the failing tests and change the code before running them again.",
    r"\d failed(, \d+ \w+){0,9} in [\d.]+s; short test summary; ^ ?\d+ failing$;"
    r" ^tests:? \d+ failed; test result: failed",
)
SERVER = Rule(
    "server_error",
    _UNKNOWN,
    True,
    "Wait a minute and check the service's status, or use another endpoint.",
    r"""
    internal (server )?error; server (had|encountered) an error; server error; (try again|retry) (later|shortly|in\b)
    temporary (error|failure)
    (服务器?|系统)~(错误|异常); 内部错误; 稍[后候]~试
    """,
)
FALSE_DONE = Rule(
    "false_done",
    Category.FALSE_DONE,
    False,
    "Produce the missing result and verify it before reporting the task as done.",
    r"(claimed|reported|marked) (as )?(success|done|complete)\w*,? but; false done; (声称|报告)~(完成|成功)~但",
)
UNKNOWN = Rule("unknown", _UNKNOWN, None, "Read the error's output and change the call or the approach to fit it.")
