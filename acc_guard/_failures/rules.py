"""Which rule decides: the stated cause, then the status, then looser wording and the exception's type."""

from collections.abc import Iterable
from dataclasses import replace

from acc_guard._failures import access_rules, request_rules, service_rules
from acc_guard._failures.phrases import Rule, count, search
from acc_guard._records.failure import Category

# The last resort for wording that no rule knows: the subject that the message talks about most.

SIGN_IN = Rule(
    "sign_in_related",
    Category.UI_LOGIN_WALL,
    False,
    access_rules.LOGIN.action,
    r"""
    sign(ed|ing)?[ -](you )?in\b; log(ged|ging)?[ -]?in\b; cookie; cloudflare; akamai; human; (ro)?bots?\b; challenge
    sso\b; browser; verif(y|ication); re-?authenticat; consent
    登[录陆]; 验证; 浏览器
    """,
)
ACCESS = Rule(
    "access_related",
    Category.AUTH_OR_CONFIG,
    False,
    "Check the credentials, permissions and settings that this tool uses.",
    r"""
    o?auth(?!ors?\b); credential; password; api[ -]?key; token\b; secret; licen[sc]e; permission; privilege; admin\b
    scope; role\b; policy; access\b; restricted; account; expired; revoked; disabled; pair(ing|ed)\b; config; setting
    environment; envvar; install; dependenc; incompatible; version\b; profile; subscription; untrusted; not enabled
    权限; 授权; 认证; 密钥; 令牌; 配置; 账[号户]; 过期; 版本; 依赖
    """,
)
NETWORK = Rule(
    "network_related",
    Category.NETWORK_OR_REACHABILITY,
    True,
    service_rules.UNREACHABLE.action,
    r"""
    network; connect(ion|ing|ed)?\b; socket; tcp\b; tls\b; ssl\b; ssh\b; dns\b; proxy; gateway
    upstream (server|service); brokers?\b; peer\b; transport; handshake; firewall; unavailable; unresponsive
    reachable
    网络; 连接; 网关; 代理
    """,
)
LIMIT = Rule(
    "limit_related",
    Category.RESOURCE_LIMIT,
    None,
    service_rules.OTHER_LIMIT.action,
    r"""
    quota; billing; credits?\b; limits?\b; exceed; exhaust; insufficient; capacity; memory; disk\b
    too (many|much|large|big); longer than; upgrade (your|to); tokens\b
    额度; 余额; 配额; 限制; 超过; 内存
    """,
)
REQUEST = Rule(
    "request_related",
    Category.SYNTAX_OR_ARGS,
    False,
    request_rules.BAD_VALUE.action,
    r"""
    argument; param; option\b; flag\b; field; column; clause; schema; format; query; statement; pattern; syntax
    must\b; incorrect; expect(ed|s|ing)\b; requires?\b; specif(y|ied); branch; merge; commit\b; match(es)?\b
    deprecated; no longer; not (look like|an?)\b; is empty; provided?\b
    参数; 字段; 格式; 请(输入|提供|指定)
    """,
)

# On a tie, the earlier one wins.
TOPICS = (NETWORK, ACCESS, SIGN_IN, LIMIT, REQUEST)


# Which rule decides: the stated cause, then the status, then looser wording and the exception's type.

# A cause comes before those that its messages mention in passing: a rate limit suggests signing in, a missing key
# reads like a missing argument, and a proxy's failure quotes the refused connection behind it.
_STATED = (
    request_rules.FALSE_DONE,
    request_rules.FAILED_TESTS,
    request_rules.CERTAIN_BUG,
    request_rules.SOURCE_SYNTAX,
    access_rules.CAPTCHA,
    access_rules.SECOND_FACTOR,
    access_rules.NO_BROWSER,
    service_rules.REGION,
    service_rules.DATABASE_LOCKED,
    service_rules.DISK,
    service_rules.MEMORY,
    service_rules.CONTEXT,
    service_rules.TOO_LARGE,
    service_rules.DAILY_QUOTA,
    service_rules.SHORT_QUOTA,
    service_rules.QUOTA,
    service_rules.RATE,
    service_rules.OVERLOADED,
    service_rules.HANDLES,
    service_rules.PORT,
    access_rules.BAD_TOKEN,
    access_rules.LOGIN,
    service_rules.TLS,
    service_rules.PROXY,
    service_rules.TEMPORARY_DNS,
    service_rules.DNS,
    service_rules.REFUSED,
    access_rules.MISSING_VARIABLE,
    access_rules.BAD_CREDENTIALS,
    access_rules.MISSING_CREDENTIALS,
    access_rules.EXECUTION_POLICY,
    access_rules.PERMISSION,
    service_rules.LOCKED,
    request_rules.COMMAND,
    request_rules.POSIX_ON_WINDOWS,
    request_rules.ELEMENT,
    service_rules.SLOW_COMMAND,
    service_rules.TIMEOUT,
    service_rules.DROPPED,
    access_rules.MISSING_MODULE,
    access_rules.CONFIGURATION,
)
# Gateways label every refusal an invalid request, so these yield to a status that says more than 400 does.
_ABOUT_THE_CALL = (request_rules.UNKNOWN_TOOL, request_rules.MISSING_ARGUMENT, request_rules.INVALID)
_LOOSE = (
    service_rules.UNAVAILABLE,
    request_rules.SYNTAX,
    request_rules.MISSING_FILE,
    request_rules.BUG,
    request_rules.ASSERTION,
    access_rules.UNAUTHORIZED,
    service_rules.UNREACHABLE,
    request_rules.CONFLICT,
    request_rules.NOT_FOUND,
    access_rules.FORBIDDEN,
    service_rules.OTHER_LIMIT,
    request_rules.BAD_VALUE,
    request_rules.SERVER,
    request_rules.EXCEPTION,
)
_BY_STATUS = {
    401: access_rules.BAD_CREDENTIALS,
    402: service_rules.QUOTA,
    403: access_rules.PERMISSION,
    404: request_rules.NOT_FOUND,
    407: replace(
        access_rules.BAD_CREDENTIALS, cause="proxy_auth", action="Add the proxy's credentials to HTTPS_PROXY."
    ),
    408: service_rules.TIMEOUT,
    409: request_rules.CONFLICT,
    410: request_rules.NOT_FOUND,
    412: request_rules.CONFLICT,
    413: service_rules.TOO_LARGE,
    423: service_rules.LOCKED,
    429: service_rules.RATE,
    431: service_rules.TOO_LARGE,
    451: service_rules.REGION,
    499: service_rules.DROPPED,
    500: request_rules.SERVER,
    501: request_rules.BAD_VALUE,
    504: service_rules.TIMEOUT,
    507: service_rules.DISK,
    511: access_rules.LOGIN,
    524: service_rules.TIMEOUT,
    526: service_rules.TLS,
    529: service_rules.OVERLOADED,
}
_BY_SMTP_CODE = {
    530: access_rules.MISSING_CREDENTIALS,
    534: access_rules.BAD_CREDENTIALS,
    535: access_rules.BAD_CREDENTIALS,
}
_MAIL_LIMITS = (service_rules.TOO_LARGE, service_rules.DAILY_QUOTA, service_rules.RATE)


def decide(words: str, status: int | None) -> Rule | None:
    """The rule for a failure with this prose and this HTTP status."""
    by_status = _for_status(status)
    # Relays answer 500 to whatever their upstream said.
    vague = by_status in (None, request_rules.INVALID, request_rules.SERVER)
    return (
        _first(_STATED, words)
        or (_first(_ABOUT_THE_CALL, words) if vague else None)
        or by_status
        or _first(_LOOSE, words)
    )


def decide_smtp(words: str, code: int) -> Rule:
    """The rule for an SMTP reply, whose first digit says whether a later attempt can succeed."""
    by_code = service_rules.MAIL_DEFERRED if code < 500 else _BY_SMTP_CODE.get(code, request_rules.MAIL_REFUSED)
    return _first([request_rules.FAILED_TESTS], words) or replace(
        _first(_MAIL_LIMITS, words) or by_code, transient=code < 500
    )


def guess(words: str) -> Rule:
    """The rule for a failure that ``decide`` has none for."""
    # A long output touches on every subject; its end says what went wrong.
    scores = [count(topic.phrases, words[-600:]) for topic in TOPICS]
    return TOPICS[scores.index(max(scores))] if any(scores) else request_rules.UNKNOWN


def _for_status(status: int | None) -> Rule | None:
    if status is None or status < 400:
        return None
    return _BY_STATUS.get(status, request_rules.INVALID if status < 500 else service_rules.UNAVAILABLE)


def _first(rules: Iterable[Rule], words: str) -> Rule | None:
    return next((rule for rule in rules if search(rule.phrases, words)), None)
