"""Tells whether a value that a tool returned is an error or a result.

Data about something that failed is a result, and so is an error that stands in a file which the tool has read. This
runs on every successful call, so each path first tries to say "no" with a look-up or two.
"""

import re
from collections.abc import Mapping, Set
from functools import cache
from typing import Any

from acc_guard._failures.untrusted import (
    EXIT_KEYS,
    STATUS_KEYS,
    attribute,
    clean,
    fields_of,
    is_page,
    parse,
    visible_text,
)

_FLAGS = ("ok", "success", "succeeded", "successful")
_ERROR_FLAGS = ("isError", "is_error")
_ERRORS = ("error", "errors", "Error", "error_message", "errorMessage", "errcode", "error_code")
_DECIDING = frozenset((*_FLAGS, *_ERROR_FLAGS, *_ERRORS, *EXIT_KEYS, *STATUS_KEYS, "content", "type"))
_DECIDING_BUT_STATUS = _DECIDING - {"status"}
# The fields of an error or of an HTTP response. A status beside any other field belongs to a record.
_ENVELOPE = frozenset(
    (
        *_DECIDING,
        *("message", "msg", "reason", "detail", "details", "title", "instance", "body", "text", "data", "headers"),
        *("method", "path", "timestamp", "request_id", "requestId", "traceId", "statusText", "documentation_url"),
        *("retry_after", "result", "object", "param", "more_info", "hint"),
        *("errmsg", "error_msg", "errorType", "stackTrace", "extensions"),
    )
)
_ERROR_FIELDS = _ENVELOPE | {"stdout", "stderr", "output", "url", "code", "error_type", "retryable", "traceback"}
_NO_ERROR = frozenset({"", "none", "null", "false", "0", "ok", "success", "no error"})
_SCALARS = frozenset({type(None), bool, int, float})
_SUSPECT_WORDS = frozenset({"error", "failed", "failure", "fail", "text"})
_FEW_FIELDS = 24
_MAX_JSON = 65_536
_MAX_BLOCKS = 4


def is_failure(result: object) -> bool:
    """Return whether a returned value reports that the call itself failed."""
    try:
        if type(result) is str:
            return _may_be_error(result) and _text_failed(result)
        if type(result) is dict:
            if len(result) <= _FEW_FIELDS and _DECIDING_BUT_STATUS.isdisjoint(result):
                status = result.get("status")
                # Most records have no status, or a word such as "shipped".
                if status is None or (type(status) is str and status[:1] not in "eEfF45"):
                    return False
            return _fields_failed(result)
        return type(result) not in _SCALARS and _other_failed(result)
    except Exception:  # noqa: BLE001 - a result that cannot be read is the tool's to keep
        return False


def carries_data(result: object) -> bool:
    """Return whether a failed result holds more than its error, such as the items that were sent before it."""
    fields = _as_fields(result)
    return any(value for name, value in fields.items() if name in ("data", "result") or name not in _ERROR_FIELDS)


def echoes_argument(result: object, arguments: Mapping[str, object]) -> bool:
    """Return whether what looks like the error is the caller's own text, handed back."""
    said = _as_fields(result).get("error", result)
    return isinstance(said, str) and any(type(value) is str and value == said for value in arguments.values())


def _as_fields(result: object) -> Mapping[Any, Any]:
    if isinstance(result, str):
        result = parse(result) if result.lstrip()[:1] == "{" and len(result) <= _MAX_JSON else None
    return result if isinstance(result, dict) else {}


def _text_failed(text: str) -> bool:
    start = text[:40].lstrip()
    if start[:1] in "[(" and (pair := re.match(r"""[\[(]\s*[fF]alse,\s*["']""", text[:40])):
        return _is_error_text(text[pair.end() :].rstrip("\"'])\n"))
    if not start.startswith(("{", "[{", "[\n")) or not text[-40:].rstrip().endswith(("}", "]")):
        return _is_error_text(text)
    # Of all lists, only one of text blocks or of one bare error can fail.
    if start[0] == "[" and "text" not in text[:60] and "error" not in text[:60]:
        return False
    if len(text) > _MAX_JSON:
        return _fields_failed(_outer_fields(text))
    # Parsing costs more than the whole budget.
    return (
        _failing_pair().search(text) is not None
        and not isinstance(data := parse(text, copy=False), str)
        and is_failure(data)
    )


@cache
def _failing_pair() -> re.Pattern[str]:
    """Return a pattern that matches at the colon of any field that could make JSON, or a dict's repr, a failure."""
    return re.compile(
        r""":(?:(?<=ok.:)|(?<=cess.:)|(?<=ceeded.:)|(?<=ssful.:))\s*[fF]"""
        r"""|:(?:(?<=rror.:)|(?<=rrors.:)|(?<=r_message.:)|(?<=rMessage.:))\s*+(?![nNfF]|\[\]|""|'')"""
        r"""|:(?:(?<=ode.:)|(?<=tatus.:))\s*["']?(?:-\d|[1-9](?!00\b)|[45]00|(?i:error|fail))"""
        r"""|:(?<=text.:)"""
    )


def _outer_fields(text: str) -> dict[str, object]:
    """Return the scalar fields at the start and the end of JSON that is too long to parse."""
    fields: dict[str, object] = {}
    opening, closing = text[:400].lstrip()[1:].split(","), text[-400:].rstrip()[:-1].split(",")
    for parts in (opening, reversed(closing)):
        for part in parts:
            if not isinstance(field := parse(f"{{{part.strip()}}}"), dict):
                break
            fields.update(field)
    if re.match(r'\s*\{\s*"error": ?"[^"]', text[:40]):
        fields["error"] = True
    # A program's exit code may lie between two long streams.
    if '"stdout"' in text[:400] and (code := re.search(r'"(?:exit|return)_?[cC]ode": ?(-?\d{1,9})', text[-_MAX_JSON:])):
        fields["exit_code"] = int(code[1])
    return fields


def _fields_failed(fields: Mapping[Any, Any]) -> bool:
    names = (
        _DECIDING.intersection(fields) if len(fields) <= _FEW_FIELDS else {name for name in _DECIDING if name in fields}
    )
    succeeded = suspect = False
    for name in names:
        value = fields[name]
        if name in _FLAGS:
            if value is False:
                return True
            succeeded |= value is True
        elif name in EXIT_KEYS and type(value) is int:
            if value:
                return True
            succeeded = True
        elif name in _ERROR_FLAGS and value is True:
            return True
        elif type(value) is str and name not in _ERRORS:
            suspect |= value.lower() in _SUSPECT_WORDS if 3 < len(value) < 8 else value[:1] in ("4", "5")
        elif value is not None and not (type(value) is int and value in (0, 200)):
            suspect = True
    return suspect and not succeeded and _implies_failure(fields, names)


def _implies_failure(fields: Mapping[Any, Any], names: Set[str]) -> bool:
    get = fields.get
    # WeChat, DingTalk and their like answer HTTP 200, with 0 as the code of success.
    if type(get("errcode")) is int and "errmsg" in fields:
        return bool(get("errcode"))
    if any(_holds_error(get(name)) for name in names if name in _ERRORS):
        # GraphQL and batch calls list errors beside what did succeed.
        return "error" in fields or (not get("data") and fields.keys() <= _ENVELOPE)
    status = get("status")
    if isinstance(status, str) and status.lower() == "error":
        return True
    if isinstance(status, str) and status.lower() in ("failed", "failure", "fail"):
        return fields.keys() <= _ENVELOPE
    if any(_is_error_status(get(name)) for name in names if name in STATUS_KEYS):
        return fields.keys() <= _ENVELOPE or ("headers" in fields and "url" in fields)
    if get("type") == "text" and len(fields) <= 4:
        return isinstance(text := get("text"), str) and is_failure(text)
    # Half of MCP servers leave isError unset on an error.
    return isinstance(content := get("content"), list) and _blocks_failed(content)


def _holds_error(value: object) -> bool:
    if isinstance(value, str):
        return value[:20].strip().lower() not in _NO_ERROR
    if isinstance(value, dict):
        # Figures alone are a measurement of errors.
        said = any(type(item) not in (int, float) and item for item in value.values()) or "code" in value
        return said and str(value.get("code", "set")).lower() not in _NO_ERROR
    if isinstance(value, list):
        return bool(value) and isinstance(value[0], str | dict)
    return value is True or isinstance(value, BaseException)


def _is_error_status(value: object) -> bool:
    if isinstance(value, str) and len(value) == 3 and value.isdecimal():
        value = int(value)
    return isinstance(value, int) and 400 <= value <= 599


def _blocks_failed(blocks: Any) -> bool:
    if not 0 < len(blocks) <= _MAX_BLOCKS:
        return False
    texts = []
    for block in blocks:
        kind, text = (
            (block.get("type"), block.get("text"))
            if type(block) is dict
            else (attribute(block, "type"), attribute(block, "text"))
        )
        if kind != "text" or not isinstance(text, str):
            return False
        texts.append(text)
    return is_failure(texts[0]) and (len(texts) == 1 or sum(map(len, texts)) < 2000)


def _other_failed(result: Any) -> bool:
    kind = type(result)
    if kind is list:
        if len(result) == 1 and type(result[0]) is dict and "error" in result[0]:
            return result[0].keys() <= _ENVELOPE and _fields_failed(result[0])
        return (
            bool(result) and type(result[0]) not in _SCALARS and type(result[0]) is not str and _blocks_failed(result)
        )
    if kind is tuple:
        if len(result) == 2 and result[0] is False:
            return is_failure(result[1])
        # LangChain's (content, artifact).
        return len(result) == 2 and type(result[0]) is list and _blocks_failed(result[0])
    if isinstance(result, BaseException):
        return True
    if isinstance(result, str):
        return is_failure(str.__str__(result))
    if isinstance(result, bytes):
        return len(result) < 2000 and is_failure(result.decode("utf-8", "replace"))
    if isinstance(result, Mapping):
        return _fields_failed(result)
    return _object_failed(result)


def _object_failed(result: object) -> bool:
    if type(code := attribute(result, "returncode", "exit_code")) is int:
        return code != 0
    if (
        isinstance(status := attribute(result, "status_code", "status"), int)
        and attribute(result, "headers") is not None
    ):
        return status >= 400
    if attribute(result, "tool_call_id") is not None:
        return status == "error" or is_failure(attribute(result, "content"))
    if isinstance(flag := attribute(result, *_ERROR_FLAGS), bool):
        return flag or _blocks_failed(attribute(result, "content") or ())
    return (fields := fields_of(result)) is not None and _fields_failed(fields)


# A text is a failure only if it is nothing but an error. Many results mention errors.

_MAX_ERROR_TEXT = 1500
_ONE_SENTENCE = 200
_MAX_PAGE = 100_000
_MAX_WALL_TEXT = 500

# Every error below has one of these words near its start. Hashing the words is faster than any pattern.
_CUES = frozenset(
    b"""
    error failed fatal exception panic traceback err curl cannot couldn unable not missing invalid unknown unsupported
    such denied refused timed timeout unauthorized forbidden required exceeded many unavailable gateway bad sign signin
    log login signed logged verify checking expired http moment captcha security javascript exit exited returncode
    return completedprocess sorry disconnected connection httpconnectionpool httpsconnectionpool readtimeout
    connecttimeout writetimeout pooltimeout errno
    """.split()
)
_LOWER_CASE_LETTERS = bytes(ord(chr(byte).lower()) if byte < 128 and chr(byte).isalpha() else 32 for byte in range(256))
_CHINESE_CUE = re.compile("[错失异超足频缺登验退]").search

_TOOL = r"(?:[\w./-]{1,40}: ){0,3}(?:line \d+: )?"
# How an error begins. What follows may be anything.
_OPENING = (
    (
        r"(?:\[?(?:error|fatal)\]? ?[:!](?! ?(?:none|null|0)\W*$)|\[error\] |<(?:tool_use_)?error>|error "
        r"(?:\(?\d{3}|code: |\[\w+\]:|from server|response from))"
    ),
    r"(?:an? (?:\w+ )?)?(?:error|exception) (?:has )?(?:occurred|while|during|when|in [\w.]{1,40}:)",
    r"error (?!handling|reporting|logging|tracking|monitoring|correcting|boundar)\w+ing\b",
    (
        r"(?:[\w.-]{1,20} ){1,3}(?<!standard )(?<!squared )(?<!absolute )(?<!last )(?<!no )(?<!of )"
        r"(?-i:error|Error)(?: -?\d{3,5})?: (?![\d.]+%?$|none\W*$)"
    ),
    r"(?-i:(?:\w{1,30}\.){0,5}\w{0,50}(?:Error|Exception))(?:: (?!(?:none|null|0)\W*$)|\(['\"]|:?$)",
    (
        r"(?:failed|unable) to \w|(?:could not|couldn't) (?!agree|be\b)\w|(?:\w{1,20} ){0,3}failed"
        r"(?::(?! ?\d+\b(?! [A-Z]))| with\b| due to\b)"
    ),
    # What `except Exception as e: return str(e)` gives for the common clients, and `repr(e)`.
    (
        r"(?:client|server) error '\d{3} |[45]\d\d (?:client|server) error|https?connectionpool\(host=|\[errno -?\d"
        r"|\(['\"]connection (?:aborted|broken)|server disconnected\b|peer closed connection|all connection attempts f"
        r"|(?-i:(?:Read|Write|Connect|Pool)Timeout)[(:]|(?-i:\w{0,50}(?:Error|Exception)\((?:\w{1,40}\(|\d|\)))"
        r"|error code: [45]\d\d\b|[45]\d\d, message='|cannot connect to host "
    ),
    r"(?:sorry|oops)[,!.]? (?:\w+ ){0,2}(?:could ?n[o']t|can(?:no|')t|unable|failed|error|went wrong)[^\n:]{0,100}: ",
    r"npm (?:err!|error) |curl: \(\d+\)|exception: |panic: ",
    (
        r"(?:错误|异常|出错|报错)[:：]|[\u4e00-\u9fff\w ]{1,12}(?<!没有)(?:失败|出错|发生错误|参数错误)"
        r"(?:[:：，,](?! ?\d+ ?(?:[个条次项,，]|$))|[。！!]?$)"
    ),
)
# A whole text of one sentence.
_SENTENCE = (
    r"missing (?:\w+ ){0,2}(?:parameter|argument|field|property|credentials|api key|token)s?\b.*",
    (
        r"(?:invalid|unknown|unsupported) (?:\w+ )?(?:tool|argument|parameter|input|request|api key|token"
        r"|credentials|command|option)s?(?:[:.(].*| ['\"`].*| for .*|)"
    ),
    r"(?:\S+ ){0,3}(?:not found|does not exist|timed out(?: after .{1,30})?|is required)(?:\.?|: .*)",
    (
        r"(?:permission denied|access denied|connection refused|unauthorized|forbidden|rate limit exceeded"
        r"|too many requests|service unavailable|bad gateway|bad request|internal server error|quota exceeded"
        r"|authentication (?:failed|required))(?:[.!]?|[:.,] .*)"
    ),
    rf"{_TOOL}(?:[^\n:]{{1,150}}: )(?:command not found|no such file or directory|permission denied)",
    r"(?:http(?:/[\d.]+)? [45]\d\d(?:[:：].*|(?: [a-z-]+){0,4})|[45]\d\d (?:client|server) error.*)",
    (
        r"[45]\d\d:? (?:bad \w+|unauthorized|forbidden|not found|too many requests|internal server error"
        r"|service unavailable|gateway time-?out)\.?"
    ),
    r"cannot (?:find|open|read|connect|access) .*|no such (?:file|table|column|tool)\b.*",
    r"(?:请求|连接)超时。?|(?:权限|余额)不足.{0,30}|请求过于频繁.{0,30}|缺少必[填需要].{0,30}",
)
_REPR = r"<(?:Client)?Response(?:\(\S{0,500}\))? \[[45]\d\d\b[^\n]{0,60}\]>"
_PROCESS = r"CompletedProcess\(args=.{0,2000}?, returncode=(-?\d+)"
_EXIT = (
    r"[\[(<]?(?:(?:the )?(?:command|process) (?:exited|failed|finished|completed) with (?:exit )?(?:code|status)"
    r"|exit(?:ed with)?[ _](?:code|status)|return ?code|退出码)[:=：>]? ?(-?\d{1,10})(?:</\w+>|[\]).]{0,2})"
)
_LOGIN_WALL = (
    r"(?:sign|log) ?in to (?:continue|view|see|read|access|your account)|please (?:sign|log) ?in|login required"
    r"|must (?:be )?(?:sign|log)(?:g?ed)? in|session (?:has )?expired|(?:verify|checking)(?: that)? you are "
    r"(?:a )?human"
    r"|just a moment\.\.\.|checking your browser|not a robot|complete the (?:captcha|security check)"
    r"|enable javascript and cookies|请先?登录|登录后(?:查看|继续)|请完成.{0,6}验证|登录已(?:过期|失效)"
)
# Claude Code puts this in place of a successful result that is too large to show.
_SAVED_RESULT = r"error: result \([^()\n]{1,80}\) exceeds maximum allowed tokens\. output has been saved to "
# A later sentence says that it worked after all.
_RECOVERED = r"[.;] (?:(?:attempt|retry|try|second) \w+ |retry |retried and |then )succeeded\b"
_LOG_LINE = r"(?m)^\W{0,2}(?:\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d|info\b|debug\b|warn(?:ing)?\b|notice\b)"


@cache
def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


def _may_be_error(text: str) -> bool:
    """Rule out nearly every ordinary text, at little cost whatever its length."""
    if len(text) > _ONE_SENTENCE:
        tail = text[-50:]
        if "ode" in tail or "tatus" in tail or "ODE" in tail or "退出" in tail:
            return True
        text = text[:70]
    if "rror" in text or "\x1b" in text or "{" in text or "<" in text or "xception" in text:
        return True
    if text.isascii():
        return len(text) > 4 and not _CUES.isdisjoint(text.encode().translate(_LOWER_CASE_LETTERS).split())
    return bool(_CHINESE_CUE(text)) or not _CUES.isdisjoint(
        text.encode(errors="replace").translate(_LOWER_CASE_LETTERS).split()
    )


def _is_error_text(text: str) -> bool:
    """Return whether the text reports a non-zero exit, or is nothing but an error or a login wall."""
    head, tail = _trimmed(text[:_MAX_ERROR_TEXT]), _trimmed(text[-100:])
    if (code := _exit_code(head, tail)) is not None:
        return code != 0
    if _any_of(_SAVED_RESULT).match(head):
        return False
    if head.startswith("<"):
        if is_page(head):
            return len(text) <= _MAX_PAGE and _is_login_wall(text)
        if _any_of(_REPR).match(head):
            return True
    if head.startswith("Traceback (most recent call last):"):
        return _ends_with_its_exception(text)
    head = head.lstrip("❌⚠️✗✖# ")
    if len(text) > _MAX_ERROR_TEXT:
        # Frameworks put these before an error of any length.
        return head.startswith(("Error executing tool", "Error calling tool", "Error invoking tool", "MCP error"))
    if _any_of(*_OPENING).match(head):
        return not _goes_on(head)
    if len(head) > _ONE_SENTENCE or "\n" in head:
        return False
    return bool(_any_of(*_SENTENCE).fullmatch(head) or _any_of(rf"(?:you(?:r)? )?(?:{_LOGIN_WALL})").match(head))


def _trimmed(text: str) -> str:
    return (clean(text) if "\x1b" in text else text).strip()


def _exit_code(head: str, tail: str) -> int | None:
    exit_line = _any_of(_EXIT).fullmatch
    found = exit_line(tail.rpartition("\n")[2].strip()) or exit_line(head.partition("\n")[0].strip())
    if found is None and head.startswith("CompletedProcess("):
        found = _any_of(_PROCESS).match(head)
    return int(found[1]) if found else None


def _ends_with_its_exception(text: str) -> bool:
    tail = text[-_MAX_ERROR_TEXT:].rstrip()
    # What follows the last frame is the exception; in a log, more entries follow.
    after_frames = re.split(r"\n {2,}[^\n]*", tail)[-1]
    return not _any_of(_LOG_LINE).search(after_frames) and after_frames.count("\n") <= 4


def _goes_on(text: str) -> bool:
    """Return whether a text that opens like an error continues as a log, a list of errors or a document."""
    lines = [line for line in text.splitlines()[1:] if line.strip()]
    if not lines:
        return bool(_any_of(_RECOVERED).search(text))
    openings = sum(1 for line in lines if _any_of(_OPENING[0]).match(line))
    recovered = _any_of(r"\b(?:succeeded|successfully|recovered|done|ready)\W*$").search(lines[-1])
    return bool(_any_of(_LOG_LINE).search("\n".join(lines)) or recovered) or openings >= 2 or "\n#" in text


def _is_login_wall(page: str) -> bool:
    # A page with content of its own has many paragraphs or links, and counting them is cheaper than stripping tags.
    if page.count("<p") + page.count("<a ") > 40:
        return False
    text = visible_text(page)
    if len(text) > _MAX_WALL_TEXT:
        return False
    asks_password = _any_of(r"type=[\"']?password").search(page)
    titled = _any_of(r"<(?:title|h1|h2)[^<>]{0,100}>[^<]{0,60}(?:(?:sign|log) ?-?in\b|登录)").search(page)
    # Menus invite a visitor to sign in on any page.
    body = visible_text(_any_of(r"(?s)<(nav|header|footer|aside)\b.*?(?:</\1>|\Z)").sub(" ", page))
    wall = _any_of(_LOGIN_WALL).search(body) and not _any_of(r"in to (?:comment|post|reply|review|like|vote)").search(
        body
    )
    return bool((asks_password and (titled or len(body) < 80)) or wall)


# An error that a file holds is no failure of the tool that reads it.

_MAX_FILE_TEXT = 2000
_FILE_READER = (
    r"(?:^|__)(?:read|cat|tail)$|(?:^|_)(?:file|log)_read(?:er)?(?:_tool)?$"
    r"|(?:^|_)(?:read|get|view|cat|open|tail|show)_?(?:(?!and_)[a-z]+_){0,2}(?:log)?(?:file|log)s?"
    r"(?:_(?:contents?|text|lines?|tail|range|chunk|tool))?$"
)
_OF_THE_HOST = r"Error (?:executing|calling|invoking) tool|MCP error|<tool_use_error>"
_OF_READING = (
    r"(?i)\b(?:file|directory|folder|path|parameter|argument|offset|line range|ENOENT|EACCES|EISDIR|ENOTDIR)\b"
    r"|(?:FileNotFound|IsADirectory|Permission|UnicodeDecode)Error|(?:permission|access) denied|codec can't decode"
    r"|\b(?:logs? (?:not found|does not exist)|no (?:such )?logs?\b|(?:read|open|fetch|get)\w* (?:the )?logs?\b)"
    r"|^(?:error: )?(?:404:? )?not found\W*$|文件|目录|路径"
)
_PATH = r"(?<![\w:/])(?:[\w.~-]*[/\\])+[\w.-]+|(?<=['\"`])[\w-]+\.\w+(?=['\"`])"


def has_failed(tool: str, result: object, arguments: Mapping[str, object]) -> bool:
    """Return whether a result that nothing has flagged reports the failure of this call."""
    return is_failure(result) and not is_file_content(tool, result, arguments)


def is_file_content(tool: str, result: object, arguments: Mapping[str, object]) -> bool:
    """Return whether a text that reads like an error is what the tool has read from a file or a log."""
    if not _shows_a_file(tool) or (text := _bare_text_of(result)) is None or re.match(_OF_THE_HOST, text):
        return False
    # Each frame of a traceback names a file, and only its last line says what went wrong.
    said = (text.rpartition("\n")[2] if text.startswith("Traceback") else text)[:_MAX_FILE_TEXT]
    paths = (value for value in arguments.values() if isinstance(value, str) and re.search(r"[./\\]\w", value))
    names = [re.split(r"[/\\]", path.rstrip("/\\"))[-1][:255] for path in paths]
    if any(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", said) for name in names):
        return False
    is_of_another_file = bool(names and re.search(_PATH, said))
    return is_of_another_file or not re.search(_OF_READING, said)


def _shows_a_file(tool: str) -> bool:
    """Return whether the tool's name says that it returns the content of a file or a log."""
    return bool(re.search(_FILE_READER, re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", tool[-80:]).lower()))


def _bare_text_of(result: object) -> str | None:
    """Return the result's text, or None if it has fields of its own, such as an exit code, which no file gives."""
    if isinstance(result, list) and result:
        result = result[0]
    if isinstance(result, dict) and result.get("type") == "text":
        result = result.get("text")
    if isinstance(result, bytes):
        result = result.decode(errors="replace")
    return result.strip() if isinstance(result, str) else None
