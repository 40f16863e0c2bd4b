"""Reads what an error payload states: a returned dict, a response body, or the JSON text of either.

Signatures are made from ``statement``, so a change to what it returns needs a new ``signature.VERSION``.
"""

import ast
import json
import re
from functools import cache
from typing import Any

from acc_guard._failures.untrusted import MAX_TEXT, attempt, clean, plain

EXIT_KEYS = ("exit_code", "exitCode", "returncode", "return_code", "returnCode", "exit_status", "exitcode")
STATUS_KEYS = ("status_code", "statusCode", "http_status", "httpStatus", "HTTPStatusCode", "status", "code")

# Lower case, without underscores, in the order in which they are read.
_CAUSE_KEYS = (
    *("errcode", "errorcode", "code", "status", "errortype", "type", "error", "errors", "err", "exception"),
    *("errormessage", "errormessages", "errordescription", "errmsg", "errormsg", "message", "msg", "reason"),
    *("detail", "details", "cause", "stderr"),
)
_OUTPUT_KEYS = (
    *("title", "description", "loc", "param", "field"),
    *("stdout", "output", "content", "text", "body", "result", "response", "data"),
)
_LABELS = ("errcode", "errorcode", "code", "status", "errortype", "type")
_EMPTY_WORDS = frozenset({"error", "failed", "failure", "fail", "text", "about:blank"})
_MARKUP = re.compile(r"\s{0,20}<(?:!doctype|html|head|body|title|\?xml|!--)", re.IGNORECASE)
_UNSEEN = re.compile(r"<(script|style|svg)\b.*?(?:</\1>|\Z)|<!--.*?(?:-->|\Z)", re.IGNORECASE | re.DOTALL)
_TAG = re.compile(r"<[^<>]*+>")


def parse(text: str, *, copy: bool = True) -> Any:
    """The dict or list that the text spells as JSON or as a Python literal; else the text. A copy is bounded."""
    body = text.strip()
    if len(body) > MAX_TEXT or body[:1] + body[-1:] not in ("{}", "[]"):
        return text
    value = attempt(lambda: json.loads(body, strict=False), None)
    # Escapes are left to the JSON reader: on an invalid one the Python parser warns.
    if value is None and len(body) < 20_000 and "'" in body[:4] and not re.search(r"""\\[^\\nrt'"xu]""", body):
        value = attempt(lambda: ast.literal_eval(body), None)
    if not isinstance(value, dict | list):
        return text
    return plain(value) if copy else value


def visible_text(page: str) -> str:
    """What a reader sees of an HTML page, on one line."""
    return " ".join(_TAG.sub(" ", _UNSEEN.sub(" ", page)).split())


def is_page(text: str) -> bool:
    """Whether the text is an HTML or XML document."""
    return _MARKUP.match(text) is not None


def status_in(payload: Any) -> int | None:
    """The HTTP status of 400 or more that the payload, or the error inside it, carries."""
    for _ in range(4):
        if not isinstance(payload, dict):
            break
        for key in STATUS_KEYS:
            value = payload.get(key)
            if str(value)[:4].isdecimal() and len(str(value)) == 3 and 400 <= int(value or 0) <= 599:
                return int(value or 0)
        payload = payload.get("error") or payload.get("response")
    return None


def exit_code_in(payload: Any) -> int | None:
    """The exit code that the payload carries."""
    codes = (payload.get(key) for key in EXIT_KEYS) if isinstance(payload, dict) else ()
    return next((code for code in codes if type(code) is int), None)


def statement(payload: Any) -> str:
    """The parts of a JSON-like value that state the failure, without the ids and echoed input around them."""
    if isinstance(payload, str):
        payload = parse(payload)
    text = _stated(payload, 0)
    if not text and isinstance(payload, dict | list) and payload and exit_code_in(payload) is None:
        text = "" if status_in(payload) else json.dumps(payload, ensure_ascii=False, sort_keys=True)
    if status := status_in(payload):
        text = f"HTTP {status}: {text}".removesuffix(": ")
    if code := exit_code_in(payload):
        text = f"{text}\nExit code {code}".lstrip()
    return text


def _stated(value: Any, depth: int) -> str:
    if depth > 6 or value is None or isinstance(value, bool):
        return ""
    if isinstance(value, str):
        value = parse(value)
    if isinstance(value, list):
        return "\n".join(filter(None, (_stated(item, depth + 1) for item in value[:10])))
    if not isinstance(value, dict):
        return visible_text(value) if isinstance(value, str) and is_page(value) else str(value).strip()
    fields = {name.lower().replace("_", ""): item for name, item in value.items()}
    parts = _parts(fields, _CAUSE_KEYS, depth)
    # Test runners print their failures on stdout, beside whatever warning went to stderr.
    if "stdout" in fields:
        parts = _parts(fields, ("stdout",), depth) | parts
    elif parts.keys() <= set(_LABELS):
        parts |= _parts(fields, _OUTPUT_KEYS, depth)
    else:
        parts |= _parts(fields, ("loc", "param", "field"), depth)
    if not parts and depth:
        # Errors by field name: {"email": ["is invalid"]}.
        named = ((name, _stated(item, depth + 1)) for name, item in sorted(value.items()))
        return "\n".join(f"{name}: {text}" for name, text in named if text and text.lower() not in _EMPTY_WORDS)
    texts = list(dict.fromkeys(parts.values()))
    return ("\n" if any("\n" in text for text in texts) or "stdout" in fields else ": ").join(texts)


def _parts(fields: dict[str, Any], keys: tuple[str, ...], depth: int) -> dict[str, str]:
    parts = {}
    for key in keys:
        text = _stated(fields.get(key), depth + 1)
        if key in _LABELS and text.lstrip("-").isdecimal():
            text = "" if status_in({"code": text}) else f"code {text}"
        if text and text.lower() not in _EMPTY_WORDS:
            parts[key] = text
    return parts


# Tells a text that is nothing but an error from one that mentions errors.

_SHORT = 1500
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
_WORDS = bytes(ord(chr(byte).lower()) if byte < 128 and chr(byte).isalpha() else 32 for byte in range(256))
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
_WALL = (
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
def _compiled(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


def may_be_error(text: str) -> bool:
    """False for nearly every ordinary text, at little cost whatever its length."""
    if len(text) > _ONE_SENTENCE:
        tail = text[-50:]
        if "ode" in tail or "tatus" in tail or "ODE" in tail or "退出" in tail:
            return True
        text = text[:70]
    if "rror" in text or "\x1b" in text or "{" in text or "<" in text or "xception" in text:
        return True
    if text.isascii():
        return len(text) > 4 and not _CUES.isdisjoint(text.encode().translate(_WORDS).split())
    return bool(_CHINESE_CUE(text)) or not _CUES.isdisjoint(text.encode(errors="replace").translate(_WORDS).split())


def is_error_text(text: str) -> bool:
    """Whether the text reports a non-zero exit, or is nothing but an error or a login wall."""
    head, tail = _trimmed(text[:_SHORT]), _trimmed(text[-100:])
    if (code := _exit_code(head, tail)) is not None:
        return code != 0
    if _compiled(_SAVED_RESULT).match(head):
        return False
    if head.startswith("<"):
        if is_page(head):
            return len(text) <= _MAX_PAGE and _is_wall(text)
        if _compiled(_REPR).match(head):
            return True
    if head.startswith("Traceback (most recent call last):"):
        return _ends_with_its_exception(text)
    head = head.lstrip("❌⚠️✗✖# ")
    if len(text) > _SHORT:
        # Frameworks put these before an error of any length.
        return head.startswith(("Error executing tool", "Error calling tool", "Error invoking tool", "MCP error"))
    if _compiled(*_OPENING).match(head):
        return not _goes_on(head)
    if len(head) > _ONE_SENTENCE or "\n" in head:
        return False
    return bool(_compiled(*_SENTENCE).fullmatch(head) or _compiled(rf"(?:you(?:r)? )?(?:{_WALL})").match(head))


def _trimmed(text: str) -> str:
    return (clean(text) if "\x1b" in text else text).strip()


def _exit_code(head: str, tail: str) -> int | None:
    exit_line = _compiled(_EXIT).fullmatch
    found = exit_line(tail.rpartition("\n")[2].strip()) or exit_line(head.partition("\n")[0].strip())
    if found is None and head.startswith("CompletedProcess("):
        found = _compiled(_PROCESS).match(head)
    return int(found[1]) if found else None


def _ends_with_its_exception(text: str) -> bool:
    tail = text[-_SHORT:].rstrip()
    # What follows the last frame is the exception; in a log, more entries follow.
    after_frames = re.split(r"\n {2,}[^\n]*", tail)[-1]
    return not _compiled(_LOG_LINE).search(after_frames) and after_frames.count("\n") <= 4


def _goes_on(text: str) -> bool:
    """Whether a text that opens like an error continues as a log, a list of errors or a document."""
    lines = [line for line in text.splitlines()[1:] if line.strip()]
    if not lines:
        return bool(_compiled(_RECOVERED).search(text))
    openings = sum(1 for line in lines if _compiled(_OPENING[0]).match(line))
    recovered = _compiled(r"\b(?:succeeded|successfully|recovered|done|ready)\W*$").search(lines[-1])
    return bool(_compiled(_LOG_LINE).search("\n".join(lines)) or recovered) or openings >= 2 or "\n#" in text


def _is_wall(page: str) -> bool:
    # A page with content of its own has many paragraphs or links, and counting them is cheaper than stripping tags.
    if page.count("<p") + page.count("<a ") > 40:
        return False
    text = visible_text(page)
    if len(text) > _MAX_WALL_TEXT:
        return False
    asks_password = _compiled(r"type=[\"']?password").search(page)
    titled = _compiled(r"<(?:title|h1|h2)[^<>]{0,100}>[^<]{0,60}(?:(?:sign|log) ?-?in\b|登录)").search(page)
    # Menus invite a visitor to sign in on any page.
    body = visible_text(_compiled(r"(?s)<(nav|header|footer|aside)\b.*?(?:</\1>|\Z)").sub(" ", page))
    wall = _compiled(_WALL).search(body) and not _compiled(r"in to (?:comment|post|reply|review|like|vote)").search(
        body
    )
    return bool((asks_password and (titled or len(body) < 80)) or wall)
