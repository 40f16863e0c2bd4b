"""Which rule decides: the stated cause, then the status, then looser wording and the exception's type."""

from collections.abc import Iterable
from dataclasses import replace

from acc_guard._failures.phrases import count, search
from acc_guard._failures.rules import access, bugs, limits, login, network, request
from acc_guard._failures.rules.rule import Rule
from acc_guard._failures.rules.topics import TOPICS

# A cause comes before those that its messages mention in passing: a rate limit suggests signing in, a missing key
# reads like a missing argument, and a proxy's failure quotes the refused connection behind it.
_STATED = (
    bugs.FALSE_DONE,
    bugs.FAILED_TESTS,
    bugs.CERTAIN_BUG,
    request.SOURCE_SYNTAX,
    login.CAPTCHA,
    login.SECOND_FACTOR,
    login.NO_BROWSER,
    network.REGION,
    limits.DATABASE_LOCKED,
    limits.DISK,
    limits.MEMORY,
    limits.CONTEXT,
    limits.TOO_LARGE,
    limits.DAILY_QUOTA,
    limits.SHORT_QUOTA,
    limits.QUOTA,
    limits.RATE,
    limits.OVERLOADED,
    limits.HANDLES,
    limits.PORT,
    access.BAD_TOKEN,
    login.LOGIN,
    network.TLS,
    network.PROXY,
    network.TEMPORARY_DNS,
    network.DNS,
    network.REFUSED,
    access.MISSING_VARIABLE,
    access.BAD_CREDENTIALS,
    access.MISSING_CREDENTIALS,
    access.EXECUTION_POLICY,
    access.PERMISSION,
    limits.LOCKED,
    request.COMMAND,
    request.POSIX_ON_WINDOWS,
    request.ELEMENT,
    network.SLOW_COMMAND,
    network.TIMEOUT,
    network.DROPPED,
    access.MISSING_MODULE,
    access.CONFIGURATION,
)
# Gateways label every refusal an invalid request, so these yield to a status that says more than 400 does.
_ABOUT_THE_CALL = (request.UNKNOWN_TOOL, request.MISSING_ARGUMENT, request.INVALID)
_LOOSE = (
    network.UNAVAILABLE,
    request.SYNTAX,
    request.MISSING_FILE,
    bugs.BUG,
    bugs.ASSERTION,
    access.UNAUTHORIZED,
    network.UNREACHABLE,
    request.CONFLICT,
    request.NOT_FOUND,
    access.FORBIDDEN,
    limits.OTHER_LIMIT,
    request.BAD_VALUE,
    bugs.SERVER,
    bugs.EXCEPTION,
)
_BY_STATUS = {
    401: access.BAD_CREDENTIALS,
    402: limits.QUOTA,
    403: access.PERMISSION,
    404: request.NOT_FOUND,
    407: replace(access.BAD_CREDENTIALS, cause="proxy_auth", action="Add the proxy's credentials to HTTPS_PROXY."),
    408: network.TIMEOUT,
    409: request.CONFLICT,
    410: request.NOT_FOUND,
    412: request.CONFLICT,
    413: limits.TOO_LARGE,
    423: limits.LOCKED,
    429: limits.RATE,
    431: limits.TOO_LARGE,
    451: network.REGION,
    499: network.DROPPED,
    500: bugs.SERVER,
    501: request.BAD_VALUE,
    504: network.TIMEOUT,
    507: limits.DISK,
    511: login.LOGIN,
    524: network.TIMEOUT,
    526: network.TLS,
    529: limits.OVERLOADED,
}
_BY_SMTP_CODE = {530: access.MISSING_CREDENTIALS, 534: access.BAD_CREDENTIALS, 535: access.BAD_CREDENTIALS}
_MAIL_LIMITS = (limits.TOO_LARGE, limits.DAILY_QUOTA, limits.RATE)


def decide(words: str, status: int | None) -> Rule | None:
    """The rule for a failure with this prose and this HTTP status."""
    by_status = _for_status(status)
    # Relays answer 500 to whatever their upstream said.
    vague = by_status in (None, request.INVALID, bugs.SERVER)
    return (
        _first(_STATED, words)
        or (_first(_ABOUT_THE_CALL, words) if vague else None)
        or by_status
        or _first(_LOOSE, words)
    )


def decide_smtp(words: str, code: int) -> Rule:
    """The rule for an SMTP reply, whose first digit says whether a later attempt can succeed."""
    by_code = network.MAIL_DEFERRED if code < 500 else _BY_SMTP_CODE.get(code, request.MAIL_REFUSED)
    return _first([bugs.FAILED_TESTS], words) or replace(_first(_MAIL_LIMITS, words) or by_code, transient=code < 500)


def guess(words: str) -> Rule:
    """The rule for a failure that ``decide`` has none for."""
    # A long output touches on every subject; its end says what went wrong.
    scores = [count(topic.phrases, words[-600:]) for topic in TOPICS]
    return TOPICS[scores.index(max(scores))] if any(scores) else bugs.UNKNOWN


def _for_status(status: int | None) -> Rule | None:
    if status is None or status < 400:
        return None
    return _BY_STATUS.get(status, request.INVALID if status < 500 else network.UNAVAILABLE)


def _first(rules: Iterable[Rule], words: str) -> Rule | None:
    return next((rule for rule in rules if search(rule.phrases, words)), None)
