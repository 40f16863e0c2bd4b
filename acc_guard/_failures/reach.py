"""How far a failed request got.

A write that was REJECTED may run again, so that answer needs proof, and any sign of UNKNOWN overrules it. The class
plays no part: a 503 that says "rate limit" may still have charged the card.
"""

import re
from collections.abc import Sequence

from acc_guard._failures.evidence import Evidence
from acc_guard._failures.foreign import leaves
from acc_guard._failures.phrases import search, without
from acc_guard._failures.rules.network import DNS_PHRASES, DROPPED, REFUSED_PHRASES, TIMEOUT, UNAVAILABLE
from acc_guard._failures.rules.request import INVALID_PHRASES, MISSING_ARGUMENT, UNKNOWN_TOOL
from acc_guard._failures.rules.topics import NETWORK
from acc_guard._records.failure import Reach

_UNSENT = "unsent"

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
# The socket's own exception, which a client library wraps in its connect timeout.
_BARE_TIMEOUT = r"(?:caused by )?(?:socket\.)?timeout(?: error)?(?:: (?:timed out|§?[\w.: ]{0,20}unsent))?:?"
_NO_ANSWER = r"""
    time-?outs?\b(?! ?[=§]| (must|should|is|parameter|argument|value|field|option)\b|: (field|input|must|expected))
    cancell?ed error; abort error; (request|operation|context|call|task|socket|signal) (was )?(cancell?ed|aborted)
    interrupted; eof\b(?! while (looking|parsing)); disconnect; hung up; (response|body|stream) ~ (truncated|cut off)
    write error; protocol error; payload error; decoding error; sigkill; sigterm; killed; (was|got|tcp|peer) reset
    internal (server )?error; server error; overloaded; may (already )?have (been|succeeded|completed|gone)
    outcome ~ unknown; too many redirects; (exceeded|maximum) ~ redirects
    内部错误; 服务器~(错误|异常); 中断; 结果未知
"""
# These hide whether a connection was made, unless something else says.
_VAGUE = r"""
    (connection|network|socket|transport|ssl|tls|request) ?(error|fail|issue|problem|exception); fetch failed
    failed to fetch$; net::err; cannot reach; unreachable(?! code); error sending request; max retries exceeded
    网络~(错误|异常|故障|失败); 连接~(失败|错误|异常)
"""
_NOT_CONNECTED = rf"""
    {_UNSENT}; {DNS_PHRASES}; {REFUSED_PHRASES}; temporary failure resolving; connect error; new connection error
    certificate verif; self[ -]signed cert; certificate (has expired|signed by unknown|problem); local issuer
    err cert; wrong version number; handshake fail; (cannot|failed to) connect to; tunnel connection failed
    proxyconnect; proxy connection (failed|error); cannot connect to proxy
    证书~(失败|过期|无效)
"""
_TURNED_AWAY = r"""
    rate[ -]?limit; too many requests; throttl; quota ~ exceeded; exceeded your ~ quota; insufficient (quota|credit)
    unauthori[sz]ed; unauthenticated; authentication (error|failed|required)
    (invalid|incorrect|missing|no) (x-)?(api[ -]key|credentials|auth); bad credentials
    token (has |is )?(expired|revoked); bad request; context length; prompt is too long
    限流; 过于频繁; 余额不足; (鉴权|认证)失败; (密钥|令牌)~(无效|过期)
"""
# An answer came, or part of the work was done.
_GOT_THROUGH = r"""
    json ?decode; (response|output|result) ?(validation|schema); validation errors? for ~ response
    validation errors? for \w+response; (invalid|unexpected|malformed) (json )?response; pars\w+ ~ response
    not valid json; content type error; partial(ly)?\b
    (was|were|been|already|successfully) (created|sent|charged|saved|committed|applied|processed|paid|written)
    (after|of) \d+ (attempts|retries|tries)
    部分; 已(创建|发送|扣款|提交|支付)
"""
# A conflict may be with the first attempt's own effect, and a failed dependency is a step that ran.
_INCONCLUSIVE_STATUSES = frozenset({409, 424})
# How shells report a timeout, SIGKILL and SIGTERM.
_KILLED = frozenset({124, 137, 143})


def reach_of(
    evidence: Evidence,
    *,
    words: str,
    all_words: str,
    own_status: int | None,
    statuses: Sequence[int],
    arguments: object,
) -> Reach:
    """``words`` is the prose of the stated failure; ``all_words`` the cautious prose of its whole chain, in order."""
    all_words = _without_early_timeouts(all_words)
    if evidence.redirected_write or any(status >= 500 or status in (408, 499) for status in statuses):
        return Reach.UNKNOWN
    if evidence.exit_code is not None and (evidence.exit_code < 0 or evidence.exit_code in _KILLED):
        return Reach.UNKNOWN
    if any(search(table, all_words) for table in (TIMEOUT.phrases, DROPPED.phrases, UNAVAILABLE.phrases, _NO_ANSWER)):
        return Reach.UNKNOWN
    not_connected = search(_NOT_CONNECTED, all_words) is not None
    invalid = any(search(table, words) for table in (INVALID_PHRASES, MISSING_ARGUMENT.phrases, UNKNOWN_TOOL.phrases))
    # Talk of the network that names no outcome is as vague, unless it is about an argument or a limit.
    about_network = not invalid and not search(_TURNED_AWAY, words) and search(NETWORK.phrases, words[-600:])
    vague = about_network or search(_VAGUE, all_words)
    if vague and not statuses and (evidence.retried or not not_connected):
        return Reach.UNKNOWN
    if evidence.several or search(_GOT_THROUGH, all_words):
        return Reach.OTHER
    if any(status < 400 or status in _INCONCLUSIVE_STATUSES for status in statuses):
        return Reach.OTHER
    if (evidence.exit_code is not None or not invalid) and _runs_several_commands(arguments):
        return Reach.OTHER
    # Proof counts only in what the failure states: an exception that was being handled may be an earlier step's.
    stated = without(_BEFORE_SENDING, words, _UNSENT)
    proven = search(_NOT_CONNECTED, stated) or search(_TURNED_AWAY, stated)
    return Reach.REJECTED if invalid or proven or own_status else Reach.OTHER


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
