"""Works out how far a failed request got.

A write that was REJECTED may run again, so that answer needs proof, and any sign of UNKNOWN overrules it. The class
plays no part: a 503 that says "rate limit" may still have charged the card.
"""

import re

from acc_guard._failures import loose_rules, stated_rules
from acc_guard._failures.attempts import READING
from acc_guard._failures.commands import is_silent_exit
from acc_guard._failures.evidence import Evidence, gather
from acc_guard._failures.phrases import prose, search, statuses_in, without, without_echoes
from acc_guard._failures.rules import ABOUT_THE_CALL, NETWORK_TOPIC, rule_for
from acc_guard._failures.signature import unwrapped
from acc_guard._failures.untrusted import clean, clip, leaves, read_or_default
from acc_guard._records.failure import Reach

_UNSENT = "unsent"
_WINDOW = 8000

# Timeouts and drops from before the request was sent. They are taken out before the signs of UNKNOWN are sought.
_BEFORE_SENDING = r"""
    connection to \S+ timed out\. \(connect timeout=[\w.]*; (connection timeout error: )?connection timeout to host
    (connect|pool) time-?out(?!=| of| must)( error| exception)?(: (timed out|connect timeout error))?
    connect (etimedout|timed out); dial tcp [^\n ]*( \S+)?: (i/o timeout|connect: (connection|operation) timed out)
    connect to (host )?\S+ port \d+( after \d+ ms)?: (\w+ )?time(d out|out was reached)
    failed to establish a new connection: (\[\w+ ?\w* \d+\] )?(connection|operation) timed out; resolving timed out
    handshake (operation )?time(d )?out; socket disconnected before secure tls connection was established
    time(d )?out (while )?(acquiring|waiting for|fetching) (a )?(new |free )?connection
"""
# A database that gave up waiting for a lock has answered, and has undone the statement.
_LOCK_TIMEOUT = r"lock (wait |request )?time[ -]?out( exceeded| period exceeded| expired)?; or timeout expired"
# The socket's own exception, which a client library wraps in its connect timeout.
_BARE_TIMEOUT = r"(?:caused by )?(?:socket\.)?timeout(?: error)?(?:: (?:timed out|§?[\w.: ]{0,20}unsent))?:?"
_NO_ANSWER = r"""
    time-?outs?\b(?! ?[=§]| (must|should|is|parameter|argument|value|field|option)\b|: (field|input|must|expected))
    cancell?ed error; abort error; (request|operation|context|call|task|socket|signal) (was )?(cancell?ed|aborted)
    interrupted; eof\b(?! while (looking|parsing)); disconnect; hung up; (response|body|stream) ~ (truncated|cut off)
    write error; protocol error; payload error; decoding error; sigkill; sigterm; killed; (was|got|tcp|peer) reset
    internal (server )?error; server error; overloaded; may (already )?have (been|succeeded|completed|gone)
    result is ambiguous; completion unknown; outcome ~ unknown; too many redirects; (exceeded|maximum) ~ redirects
    (error§?|§): fatal error\b(?!:); ^fatal error$; received message larger than max; unexpectedly closed
    terminated abruptly; ^terminated$; segmentation fault; end of stream; closed resource error; time limit exceeded
    worker (was )?lost; exited before complet; status (is )?unknown; no response (was )?received
    cannot (confirm|determine|tell) (whether|if)
    内部错误; 服务器~(错误|异常); 中断; 结果未知
"""
# Elsewhere in a text, a name such as request_timeout is a setting.
_TIMEOUT_CODE = r"""(?m)(?:^|(?:error|code)['"]: ?['"])(?:request|read|gateway|upstream)_timeout(?:$|['"])"""
# These SDKs resend by default, and their text alone does not say whether they did.
_MAY_HAVE_RESENT = r"Error code: 429 - \{|\b429 \{.{0,2000}\} \(path: /|The request to the Slack API failed"
# These hide whether a connection was made, unless something else says.
_VAGUE = r"""
    (connection|network|socket|transport|ssl|tls|request) ?(error|fail|issue|problem|exception); fetch failed
    failed to fetch$; net::err; cannot reach; unreachable(?! code); error sending request; max retries exceeded
    网络~(错误|异常|故障|失败); 连接~(失败|错误|异常)
"""
_NOT_CONNECTED = rf"""
    {_UNSENT}; {stated_rules.DNS.phrases}; {stated_rules.REFUSED.phrases}
    temporary failure resolving; connect error; new connection error
    certificate verif; self[ -]signed cert; certificate (has expired|signed by unknown|problem); local issuer
    err cert; wrong version number; handshake fail; (cannot|failed to) connect to; tunnel connection failed
    proxyconnect; proxy connection (failed|error); cannot connect to proxy
    证书~(失败|过期|无效)
"""
_REJECTION = r"""
    rate[ -]?limit; too many requests; throttl; quota ~ exceeded; exceeded your ~ quota; insufficient (quota|credit)
    unauthori[sz]ed; unauthenticated; authentication (error|failed|required)
    (invalid|incorrect|missing|no) (x-)?(api[ -]key|credentials|auth); bad credentials
    token (has |is )?(expired|revoked); bad request; context length; prompt is too long
    限流; 过于频繁; 余额不足; (鉴权|认证)失败; (密钥|令牌)~(无效|过期)
"""
_DONE = r"(created|sent|charged|saved|committed|applied|processed|paid|written|delivered|inserted|updated|deleted)"
_PARTLY_DONE = rf"""
    partial(ly)? ({_DONE}|succe|fail|complete|write); only (some|part) ~ {_DONE}; multi-status
    (?<!not )(?<!never ){_DONE} (only )?[1-9]\d* (\w+ )?(of|out of) \d
    (?<![\d.])[1-9]\d* ?(of|out of|/) ?\d+ (\w+ )?(were )?{_DONE}
    (?<![\d.])[1-9]\d* (\w+ )?(succeeded|{_DONE}),? (and |but )?\d+ failed
    (?<!not )(?<!already )(?<!be )(?<!nothing was )(?<!none were )(?<!never ){_DONE}( \S+){{0,4}},? (but|however)\b
    (?<!not )(succeeded|went through),? (but|however)\b
    after (sending|writing|creating|inserting|charging|processing) [1-9]
    部分~(成功|失败|完成); 已(创建|发送|扣款|提交|支付)~但
"""
# The library says that it tried before, and not how those attempts ended.
_RETRIED = (
    r"after ([2-9]|[1-9]\d+) (attempts|tries); after [1-9]\d* retr; reached max retries: [1-9]; too many \d+ error"
)
# gRPC reports these as UNAVAILABLE, like a connection that broke after sending.
_NO_CHANNEL = r"failed to connect to all addresses; dns resolution failed; errors resolving"
# An answer came, or some work was done.
_GOT_THROUGH = rf"""
    json ?decode; (response|output|result) ?(validation|schema); validation errors? for ~ response
    validation errors? for \w+response; (invalid|unexpected|malformed) (json )?response; pars\w+ ~ response
    not valid json; content type error; partial(ly)?\b
    (was|were|been|already|successfully) (created|sent|charged|saved|committed|applied|processed|paid|written)
    (?<!not )(?<!be ){_DONE}( \S+){{0,3}}(, (and )?then|[.\x3b] (failed|cannot))\b; while polling
    (after|of) \d+ (attempts|retries|tries)
    部分; 已(创建|发送|扣款|提交|支付)
"""
# A conflict may be with the first attempt's own effect, and a failed dependency is a step that ran.
_INCONCLUSIVE_STATUSES = frozenset({409, 424})
# How shells report a timeout, a hang-up, an interrupt, SIGKILL and SIGTERM.
_KILLED = frozenset({124, 129, 130, 137, 143})
_KILLED_IN_WORDS = rf"(?i)\bexit(?:ed with)? (?:code|status):? (?:{'|'.join(map(str, sorted(_KILLED)))})\b"


def reach_of(evidence: Evidence, *, words: str, own_status: int | None, arguments: object) -> Reach:
    """Return how far the request got. ``words`` is the prose of the stated failure, and ``own_status`` its status."""
    others = [
        text for text in (*evidence.stated, *evidence.context) if text.removeprefix("Caused by ") not in evidence.chain
    ]
    whole = "\n".join([*evidence.chain, *others])
    text = clean(clip(whole, _WINDOW))
    if (
        Reach.UNKNOWN in evidence.earlier
        or _lists_done_items(text)
        or re.search(_TIMEOUT_CODE, text)
        or re.search(_KILLED_IN_WORDS, text)
    ):
        return Reach.UNKNOWN
    bare = without_echoes(text)
    # A printed traceback has the outermost exception last.
    if not evidence.chain and "Traceback (most recent" in whole:
        bare = "\n".join(reversed(bare.splitlines()))
    all_words = prose(bare, cautious=True)
    if not evidence.statuses and (code := smtp_code_in(text)):
        # The reply's own words, such as "timeout" or "unavailable", only give the server's reason.
        lost = any(name in evidence.classes for name in ("TimeoutError", "ConnectionError", "SMTPServerDisconnected"))
        reach = Reach.UNKNOWN if lost or search(_PARTLY_DONE, all_words) else _smtp_reach(text, code)
    else:
        grpc = _grpc_statuses_in(text)
        statuses = [*evidence.statuses, *statuses_in(bare), *grpc]
        if 503 in grpc and search(_NO_CHANNEL, all_words):
            statuses = [status for status in statuses if status != 503]
            all_words = without(loose_rules.UNAVAILABLE.phrases, all_words, _UNSENT)
        reach = _last_request(evidence, words, all_words, own_status or next(iter(grpc), None), statuses, arguments)
    if reach is not Reach.REJECTED:
        return reach
    if search(_RETRIED, all_words) and Reach.REJECTED not in evidence.earlier:
        return Reach.UNKNOWN
    # The part of a long text that was clipped away may hold the sign that matters.
    doubt = evidence.several or len(whole) > _WINDOW or Reach.OTHER in evidence.earlier
    doubt |= not evidence.statuses and re.search(_MAY_HAVE_RESENT, text) is not None
    return Reach.OTHER if doubt or search(_GOT_THROUGH, all_words) or _broke_by_accident(evidence) else Reach.REJECTED


def _last_request(
    evidence: Evidence, words: str, all_words: str, own_status: int | None, statuses: list[int], arguments: object
) -> Reach:
    all_words = _without_early_timeouts(without(_LOCK_TIMEOUT, all_words, "lock"))
    if any(status >= 500 or status in (207, 408, 499) for status in statuses):
        return Reach.UNKNOWN
    # "See other" is how a server answers a write that it has carried out.
    if 303 in statuses and evidence.method not in READING:
        return Reach.UNKNOWN
    if evidence.exit_code is not None and (evidence.exit_code < 0 or evidence.exit_code in _KILLED):
        return Reach.UNKNOWN
    unanswered = (stated_rules.TIMEOUT, stated_rules.DROPPED, loose_rules.UNAVAILABLE)
    if any(search(table, all_words) for table in (*(rule.phrases for rule in unanswered), _NO_ANSWER, _PARTLY_DONE)):
        return Reach.UNKNOWN
    not_connected = search(_NOT_CONNECTED, all_words) is not None
    invalid = any(search(rule.phrases, words) for rule in ABOUT_THE_CALL)
    locked = search(stated_rules.DATABASE_LOCKED.phrases, words) is not None
    # Talk of the network that names no outcome is as vague, unless it is about an argument or a limit.
    about_network = not (invalid or locked or search(_REJECTION, words)) and search(NETWORK_TOPIC.phrases, words[-600:])
    vague = about_network or search(_VAGUE, all_words)
    if vague and not statuses and not not_connected:
        return Reach.UNKNOWN
    if any(status < 400 or status in _INCONCLUSIVE_STATUSES for status in statuses):
        return Reach.OTHER
    if (evidence.exit_code is not None or not invalid) and _runs_several_commands(arguments):
        return Reach.OTHER
    # Proof counts only in what the failure states: an exception that was being handled may be an earlier step's.
    stated = without(_BEFORE_SENDING, words, _UNSENT)
    proven = search(_NOT_CONNECTED, stated) or search(_REJECTION, stated)
    return Reach.REJECTED if invalid or locked or proven or own_status else Reach.OTHER


def _without_early_timeouts(words: str) -> str:
    lines = [line.strip() for line in without(_BEFORE_SENDING, words, _UNSENT).splitlines() if line.strip()]
    kept: list[str] = []
    wrapped = ["timeout", "cancellation"]
    for line in lines:
        # One bare timeout directly under a connect timeout is the same event. A second is an earlier attempt.
        if kept and _UNSENT in kept[-1]:
            if "timeout" in wrapped and re.fullmatch(_BARE_TIMEOUT, line):
                wrapped.remove("timeout")
                continue
            if "cancellation" in wrapped and line.startswith("cancelled error"):
                wrapped.remove("cancellation")
                continue
        kept.append(line)
    return "\n".join(kept)


def _runs_several_commands(arguments: object) -> bool:
    commands = (
        value for names, value in leaves(arguments) if names and names[-1] in ("command", "commands", "cmd", "script")
    )
    return any(type(command) is str and re.search(r"&&|[;|\n]", command[:10_000].strip()) for command in commands)


# A tool that broke by accident, or whose cause is hidden, may have sent its request. One that refused has not.

# All that a host says when it keeps the cause to itself.
_NO_CAUSE_GIVEN = (
    r"(?i)(?:error (?:executing|calling) tool(?: ['\"`]?[\w.:/-]+['\"`]?)?|an error occurred while running the tool"
    r"|(?:an? )?(?:unknown|unexpected|internal) error(?: occurred)?|tool (?:execution|call) failed"
    r"|something went wrong|error|)[.:]?(?: please try again\.)?"
)
_UNREADABLE_REPLY = r"""
    json ?decode; (unicode decode|decoding|content type|response validation|parse|unpickling) error(?! near)
    expecting (value|property name|§ delimiter); unterminated string; extra data: line; unexpected end of json
    unexpected token ~ json; invalid character ~ looking for beginning; codec cannot decode
    (cannot|failed to|error) (pars|decod|read|deserializ)\w* ~ (response|reply); incomplete (read|chunked|message body)
    (invalid|unexpected|malformed|empty|truncated|unreadable) (json )?(response|reply); chunked encoding
    (response|reply) ~ (truncated|cut off|not valid|not json); payload is not completed; output validation error
    invalid structured content
"""
# What Python and JavaScript say themselves. Hosts often report it without the exception's class.
_INTERPRETER = r"""
    has no attribute; is not (subscriptable|iterable|callable|a function); index out of range; indices must be
    not json serializable; values to unpack; cannot unpack; unsupported operand; not supported between; unhashable
    can only concatenate; division by zero; name § is not defined; cannot access local variable; not none type
    cannot read propert; cannot destructure; nil pointer; null pointer; argument must be; json object must be
    invalid literal for; cannot convert string to float; stop iteration; recursion error
"""
_ACCIDENT = (
    r"\b(?:Index|Attribute|Type|Name|UnboundLocal|ZeroDivision|Overflow|Reference|Memory)Error\b"
    r"(?![^\n]* must be |: fetch failed)"
)
# A key in capitals is an environment variable, and one with a space in it is a message.
_KEY = r"""(?:(['"])(?![A-Z][A-Z0-9_]+['"])[^\s'"]+\1|\d+)"""
# The call did not fit the function, so its body never started.
_BINDING = r"\(\) (?:missing \d+ required|got an unexpected keyword|got multiple values|takes )"
# Hosts name the model of a tool's arguments after the tool, and authors name theirs for what they hold.
_INPUT_MODEL = (
    r"call\[|[a-z]\w*+(?!\[)|\w*(?:Arguments|Args|Input|Param|Request|Schema|Settings|Config|Options|Create|Update)"
    r"|(?:Add|Book|Cancel|Delete|Edit|Fetch|Get|List|Pay|Read|Run|Search|Send|Set|Write)(?![a-z])"
)
_RESULT_MODEL = rf"validation errors? for (?:\w*(?:Response|Reply|Result|Output)\b|(?!{_INPUT_MODEL})\w)"


def is_unreadable(evidence: object, *, only_silence: bool = False) -> bool:
    """Return whether a tool broke by accident or hides its cause, so that nobody can tell if its request had left.

    The evidence is the exception, or the error text or result as a host reported it.
    """
    return read_or_default(lambda: _broke_by_accident(gather(evidence), only_silence=only_silence), True)


def _broke_by_accident(evidence: Evidence, *, only_silence: bool = False) -> bool:
    """Return whether the failure is an accident in the tool's code, an unreadable reply, or has no cause given."""
    text = clean(clip("\n".join(evidence.stated), _WINDOW))
    message = unwrapped(text)[1]
    if any(400 <= status < 500 for status in evidence.statuses or statuses_in(without_echoes(text))):
        return False
    if (is_silent := is_silent_exit(text, evidence.exit_code)) or only_silence:
        return is_silent
    whole = clean(clip("\n".join([text, *evidence.chain[1:]]), _WINDOW))
    if search(_UNREADABLE_REPLY, prose(without_echoes(whole))) or re.search(_RESULT_MODEL, whole):
        return True
    last = evidence.chain[0] if evidence.chain else re.split(r"\n {2,}[^\n]*", text)[-1]
    if _is_accident(last):
        return True
    if re.fullmatch(_KEY, message) and not evidence.chain:
        return True
    if len(evidence.chain) < 2 and re.fullmatch(_NO_CAUSE_GIVEN, message):
        return True
    # An accident that was being handled counts too, unless the tool put a cause of its own in its place.
    words = prose(without_echoes(last))
    has_cause = rule_for(words, None) not in (None, loose_rules.EXCEPTION, loose_rules.SERVER)
    return not has_cause and not search(r"unknown (?!error)", words) and _is_accident(whole)


def _is_accident(text: str) -> bool:
    if re.search(_BINDING, text):
        return False
    bare = without_echoes(text)
    return bool(re.search(rf"\bKeyError(?:: |\(){_KEY}|{_ACCIDENT}", bare) or search(_INTERPRETER, prose(bare)))


# For SMTP, gRPC and batch calls, an HTTP status is missing or misleads.

_SMTP_CODE = (
    r"\bSMTP[A-Za-z]{0,30}(?: error| code)?[:( ]{1,3}(?:\{'[^']{1,300}': \()?([45]\d\d)\b"
    r"|(?<![\w.])([45]\d\d)(?:[ -]|, b?['\"])[45]\.[0-7]\.\d{1,3}(?![\w.])"
    # With no other sign of SMTP, only a code that HTTP hardly uses counts.
    r"|\((421|45[0245]|53[45]|55[0-5]), b['\"]"
)
# Each is the server's refusal of one step of sending, the end of the message's data included.
_SMTP_REFUSAL = r"\bSMTP(?:SenderRefused|Recipients?Refused|(?:Data|Connect|ConnectResponse|Helo|Authentication)Error)"
_GRPC_CODE = (
    r"\bStatusCode\.([A-Z_]{7,19})\b|rpc error: code = (\w{7,18}) desc|(?:^|Error: )1?\d ([A-Z_]{7,19}): "
    r"|\bStatusRuntimeException: ([A-Z_]{7,19})\b"
)
# As in google/rpc/code.proto, for the codes that say how far a request got.
_GRPC_STATUSES = {
    **dict.fromkeys(("unknown", "internal", "dataloss"), 500),
    **dict.fromkeys(("cancelled", "canceled"), 499),
    **dict.fromkeys(("aborted", "alreadyexists"), 409),
    "invalidargument": 400,
    "unauthenticated": 401,
    "permissiondenied": 403,
    "resourceexhausted": 429,
    "unavailable": 503,
    "deadlineexceeded": 504,
}
_DONE_FIELD = (
    r"(?:successful|succeeded|success|sent|delivered|created|inserted|accepted|processed|updated|deleted|written)"
)
# A count of more than five digits is a time.
_DONE_ITEMS = rf"""(?i)["'](?:n|num_?)?{_DONE_FIELD}(?:_?(?:count|ids|items))?["']: ?(?:[1-9]\d{{0,4}}\b|\[(?!\s*\]))"""
_DONE_ITEM = (
    r"""["'](?:responses|results|items)["']: ?\[[^\]]{0,4000}?"""
    r"""["'](?:(?:status|code|status_?[cC]ode)["']: ?["']?20\d\b|(?:ok|success)["']: ?[tT]rue)"""
)


def smtp_code_in(text: str) -> int | None:
    """Return the code of the SMTP reply that the text reports."""
    # A service that sends mail may quote the reply in its own HTTP error.
    found = None if re.search(r"HTTP|(?:Client|Server) [Ee]rror", text) else re.search(_SMTP_CODE, text)
    return int(found[found.lastindex or 0]) if found else None


def _smtp_reach(text: str, code: int) -> Reach:
    """Return how far a mail got, given the text that reports this reply."""
    # smtplib raises its base class for the reply to QUIT, which comes after the mail was accepted.
    if "SMTPResponseException" in text:
        return Reach.UNKNOWN
    if re.search(_SMTP_REFUSAL, text):
        return Reach.REJECTED
    # A 421 may answer any command, QUIT included.
    return Reach.UNKNOWN if code == 421 else Reach.OTHER


def _grpc_statuses_in(text: str) -> list[int]:
    """Return the HTTP statuses that stand for the gRPC codes in the text."""
    names = (found[found.lastindex or 0] for found in re.finditer(_GRPC_CODE, text, re.MULTILINE))
    return [status for name in names if (status := _GRPC_STATUSES.get(name.lower().replace("_", "")))]


def _lists_done_items(text: str) -> bool:
    """Return whether the text holds a batch reply in which some items succeeded."""
    return bool(re.search(_DONE_ITEMS, text) or re.search(_DONE_ITEM, text))
