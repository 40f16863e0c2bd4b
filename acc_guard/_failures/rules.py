"""Picks the rule that classifies a failure.

A rule gives a failure its cause, its class (a ``Category``) and its next action. The first of these that answers wins:

1. ``stated_rules.py``, for a cause that the error states outright;
2. ``_BY_STATUS`` below, for an HTTP status;
3. ``loose_rules.py``, for wording that only suggests a cause;
4. ``_TOPICS`` below, for the subject that the error talks about most.

To add a rule, or a wording of a known cause, change one place: define a ``FailureRule`` in ``stated_rules.py`` or
``loose_rules.py``, above any rule that it must outrank, or add a phrase to the rule that is there. Each file's rules
are tried from top to bottom, and ``phrases.py`` explains the notation. Then add a real example to
``tests/failures/data/wordings.txt``. No rule can change a signature. Whether a write may run again is decided in
``reach.py``, which also reads the phrases of the rules that it names.

To add a class, give it a rule as above, and add it to:

- ``Category`` in ``_records/failure.py``, and ``ACCESS_CATEGORIES`` there if only a person can mend such a failure;
- the ``category`` lists in ``schemas/``: the files ``config``, ``episode``, ``fix`` and ``pattern``;
- the words for it in ``_memory/briefing.py``, and its label in ``_cli/report/page.py``, where it also needs a new
  colour with a texture, and that colour in ``style.css``;
- the table of classes in ``docs/recovery.md``, and then run ``python .ci/settings_page.py``;
- the lists in ``tests/test_public_api.py`` and ``tests/cli/test_reading.py``.

Recovery mostly goes by a rule's ``transient``. Where it must also go by the class, search ``_healing/`` for the name.
"""

from collections.abc import Iterable
from dataclasses import replace
from types import ModuleType

from acc_guard._failures import loose_rules, stated_rules
from acc_guard._failures.phrases import FailureRule, count_matches, search
from acc_guard._records.failure import Category


def _rules_of(table: ModuleType) -> tuple[FailureRule, ...]:
    """Return a module's rules in the order in which it defines them. A rule needs no other use of its name."""
    return tuple(value for value in vars(table).values() if isinstance(value, FailureRule))


_STATED = _rules_of(stated_rules)
_LOOSE = _rules_of(loose_rules)
# Gateways call every refusal an invalid request, so these outrank only a status that says no more than 400 does.
ABOUT_THE_CALL = (loose_rules.UNKNOWN_TOOL, loose_rules.MISSING_ARGUMENT, loose_rules.INVALID)
_BY_STATUS = {
    401: stated_rules.BAD_CREDENTIALS,
    402: stated_rules.QUOTA,
    403: stated_rules.PERMISSION,
    404: loose_rules.NOT_FOUND,
    407: replace(
        stated_rules.BAD_CREDENTIALS, cause="proxy_auth", action="Add the proxy's credentials to HTTPS_PROXY."
    ),
    408: stated_rules.TIMEOUT,
    409: loose_rules.CONFLICT,
    410: loose_rules.NOT_FOUND,
    412: loose_rules.CONFLICT,
    413: stated_rules.TOO_LARGE,
    423: stated_rules.LOCKED,
    429: stated_rules.RATE,
    431: stated_rules.TOO_LARGE,
    451: stated_rules.REGION,
    499: stated_rules.DROPPED,
    500: loose_rules.SERVER,
    501: loose_rules.BAD_VALUE,
    504: stated_rules.TIMEOUT,
    507: stated_rules.DISK,
    511: stated_rules.LOGIN,
    524: stated_rules.TIMEOUT,
    526: stated_rules.TLS,
    529: stated_rules.OVERLOADED,
}
_MAIL_DEFERRED = FailureRule(
    "mail_deferred",
    Category.NETWORK_OR_REACHABILITY,
    True,
    "Wait a few minutes: the mail server asks for a later attempt.",
)
_MAIL_REFUSED = FailureRule(
    "mail_refused", Category.SYNTAX_OR_ARGS, False, "Correct the address or the content that the mail server refused."
)
_UNKNOWN = FailureRule(
    "unknown", Category.UNKNOWN, None, "Read the error's output and change the call or the approach to fit it."
)
_BY_SMTP_CODE = {
    530: stated_rules.MISSING_CREDENTIALS,
    534: stated_rules.BAD_CREDENTIALS,
    535: stated_rules.BAD_CREDENTIALS,
}
_MAIL_LIMITS = (stated_rules.TOO_LARGE, stated_rules.DAILY_QUOTA, stated_rules.RATE)


# For wording that no rule knows, the last resort is the topic that the message talks about most. A word that
# everyday errors use in another sense, such as "verification", "account" or "version", counts only in a phrase.

_SIGN_IN_TOPIC = FailureRule(
    "sign_in_related",
    Category.UI_LOGIN_WALL,
    False,
    stated_rules.LOGIN.action,
    r"""
    sign(ed|ing)?[ -](you )?in\b; log(ged|ging)?[ -]?in\b; cloudflare; akamai; sso\b; re-?authenticat; consent
    (session|auth\w*|browser|your) cookie; (your|a|real|supported) browser; verify (that )?your?\b
    (identity|account|email|phone|browser) verif; (looks?|seems?) like a (ro)?bot
    登[录陆]; 身份验证; 浏览器
    """,
)
_ACCESS_TOPIC = FailureRule(
    "access_related",
    Category.AUTH_OR_CONFIG,
    False,
    "Check the credentials, permissions and settings that this tool uses.",
    r"""
    o?auth(?!ors?\b); credential; password; api[ -]?key; token\b; secret; licen[sc]e; permission; privilege; admin\b
    (?<!of )(?<!in )scopes?\b; role\b; (security|execution|organi[sz]ation\w*|iam) policy; access\b; restricted; revoked
    (account|key|subscription|plan|trial|feature|api) ~ (expired|disabled|deactivated|suspended|inactive|locked)
    pairing\b; config(ure|ured|uration)?\b; settings\b; environment variable; envvar; (re)?install\b; dependenc
    incompatible; (requires?|needs?) ~ version\b; untrusted; not enabled
    权限; 授权; 认证; 密钥; 令牌; 配置; 账[号户]~(过期|禁用|停用|冻结); 依赖
    """,
)
NETWORK_TOPIC = FailureRule(
    "network_related",
    Category.NETWORK_OR_REACHABILITY,
    True,
    loose_rules.UNREACHABLE.action,
    r"""
    network; connect(ion|ing|ed)?\b; socket; tcp\b; tls\b; ssl\b; ssh\b; dns\b; proxy; gateway
    upstream (server|service); brokers?\b; peer\b(?! depend); transport; handshake; firewall; unavailable; unresponsive
    reachable
    网络; 连接; 网关; 代理
    """,
)
_LIMIT_TOPIC = FailureRule(
    "limit_related",
    Category.RESOURCE_LIMIT,
    None,
    loose_rules.OTHER_LIMIT.action,
    r"""
    quota; billing(?! address); credits\b; limit\b; exceed; exhaust; insufficient; capacity
    (enough|low|free|more) (memory|disk); too (many(?! errors)|much|large|big); longer than; upgrade (your|to); tokens\b
    额度; 余额; 配额; 限制; 超过; 内存
    """,
)
_REQUEST_TOPIC = FailureRule(
    "request_related",
    Category.SYNTAX_OR_ARGS,
    False,
    loose_rules.BAD_VALUE.action,
    r"""
    argument; param; option\b; flag\b; field; column; clause; schema; format; query; statement; pattern; syntax
    must\b; incorrect; expect(ed|s|ing)\b; requires?\b; specif(y|ied); branch; merge; commit\b; match(es)?\b
    deprecated; no longer; not (look like|an?)\b; is empty; provided?\b
    参数; 字段; 格式; 请(输入|提供|指定)
    """,
)

# On a tie, the earlier one wins.
_TOPICS = (NETWORK_TOPIC, _ACCESS_TOPIC, _SIGN_IN_TOPIC, _LIMIT_TOPIC, _REQUEST_TOPIC)


def rule_for(words: str, status: int | None) -> FailureRule | None:
    """Return the rule for a failure with this prose and this HTTP status."""
    by_status = _for_status(status)
    # Relays answer 500 to whatever their upstream said.
    vague = by_status in (None, loose_rules.INVALID, loose_rules.SERVER)
    return (
        _first(_STATED, words)
        or (_first(ABOUT_THE_CALL, words) if vague else None)
        or by_status
        or _first(_LOOSE, words)
    )


def rule_for_smtp(words: str, code: int) -> FailureRule:
    """Return the rule for an SMTP reply, whose first digit says whether a later attempt can succeed."""
    by_code = _MAIL_DEFERRED if code < 500 else _BY_SMTP_CODE.get(code, _MAIL_REFUSED)
    return _first([stated_rules.FAILED_TESTS], words) or replace(
        _first(_MAIL_LIMITS, words) or by_code, transient=code < 500
    )


def rule_by_topic(words: str) -> FailureRule:
    """Return the rule for a failure that ``rule_for`` has none for."""
    # A long output touches on every subject; its last line says what went wrong.
    scores = [count_matches(topic.phrases, words.rstrip().rpartition("\n")[2][-600:]) for topic in _TOPICS]
    return _TOPICS[scores.index(max(scores))] if any(scores) else _UNKNOWN


def _for_status(status: int | None) -> FailureRule | None:
    if status is None or status < 400:
        return None
    return _BY_STATUS.get(status, loose_rules.INVALID if status < 500 else loose_rules.UNAVAILABLE)


def _first(rules: Iterable[FailureRule], words: str) -> FailureRule | None:
    return next((rule for rule in rules if search(rule.phrases, words)), None)
