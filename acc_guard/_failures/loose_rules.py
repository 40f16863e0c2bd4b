"""Defines the rules for wording that only suggests a cause. An HTTP status outranks them.

The first rule that matches wins, in the order of this file. ``rules.py`` says how to add a rule.
"""

from acc_guard._failures import stated_rules
from acc_guard._failures.phrases import HOST, WORD, FailureRule
from acc_guard._records.failure import Category

_INPUT = r"(argument|parameter|param|field|property|option|flag|operand|keyword|arg)s?\b"

# Each rule opens with its cause, its class, and whether it can pass by itself (None if nobody can tell).
# fmt: off
UNKNOWN_TOOL = FailureRule(
    "unknown_tool", Category.SYNTAX_OR_ARGS, False,
    "Call one of the listed tools, by its exact name.",
    r"""
    (unknown|no such) tool; tool (\S+ )?(not found|does not exist); is not a valid tool; error:? -32601
    工具~不存在
    """,
)
MISSING_ARGUMENT = FailureRule(
    "missing_argument", Category.SYNTAX_OR_ARGS, False,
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
# reach.py reads the phrases of these three rules too, as proof that the call was checked and rejected.
INVALID = FailureRule(
    "invalid_arguments", Category.SYNTAX_OR_ARGS, False,
    "Correct the arguments to match the tool's schema, then call again.",
    rf"""
    (table|room|seat|slot|item|product|flight|date|time|name)s? (\S+ )?(is|are) (unavailable|not available)
    (invalid|unknown|unrecogni[sz]ed|unexpected|unsupported|illegal|bad|extra|wrong|no such) (\w+ ){{0,2}}{_INPUT}
    validation (error|failed|exception); (failed|input) validat
    invalid (request|input|type|choice|enum|url|value for); takes ~ arguments?\b; multiple values for
    additional propert; extra inputs; is not of type; is not one of; input should
    (too many|too few|not enough|wrong number of) (\w+ )?arg; flag provided but not defined; option ~ is unknown
    zod error; {_INPUT} (\S+ )?(is |are )?(invalid|not (valid|supported|allowed)|must|should); error:? -32602
    参数~(错误|无效|非法|不合法|有误|不正确|异常|校验|缺失); (无效|非法|未知|不支持)的?参数
    """,
)
UNAVAILABLE = FailureRule(
    "service_unavailable", Category.NETWORK_OR_REACHABILITY, True,
    "Wait a few minutes for the service to recover, or use another endpoint.",
    r"""
    bad gateway; (service|server|temporarily|currently) (is )?(unavailable|not available|down); no healthy upstream
    upstream (connect |request )?(error|failed); (under|for|scheduled) maintenance
    system is (starting up|shutting down); (code|status) ?[=:.]? ?unavailable; 14 unavailable
    服务~(不可用|维护); 网关~(错误|异常); 上游~(错误|异常|失败); 维护中
    """,
)
SYNTAX = FailureRule(
    stated_rules.SOURCE_SYNTAX.cause, Category.SYNTAX_OR_ARGS, False,
    stated_rules.SOURCE_SYNTAX.action,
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
MISSING_FILE = FailureRule(
    "file_not_found", Category.SYNTAX_OR_ARGS, False,
    "List the parent directory and call again with a path that exists.",
    r"""
    no such file; enoent; (file|path|directory) not found; cannot find (the )?(path|file); (is|not) a directory
    eisdir; enotdir; (file|path|directory) (\S+ )?does not exist; not a git repository; pathspec
    (文件|目录|路径)~不存在; 找不到~(文件|路径); 没有那个文件
    """,
)
BUG = FailureRule(
    stated_rules.CERTAIN_BUG.cause, Category.UNKNOWN, False,
    stated_rules.CERTAIN_BUG.action,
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
ASSERTION = FailureRule(
    stated_rules.FAILED_TESTS.cause, Category.UNKNOWN, False,
    "Read the failing assertion and change the code before running it again.",
    r"assertion ?(error|failed); ^e assert; \d (tests? )?fail(ed|ing)\b; tests? failed; --- fail; 断言",
)
UNAUTHORIZED = FailureRule(
    stated_rules.BAD_CREDENTIALS.cause, Category.AUTH_OR_CONFIG, False,
    stated_rules.BAD_CREDENTIALS.action,
    r"unauthori[sz]ed; log[io]n (error|denied)",
)
UNREACHABLE = FailureRule(
    "unreachable", Category.NETWORK_OR_REACHABILITY, True,
    stated_rules.DROPPED.action,
    r"""
    (connection|connect|network|socket|transport|ssl|tls) ?(error|fail|issue|problem|exception); fetch failed
    net::err; (cannot|failed to|error) (connect|reach|establish); failed to fetch$; unreachable(?! code); dial tcp
    offline; network is down; handshake; max retries exceeded; error sending request
    no (internet|network|servers? available); not connected; (error|failed|exception|fatal):? (\w+ )?timeout\b
    ^timeout\b:?( §)?$
    网络~(错误|异常|故障|失败|不通); 连接~(失败|错误|异常); 无法(连接|访问)
    """,
    HOST,
    stated_rules.DROPPED.named_action,
)
CONFLICT = FailureRule(
    "conflict", Category.SYNTAX_OR_ARGS, False,
    "Read the current state first, then send a change that fits it.",
    r"""
    already (exists|been taken|in use); duplicate (key|entry); constraint (failed|violation); violates ~ constraint
    eexist; file exists; integrity error; conflict; non-fast-forward; updates were rejected; would be overwritten
    precondition; conditional check failed; directory not empty
    已存在; 冲突; 重复
    """,
)
NOT_FOUND = FailureRule(
    "not_found", Category.SYNTAX_OR_ARGS, False,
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
FORBIDDEN = FailureRule(
    stated_rules.PERMISSION.cause, Category.AUTH_OR_CONFIG, False,
    stated_rules.PERMISSION.action,
    r"forbidden; permission ?error; not permitted; denied\b",
)
OTHER_LIMIT = FailureRule(
    "limit_exceeded", Category.RESOURCE_LIMIT, None,
    "Ask for less than the limit that the error names, or ask the user to raise it.",
    r"""
    limit (\w+ ){0,2}(exceeded|reached); (exceed\w{0,5}|reached|hit) ~ (limit|maximum number)\b
    上限; 超限; 超[出过]~限制
    """,
)
BAD_VALUE = FailureRule(
    "invalid_value", Category.SYNTAX_OR_ARGS, False,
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
SERVER = FailureRule(
    "server_error", Category.UNKNOWN, True,
    "Wait a minute and check the service's status, or use another endpoint.",
    r"""
    internal (server )?error; server (had|encountered) an error; server error; (try again|retry) (later|shortly|in\b)
    temporary (error|failure)
    (服务器?|系统)~(错误|异常); 内部错误; 稍[后候]~试
    """,
)
# Tools raise these for a refusal of their own as often as for a bug.
EXCEPTION = FailureRule(
    "tool_error", Category.UNKNOWN, False,
    "Change what the error objects to; if the call is right as it is, report the error to the user.",
    r"(type|value|arithmetic|lookup|unicode \w+|range) error",
)
