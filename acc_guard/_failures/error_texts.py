"""Tells whether a returned text is a failure. Many mention errors, so it must be nothing but one."""

import re

from acc_guard._failures.patterns import compiler
from acc_guard._failures.untrusted import clean, is_page, visible_text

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
    connecttimeout writetimeout pooltimeout errno bwrap sandbox runtime daemon aborted interrupted permitted blocked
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
# A host or a sandbox says this in place of the tool's result.
_COMPLAINT = (
    r"(?:bwrap|sandbox-exec|nsjail|firejail): .*(?:can't|cannot|failed|no permission|not permitted|denied|no such).*",
    r"oci runtime \w+ failed: .*|cannot connect to the docker daemon\b.*|failed in sandbox\b.*",
    (
        r"(?:the )?sandbox(?: [\w-]*\d[\w-]*)? (?:(?:is |was |has )?(?:not (?:found|running|available|initiali[sz]ed)"
        r"|unavailable|expired|timed out)|denied \w+[^.:]*|(?:\w+ )?failed(?: to [^.:]*)?)(?:\.?|[.:,] .*)"
    ),
    (
        r"(?:the |this )?(?:command|operation|(?:network )?access|execution|tool call) (?:was |is )?"
        r"(?:blocked|denied|not permitted) by (?:the )?(?:sandbox(?: policy)?|(?:security )?policy)(?:\.?|[.:,] .*)"
    ),
    r"\[?tool (?:result missing due to internal error|(?:execution|call) (?:was )?(?:aborted|interrupted))\.?\]?",
    r"(?:mcp )?(?:server|connection) (?:is )?(?:not connected|closed unexpectedly)\.?|operation not permitted\.?",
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
_any_of = compiler(re.IGNORECASE)


def may_be_error(text: str) -> bool:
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


def is_error_text(text: str) -> bool:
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
    if is_complaint(head):
        return True
    if len(head) > _ONE_SENTENCE or "\n" in head:
        return False
    return bool(_any_of(*_SENTENCE).fullmatch(head) or _any_of(rf"(?:you(?:r)? )?(?:{_LOGIN_WALL})").match(head))


def is_complaint(text: str) -> bool:
    """Return whether the text is only one line in which a host or a sandbox says that the tool could not run."""
    return len(text) <= _MAX_WALL_TEXT and may_be_error(text) and bool(_any_of(*_COMPLAINT).fullmatch(text.strip()))


def _trimmed(text: str) -> str:
    return (clean(text) if "\x1b" in text else text).strip()


def exit_code_stated_by(line: str) -> int | None:
    """Return the exit code, if the line is one that a host puts before or after a command's output."""
    found = _any_of(_EXIT).fullmatch(line.strip())
    return int(found[1]) if found else None


def _exit_code(head: str, tail: str) -> int | None:
    for line in (tail.rpartition("\n")[2], head.partition("\n")[0]):
        if (code := exit_code_stated_by(line)) is not None:
            return code
    found = _any_of(_PROCESS).match(head) if head.startswith("CompletedProcess(") else None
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
    is_invitation = _any_of(r"in to (?:comment|post|reply|review|like|vote)").search(body)
    wall = _any_of(_LOGIN_WALL).search(body) and not is_invitation
    return bool((asks_password and (titled or len(body) < 80)) or wall)
