"""The call itself was wrong: its arguments, its syntax or the thing that it names."""

from acc_guard._failures.phrases import WORD, Rule
from acc_guard._records.failure import Category

# Faults in code, which no change of arguments or of configuration is known to cure.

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


# The call itself was wrong: its arguments, its syntax or the thing that it names.

_ARGS = Category.SYNTAX_OR_ARGS
_INPUT = r"(argument|parameter|param|field|property|option|flag|operand|keyword|arg)s?\b"
_POSIX = r"(grep|sed|awk|ls|cat|head|tail|touch|which|export|rm|cp|mv|chmod|wc|source|sudo|xargs|pwd)"
_WINDOWS = r"(?:is not recognized as|不是内部或外部命令|项识别为)"
_CORRECT = "Correct the arguments to match the tool's schema, then call again."

POSIX_ON_WINDOWS = Rule(
    "posix_on_windows",
    _ARGS,
    False,
    "Use the native PowerShell cmdlet and syntax in place of the POSIX form.",
    r"""
    parameter cannot be found that matches; parameter binding; not a valid statement separator
    positional parameter cannot
    """,
    rf"['\"“]{_POSIX}['\"”] ?{_WINDOWS}",
    "Use the native PowerShell cmdlet in place of `{}`, such as Select-String for grep or Get-ChildItem for ls.",
)
COMMAND = Rule(
    "command_not_found",
    _ARGS,
    False,
    "Correct the command's name, or install it.",
    r"""
    command not found; is not recognized as; sh: (\d+: )?\S+: not found; executable file not found; spawn \S+ enoent
    is not an? \w+ command; (unknown|no such|unrecognized|invalid) (sub)?command; missing script
    no rule to make target; exit\w* (with )?(code|status):? 127
    不是内部或外部命令; 项识别为; (未找到|找不到)命令
    """,
    (
        rf"command not found: {WORD}|(?<![^\s:]){WORD}: (?:command )?not found(?!:)|['\"“]{WORD}['\"”] ?{_WINDOWS}"
        rf"|spawn {WORD} ENOENT"
    ),
    "Correct the name of the command `{}`, or install it.",
)
UNKNOWN_TOOL = Rule(
    "unknown_tool",
    _ARGS,
    False,
    "Call one of the listed tools, by its exact name.",
    r"""
    (unknown|no such) tool; tool (\S+ )?(not found|does not exist); is not a valid tool; error:? -32601
    工具~不存在
    """,
)
MISSING_ARGUMENT = Rule(
    "missing_argument",
    _ARGS,
    False,
    "Add the required argument that the error names, then call again.",
    rf"""
    missing (\w+ |keyword-only ){{0,3}}{_INPUT}; field required
    required (property|parameter|argument|field|flag|option); {_INPUT} (\S+ )?(is |are )?(required|missing)
    requires (an|\d+|at least \w+|exactly \w+) arg
    缺少~(参数|字段); 必填; 不能为空
    """,
    rf"(?m)'{WORD}' is a required"
    rf"|(?i:required (?:[\w-]{{1,12}} )?(?:argument|parameter|field|property)):? ['\"]?{WORD}['\"]?$"
    rf"|^{WORD}\n  Field required",
    "Add the required argument `{}`, then call again.",
)
# reach.py reads these as well: the call was checked and turned away.
INVALID_PHRASES = rf"""
    (table|room|seat|slot|item|product|flight|date|time|name)s? (\S+ )?(is|are) (unavailable|not available)
    (invalid|unknown|unrecogni[sz]ed|unexpected|unsupported|illegal|bad|extra|wrong|no such) (\w+ ){{0,2}}{_INPUT}
    validation (error|failed|exception); (failed|input) validat
    invalid (request|input|type|choice|enum|url|value for); takes ~ arguments?\b; multiple values for
    additional propert; extra inputs; is not of type; is not one of; input should
    (too many|too few|not enough|wrong number of) (\w+ )?arg; flag provided but not defined; option ~ is unknown
    zod error; {_INPUT} (\S+ )?(is |are )?(invalid|not (valid|supported|allowed)|must|should); error:? -32602
    参数~(错误|无效|非法|不合法|有误|不正确|异常|校验|缺失); (无效|非法|未知|不支持)的?参数
"""
INVALID = Rule("invalid_arguments", _ARGS, False, _CORRECT, INVALID_PHRASES)
SYNTAX = Rule(
    "syntax_error",
    _ARGS,
    False,
    "Correct the syntax at the place that the error names, checking quotes and brackets.",
    r"""
    syntax ?error; (invalid|incorrect|sql|input) syntax
    (parse|parser|parsing|scanner|indentation|compile|yaml) ?(error|exception)
    unexpected (token|end of|character|identifier|eof while (looking|parsing)); unterminated; unmatched; unbalanced
    unclosed; bad (substitution|escape); nothing to repeat; missing (the )?terminator; json ?decode
    (invalid|not valid|malformed) (json|yaml|xml|regex); (cannot|failed to|error) pars(e|ing); not well-formed
    was unexpected at this time
    语法~(错误|不正确); 解析(失败|错误)
    """,
)
# A parser's "invalid token" is no credential.
SOURCE_SYNTAX = Rule(SYNTAX.cause, _ARGS, False, SYNTAX.action, r"^(syntax|indentation) error: ")
MISSING_FILE = Rule(
    "file_not_found",
    _ARGS,
    False,
    "List the parent directory and call again with a path that exists.",
    r"""
    no such file; enoent; (file|path|directory) not found; cannot find (the )?(path|file); (is|not) a directory
    eisdir; enotdir; (file|path|directory) (\S+ )?does not exist; not a git repository; pathspec
    (文件|目录|路径)~不存在; 找不到~(文件|路径); 没有那个文件
    """,
)
ELEMENT = Rule(
    "element_not_found",
    _ARGS,
    False,
    "Take a fresh snapshot of the page and choose an element that is on it.",
    r"""
    waiting for (locator|selector); no such element; cannot (locate|find) element; strict mode violation
    stale element; element ~ not (found|visible|interactable|clickable|attached); no (node|element) found
    (找不到|未找到)~元素
    """,
)
MAIL_REFUSED = Rule("mail_refused", _ARGS, False, "Correct the address or the content that the mail server refused.")
CONFLICT = Rule(
    "conflict",
    _ARGS,
    False,
    "Read the current state first, then send a change that fits it.",
    r"""
    already (exists|been taken|in use); duplicate (key|entry); constraint (failed|violation); violates ~ constraint
    eexist; file exists; integrity error; conflict; non-fast-forward; updates were rejected; would be overwritten
    precondition; conditional check failed; directory not empty
    已存在; 冲突; 重复
    """,
)
NOT_FOUND = Rule(
    "not_found",
    _ARGS,
    False,
    "Look up the right name or id with a list or search call, then call again.",
    r"""
    cannot resolve (to|\w+ §)
    not found; notfound; not exist; no such\b; cannot (be found|find|locate); no matching; did not match any
    bad (object|revision); unknown (column|table|database|revision|model|channel|user|type|identifier)
    undefined (table|column|function); no \w+ (found|named); not have a resource type; cannot query field
    manifest unknown
    不存在; 找不到; 未找到; 没有找到
    """,
)
BAD_VALUE = Rule(
    "invalid_value",
    _ARGS,
    False,
    "Change the value that the error names, then call again.",
    r"""
    unknown \w+:? §; does not apply; not expected; no longer (exists|available); not available (on|for)
    invalid; not (a )?valid; malformed; unsupported; not supported; illegal; unrecogni[sz]ed; bad request
    unprocessable; (must|should) (not )?(be|have|contain|match|start|specify|provide|include); (is|are) required
    cannot be (empty|null|blank|used); does not match; cannot (convert|cast|unmarshal|deserialize)
    (?<!index )out of range; too (long|short); not allowed; ambiguous
    expected (an? )?(str|int|number|object|array|bool|list|dict); ^usage:; did you mean; type mismatch
    does not support; wrongtype; argument (null )?(error|exception); missing\b; error (ts|cs)\d
    only (supports?|accepts?)
    无效; 非法; 不合法; 格式~(错误|不正确|有误); 不支持; 必须; 不正确; 超出范围
    """,
)
