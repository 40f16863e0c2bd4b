"""Removes secrets from text.

Every quantifier that can be retried is bounded, and every pattern is ASCII, so that the work is linear and a token
straight after a Chinese character is still found.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial

from acc_guard._failures import prose_secrets, table_secrets
from acc_guard._failures.memo import remembering
from acc_guard._failures.secret_names import is_secret_name, secret_values
from acc_guard._failures.text import clean, clip

__all__ = ["REDACTED", "VENDOR_TOKENS", "is_secret_name", "printable", "redact"]

REDACTED = "[REDACTED]"

_ROUNDS = 3
_MARGIN = 2000

VENDOR_TOKENS = (
    r"(?:sk|rk|pk-lf|sk-lf)-(?:(?=[\w*-]{0,60}[\dA-Z*])[\w*-]{8,}|[a-z]{20,})",  # model providers and their relays
    r"(?:sk|rk)_(?:live|test)_[\w*]{6,}|whsec_\w{10,}|sk_[A-Za-z0-9]{24,}",  # Stripe, ElevenLabs
    r"gh[pousr]_[A-Za-z0-9]{16,}|github_pat_\w{20,}|gl(?:pat|rt|dt|ptt)-[\w.-]{16,}",
    r"xox[a-z](?:\.xox[a-z])?-[\w-]{8,}|xapp-[\w-]{10,}",  # Slack
    r"(?:AKIA|ASIA)[A-Z0-9]{16}|LTAI[A-Za-z0-9]{12,}|AKID[A-Za-z0-9]{20,}",  # AWS, Alibaba, Tencent
    r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{16,}|1//0[\w-]{30,}",  # Google
    r"(?:hf|gsk|r8|npm|ntn|secret|shpat|shpss|shpca|sbp|dop_v1|lin_api|figd|nfp|pcsk|rnd)_[A-Za-z0-9]{20,}\w*",
    r"(?:xai|pplx|tvly|tvly-dev|nvapi|pypi|fc|key|xkeysib|csk|PMAK)-(?=[\w-]{0,30}\d)[A-Za-z0-9_]{20,}[\w-]*",
    r"lsv2_[a-z]{2}_\w{20,}|dckr_pat_[\w-]{16,}|sntry[su]_[\w=+/]{20,}|glsa_\w{20,}|dapi[0-9a-f]{32}",
    r"SG\.[\w-]{16,64}\.[\w-]{16,}|SK[0-9a-f]{32}|hv[sb]\.[\w-]{20,}|ATATT[\w=-]{20,}|EAA[A-Za-z0-9]{60,}",
    r"AGE-SECRET-KEY-[A-Z0-9]{20,}",
    r"eyJ[\w-]{8,}(?:\.[\w-]*){0,4}",  # JWT, whole or cut short
    r"[MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,}",  # Discord
)
_QUOTE = r"""\\{0,3}["']"""
_REST_OF_URL = r"""[^\s"'<>)\]\\]+"""
_QUOTED = r"""(?P<quote>\\{0,3}["'])(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\n]))*+)"""

# Each row is a literal that the lower-cased text must hold, and a pattern whose group "secret" is replaced.
_SHAPES = (
    (
        "private key",
        (
            r"(?P<secret>-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,9}-----(?:[\w+/=\s\\:,.]|-(?!-))*+"
            r"(?:-----END[A-Z ]+-+)?)"
        ),
    ),
    # The tail of a key whose first line was clipped away.
    (
        "private key",
        r"(?<![\w+/])(?P<secret>(?:[\w+/=]{1,100}+(?:\n|\\n)){1,60}-----END [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,9}-----)",
    ),
    ("", rf"(?:(?<![A-Za-z0-9])|(?<=%[0-9A-F]{{2}})|(?<=\\[nt]))(?P<secret>{'|'.join(VENDOR_TOKENS)})"),
    (":aa", r"(?<!\d)(?P<secret>\d{6,12}:AA[\w-]{30,})"),  # Telegram
    ("/bot", r"/bot(?P<secret>\d{5,12}(?::|%3A)[\w-]{16,})"),
    ("@", r"""://[^\s/:@"']{0,100}:(?P<secret>[^\s/"']{1,500}|(?!\d{1,5}/)[^\s@"']{1,200})@"""),
    ("@", r"://(?P<secret>[\w.~%-]{16,500})@"),
    ("@tcp(", r":(?P<secret>[^\s:]{1,200})@tcp\("),
    # By path alone, because urllib3 reports the host apart from it.
    ("/services/t", rf"/services/(?P<secret>T[A-Z0-9]{{2,15}}/{_REST_OF_URL})"),
    ("hooks.", rf"hooks\.(?:slack|zapier)\.com/\w{{1,20}}/(?P<secret>{_REST_OF_URL})"),
    ("hook", rf"/(?:api/webhooks|webhookb2|IncomingWebhook|bot/v2/hook)/(?P<secret>{_REST_OF_URL})"),
    ("hook", r"/(?:web)?hooks?/(?P<secret>(?=[\w-]{0,40}\d)[\w-]{20,})"),
    ("=", r"""(?i)[?&;](?:key|sig|sign|signature|appid|ak|sk|ticket|sid|session|tk)=(?P<secret>[^\s&"'<>#)\\]+)"""),
    ("code=", r"[?&]code=(?P<secret>[\w.%/~=-]{12,})"),
    ("cookie", r"""(?i)\bcookie: ?(?P<secret>[\w.-]{1,100}=[^\n'\\]*)"""),
    (
        "authorization",
        r"""(?i)authorization[:=] ?(?:bearer|basic|token|bot|digest|apikey|negotiate|ntlm|oauth|aws4[\w-]{0,20}) """
        r"""(?P<secret>\w{1,30}="[^\n]*|[^\s"'\\]+)""",
    ),
    ("bearer", r"(?i:bearer)(?: {1,3}|%20|\+)(?P<secret>(?=[\w.~+/=-]{0,80}[\d_])[\w.~+/=-]{6,}|[\w.~+/=-]{20,})"),
    ("basic ", r"\bBasic (?P<secret>(?=[A-Za-z+/]{1,60}[\d=A-Z][A-Za-z+/]{0,60}[\d=A-Z])[A-Za-z0-9+/]{12,}={0,2})"),
    ("-u", r"""(?:\s|["'])(?:-u|--user)(?:[ =]|', ')?["']?[\w.@-]{1,100}:(?P<secret>(?!\d{1,5}\s)[^\s"']+)"""),
    ("-p", r"""\b(?:mysql\w{0,8}|mariadb)\b[^\n]{0,200}?[ ']-p(?P<secret>[^\s"']+)"""),
    ("-p", r"""\b(?:sshpass|login|mongosh)\b[^\n]{0,100}?[ ']-p(?: |', ')["']?(?P<secret>[^\s"']+)"""),
    ("redis-cli", r"""redis-cli[^\n]{0,100}?[ ']-a(?: |', ')["']?(?P<secret>[^\s"']+)"""),
    # A key that was read from a file with its line end is refused as a header, and quoted.
    ("header value", r"""header value:? b?["'](?P<secret>[^"'\n]{1,2000})"""),
    ("password '", r"(?i)\b(?:with|set|encrypted) password '(?P<secret>[^'\n]+)'"),
    ("identified by", r"(?i)identified by '(?P<secret>[^'\n]+)'"),
    ("</", r"(?i)<(?:password|secret|token|api_?key|SecretAccessKey|SessionToken)>(?P<secret>[^<]+)<"),
    # Prose: "invalid token 9f8e...", "API key provided: ...".
    (
        "",
        r"""(?i)(?:\b(?:api[ _-]?key|access key|secret key|token|password|secret)|密钥|密码|令牌)"""
        r"""(?: (?:provided|is|was|used))?(?:[:：] ?| |(?<![a-z]))["'`(\[]?"""
        r"""(?P<secret>(?=[\w+/-]{0,40}\d)(?=[\w+/-]{0,40}[a-z])(?![/-])[\w+/=-]{12,})""",
    ),
)
# Each has a group "name", which decides, and a value that is either "quoted" or "bare".
_PAIRS = (
    rf"""(?<![\w-])(?P<name>--[A-Za-z][\w-]{{1,60}})(?:=| |', '(?!-))(?=(?:{_QUOTED}|(?P<bare>[^\s"'-][^\s"']*)))""",
    rf"""(?<![\w-])(?P<name>[\w-]{{2,100}}+)(?:{_QUOTE})?\]?(?P<by> {{0,3}}(?:=>|[:=]|%3D) {{0,3}})"""
    rf"""(?=(?:(?:[A-Za-z]{{1,12}}\(|[b\[(])?{_QUOTED}|(?P<bare>[^\s"'&;,{{(<\\][^\s"'&;,\\]{{0,2000}})))""",
    rf"""(?P<name>密码|密钥|秘钥|口令|令牌)(?:{_QUOTE})?(?P<by> ?[:：=] ?)(?=(?:{_QUOTED}|(?P<bare>[!-~]+)))""",
    rf"""\(b?["'](?P<name>[\w-]{{2,60}})["'], b?(?=(?:{_QUOTED}|(?P<bare>(?!))))""",
)
_LIST = r"""["'](?P<name>[\w-]{2,60})["']: ?[\[(](?P<items>["'][^\s"']{1,500}["'](?:, ?["'][^\s"']{1,500}["'])++)"""
_CARD = r"(?<![\w.-])(?:4\d|5[1-5]|2[2-7]|3[47]|6[025])\d\d(?:[ -]?\d){11,12}(?![\w-]|\.\d)"
# After a colon comes prose as often as a value: "password: Field required", "token: expired".
_PROSE = (
    r"(?i)(?:field|input|value|string|required|missing|invalid|expired|none|null|nil|undefined|true|false|not"
    r"|no|is|must"
    r"|should|cannot|can|the|an?|this|failed|error|unable|unknown|unauthorized|unbound|denied|permission|bad"
    r"|empty|extra"
    r"|expected|bearer|basic|token|bot|digest|str|int|parameter|command|please|could|incorrect|revoked|access)[.:!)}]*"
)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def printable(text: str) -> str:
    """The text as one line that is safe to print, to log and to encode."""
    return " ".join(clean(text).split())


def redact(text: str, *, arguments: Mapping[str, object] | None = None, limit: int = 16000) -> str:
    """The text without secrets or terminal escapes, and past ``limit`` characters without its middle.

    Besides what looks like a secret, the values of secret-named arguments and environment variables go.
    """
    return _redact(secret_values(arguments), text, limit)


def redactor(arguments: Mapping[str, object] | None) -> Callable[[str], str]:
    """Return ``redact`` for several texts of one call, whose arguments are then searched only once."""
    return partial(_redact, secret_values(arguments))


def _redact(values: list[str], text: str, limit: int = 16000) -> str:
    # Cleaning comes first, since a colour code in the middle of a token would hide it.
    # The margin keeps a name beside its value until both have been seen; the second cut then takes the margin away.
    text = _without_shapes(_without_values(clean(clip(text, limit + _MARGIN)), values))
    for _ in range(3):
        if len(text) <= limit:
            break
        # A cut can lay bare a new shape, whose replacement may be longer.
        text = _without_shapes(clip(text, limit))
    return clip(text, limit)


def _without_values(text: str, values: list[str]) -> str:
    present = [
        re.escape(value) if len(value) >= 8 else rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])"
        for value in values
        if value in text
    ]
    return re.sub("|".join([re.escape(REDACTED), *present]), REDACTED, text) if present else text


@remembering()
def _without_shapes(text: str) -> str:
    # A replacement can make the words before it read as a secret, and stored text must not change when it is imported.
    for _ in range(_ROUNDS):
        before, text = text, _without_shapes_once(text)
        if text == before:
            break
    return text


def _without_shapes_once(text: str) -> str:
    lower = text.lower()
    for literal, pattern in _SHAPES:
        if literal in lower:
            text = _replace(text, pattern, lambda match: match.span("secret"))
    # Ahead of the pairs, which would take only the first group of "password: abcd efgh ijkl mnop".
    text = _without(text, prose_secrets.spans(text))
    text = _without(text, table_secrets.spans(text))
    text = _replace(text, _LIST, lambda match: match.span("items") if is_secret_name(match["name"]) else None)
    for pattern in _PAIRS:
        text = _replace(text, pattern, _secret_of_pair)
    return _replace(text, _CARD, lambda match: match.span() if _passes_luhn(match[0]) else None)


def _replace(text: str, pattern: str, find: Callable[[re.Match[str]], tuple[int, int] | None]) -> str:
    return _without(text, map(find, _compiled(pattern).finditer(text)))


def _without(text: str, spans: Iterable[tuple[int, int] | None]) -> str:
    parts: list[str] = []
    done = 0
    for span in spans:
        if span is not None and span[0] >= done and not text.startswith(REDACTED, span[0]):
            parts += (text[done : span[0]], REDACTED)
            done = span[1]
    return "".join(parts) + text[done:]


def _secret_of_pair(match: re.Match[str]) -> tuple[int, int] | None:
    name = match["name"]
    if not is_secret_name(name):
        return None
    if match["quoted"] is not None:
        return match.span("quoted") if match["quoted"] else None
    value = match["bare"] if match["bare"].startswith("[") else match["bare"].rstrip(")}]")
    by = match.groupdict().get("by") or " "
    if (
        value in ("", "**")
        or value[0] in "=:"
        or value.startswith(f"[{REDACTED}")
        or _compiled(_PROSE).fullmatch(value)
    ):
        return None
    # "--token TOKEN" in a usage line is the flag's placeholder.
    if value == name.lstrip("-").replace("-", "_").upper():
        return None
    if (
        "=" not in by
        and name.lower() in ("auth", "pass", "credentials", "token")
        and value.isalpha()
        and len(value) < 16
    ):
        return None
    return match.start("bare"), match.start("bare") + len(value)


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
