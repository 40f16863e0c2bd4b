"""Finds secrets that need no name: a vendor's token, a card number, and what stands in a password's place.

The prefixes were checked against the rules of gitleaks and detect-secrets.
"""

import re
from collections.abc import Iterator

from acc_guard._failures.secret_names import compiled, is_label, is_random, is_reference

VENDOR_TOKENS = (
    r"(?:sk|rk|pk-lf|sk-lf)-(?:(?=[\w*-]{0,60}[\dA-Z*])[\w*-]{8,}|[a-z]{20,})",  # model providers and their relays
    r"(?:sk|rk)_(?:live|test|prod)_[\w*]{6,}|whsec_\w{10,}|sk_[A-Za-z0-9]{24,}",  # Stripe, ElevenLabs
    r"gh[pousr]_[A-Za-z0-9]{16,}|github_pat_\w{20,}",
    r"gl(?:pat|rt|dt|ptt|cbt|ft|ffct|imt|agent|oas|soat)-[\w.-]{16,}|GR1348941[\w-]{20,}",  # GitLab
    r"xox[a-z](?:\.xox[a-z])?-[\w-]{8,}|xapp-[\w-]{10,}",  # Slack
    r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}|LTAI[A-Za-z0-9]{12,}|AKID[A-Za-z0-9]{20,}",  # AWS, Alibaba, Tencent
    r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{16,}|1//0[\w-]{30,}",  # Google
    r"[\w.~]{3}\dQ~[\w.~-]{30,}",  # Microsoft Entra
    r"(?:hf|gsk|r8|npm|ntn|secret|shp(?:at|ss|ca|pa)|sbp|do[opr]_v1|lin_api|figd|nfp|rnd|api_org|rubygems|CLOJARS|pnu"
    r"|sq[upa]|rdme|shippo_(?:live|test)|bkua|e2b|napi)_[A-Za-z0-9]{20,}\w*",
    r"(?:xai|pplx|tvly|tvly-dev|nvapi|pypi|fc|key|xkeysib|csk|PMAK|pul|NRAK|NRII|FLWSECK(?:_TEST)?)-"
    r"(?=[\w-]{0,30}\d)[A-Za-z0-9_]{20,}[\w-]*",
    r"(?:pcsk|sgp|tfp|fo1|glsa|lsv2_[a-z]{2}|dckr_pat|sb_secret|CCIPAT|duffel_(?:live|test)|pscale_(?:pw|tkn|oauth))_"
    r"[\w=-]{16,}",
    r"(?:tskey|HRKU|dnkey|sq0(?:atp|csp)|fio-u|tk-us|p8e|pat-(?:na|eu)\d|access-(?:sandbox|development|production))-"
    r"(?=[\w-]{0,30}\d)[\w=-]{28,}",
    r"(?:sntry[su]_|glc_|fm[12][ar]?_|ops_eyJ|ABSK|bedrock-api-key-|ZXlKaGJHY2lP)[\w=+/]{30,}",
    r"(?:AKCp|cmVmd|EZ[AT]K)[A-Za-z0-9]{50,}|AQVN[\w-]{35,}|AVNS_[\w-]{16,}|npg_(?=[a-z]{0,11}[\dA-Z])[A-Za-z\d]{12}\b",
    r"dp\.(?:pt|st|sa|ct|scim|audit)\.[\w.-]{30,}|dt0[a-z]\d\d\.\w{8,24}\.\w{60,}|sl\.(?:u\.)?[\w=-]{100,}",
    r"pat[A-Za-z0-9]{14}\.[0-9a-f]{64}|[A-Za-z0-9]{14}\.atlasv1\.[\w=-]{50,}|[ps]at\.[\w-]{22}\.\w{24}\.\w{20,}",
    r"sha256~[\w-]{43}|[0-9a-f]{32}-us\d{1,2}\b|re_[A-Za-z0-9]{8}_[A-Za-z0-9]{24}\b|dapi[0-9a-f]{32}",
    r"SG\.[\w-]{16,64}\.[\w-]{16,}|SK[0-9a-f]{32}|hv[sb]\.[\w-]{20,}|ATATT[\w=-]{20,}",
    r"EAA[A-Za-z0-9]{60,}|EAAA[\w-]{60}(?![\w+/-])|v1\.0-[0-9a-f]{24}-[0-9a-f]{100,}",  # Meta, Square, Cloudflare
    r"AGE-SECRET-KEY-[A-Z0-9]{20,}|A3-[A-Z0-9]{6}-[A-Z0-9-]{29,}",  # age, 1Password
    r"eyJ[\w-]{8,}(?:\.[\w-]*){0,4}",  # JWT, whole or cut short
    r"[MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,}",  # Discord
)
_TOKEN = rf"(?:(?<![A-Za-z0-9])|(?<=%[0-9A-F]{{2}})|(?<=\\[nt]))(?:{'|'.join(VENDOR_TOKENS)})"
# Every token above has such a stretch, which most words and short ids lack.
_STRETCH = r"[-_.][\w*.-]{6}|\w{16}|1//0|Q~|256~|eyJ"
# Other vendors follow the same custom. The ids that look alike are shorter or hexadecimal, apart from those left out.
_ANY_TOKEN = (
    r"(?<![\w./+-])(?!(?:sha\d{1,3}|pk|cs|price|acct)[_-])(?:[a-z][a-z\d]{1,11}[_-]){1,3}"
    r"(?P<secret>(?=[a-z\d_-]{0,40}[A-Z])(?=[A-Z\d_-]{0,40}[a-z])[\w-]{32,}+)(?![+/=]|\.\w)"
)
_REST_OF_URL = r"""[^\s"'<>)\]\\]+"""
# A command is a line of text or a printed list of its words.
_GAP = r"""(?: |["'], (?=["']))"""
_THEN = r"""(?: |["'], ["'])"""
_WORD = r"""[^\s"']{1,200}+"""
# It ends at "&&" or a pipe, unless a quotation mark has come first and may enclose that.
_SAME_COMMAND = r"""(?:\\\n|(?!&&| \| )[^\n"']){0,300}?(?:["'](?:\\\n|[^\n]){0,300}?)??"""
_UP_TO_FLAG = rf"""{_SAME_COMMAND}[ '"]-"""
_VALUE = (
    r"""(?:\\?["'])?+(?!\\?["'])"""
    r"""(?P<secret>(?!\$\()(?:(?<=")[^"\n]{1,500}?(?=\\?")|(?<=')[^'\n]{1,500}(?='))|[^\s"']+)"""
)
_ARGUMENT = _GAP + _VALUE
# Where a sentence could go on with the same words, the value must be quoted or unlike a word.
_NO_WORD = r"""(?=["']|(?=\S{6})\S{0,60}(?:[A-Za-z][\d!@#%^&*+]|[\d!@#%^&*+][A-Za-z]))"""
_STARTS_COMMAND = r"""(?m)(?:^|(?<=["'`])|(?<=[$>;&|] )|(?<=\bsudo ))"""
_MEASURES = "(?:acquisition|additions|adds|base|change|churn|count|gain|growth|loss|retention)"
_LAST_WORD = (
    r"(?!(?:again|command|completed?|denied|done|errors?|expired|fail(?:ed|ing|s|ure)|first|hangs|help|needed|refused"
    r"|rejected|required|skipped|succeeded|successful|timeout|work(?:ed|s))\b)"
    r"""(?P<secret>[A-Za-z]{4,200}+)(?=$|["'`;]| (?:&&|\||2?>))"""
)
_FLAGS = rf"(?:{_THEN}-\w{{1,8}}(?:{_THEN}\d\d?\b)?)"
_READS_SECRET = (
    r"--(?:password-stdin|with-token)|\bchpasswd\b|passwd\b[^\n|]{0,60} --stdin|\bsudo -k?S\b|\bhtpasswd -\w{0,6}i"
    r"|\bsecret (?:set|put|create) |\bvault login -(?!\S)"
)
_USER_AND_PASSWORD = r"""[^\s,()]{1,100}, ?\\?(["'])(?P<secret>(?!\1)[^\n]{1,200}?)\\?\1 ?[)\]]"""

# Each row is a literal that the lower-cased text must hold, and a pattern whose group "secret" is replaced.
_PLACES = (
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
    (":aa", r"(?<!\d)(?P<secret>\d{6,12}:AA[\w-]{30,})"),  # Telegram
    ("/bot", r"/bot(?P<secret>\d{5,12}(?::|%3A)[\w-]{16,})"),
    ("@", r"""://[^\s/:@"']{0,100}:(?P<secret>[^\s/"']{1,500}|(?!\d{1,5}/)[^\s@"']{1,200})@"""),
    ("@", r"://(?P<secret>[\w.~%-]{16,500})@"),
    ("@", r"""(?<![^\s"'=])[\w.-]{1,60}:(?P<secret>[^\s/@"']{4,200})@(?!sha\d)[\w.-]{1,100}:\d{2,5}\b"""),
    ("@tcp(", r":(?P<secret>[^\s:]{1,200})@tcp\("),
    # By path alone, because urllib3 reports the host apart from it.
    ("/services/t", rf"/services/(?P<secret>T[A-Z0-9]{{2,15}}/{_REST_OF_URL})"),
    ("hooks.", rf"hooks\.(?:slack|zapier)\.com/\w{{1,20}}/(?P<secret>{_REST_OF_URL})"),
    ("hook", rf"/(?:api/webhooks|webhookb2|IncomingWebhook|bot/v2/hook)/(?P<secret>{_REST_OF_URL})"),
    ("hook", r"/(?:web)?hooks?/(?P<secret>(?=[\w-]{0,40}\d)[\w-]{20,})"),
    ("code=", r"[?&]code=(?P<secret>[\w.%/~=-]{12,})"),
    ("cookie", r"""(?i)\bcookie: ?(?P<secret>[\w.-]{1,100}=[^\n'\\]*)"""),
    (
        "authorization",
        r"""(?i)authorization[:=] ?"""
        r"""(?:bearer|basic|bot|digest|negotiate|ntlm|oauth|ssws|splunk|aws4[\w-]{0,20}|[\w-]{0,20}(?:key|token)) """
        r"""(?P<secret>\w{1,30}="[^\n]*|[^\s"'\\]+)""",
    ),
    ("bearer", r"(?i:bearer)(?: {1,3}|%20|\+)(?P<secret>(?=[\w.~+/=-]{0,80}[\d_])[\w.~+/=-]{6,}|[\w.~+/=-]{20,})"),
    ("basic ", r"\bBasic (?P<secret>(?=[A-Za-z+/]{1,60}[\d=A-Z][A-Za-z+/]{0,60}[\d=A-Z])[A-Za-z0-9+/]{12,}={0,2})"),
    ("-u", r"""(?:\s|["'])(?:-u|--user)(?:[ =]|', ')?["']?[\w.@-]{1,100}:(?P<secret>(?!\d{1,5}\s)[^\s"']+)"""),
    ("-p", rf"""\b(?:mysql\w{{0,8}}|mariadb|7z[arz]?|(?:un)?rar)\b{_UP_TO_FLAG}p(?!["'][,\]]){_VALUE}"""),
    ("-p", rf"\b(?:sshpass|mongo\w{{0,7}}|login(?=(?: \S{{1,100}})? -|',))\b{_UP_TO_FLAG}p{_ARGUMENT}"),
    ("-p", rf"\b(?:sqlcmd|bcp|mosquitto_[ps]ub|(?<![.])(?:un)?zip|ssh-keygen)\b{_UP_TO_FLAG}P{_ARGUMENT}"),
    ("redis-cli", rf"redis-cli{_UP_TO_FLAG}a{_ARGUMENT}"),
    ("ldap", rf"\bldap[a-z]{{3,8}}\b{_UP_TO_FLAG}w{_ARGUMENT}"),
    ("pass", rf"(?<![\w-])-(?:src|dest)?(?:store|key)pass{_ARGUMENT}"),
    (" pass:", r"""-pass(?:in|out|word)? pass:(?P<secret>[^\s"']+)"""),
    (
        "|",
        rf"""\b(?:echo(?: -[ne])?|printf(?: \S?%s\S{{0,3}})?) """
        rf"""(?=[^\n|]{{1,500}}+\|[^\n|]{{0,200}}?(?:{_READS_SECRET})){_VALUE}""",
    ),
    ("<<<", rf"(?:{_READS_SECRET})[^\n|<]{{0,100}}<<< ?{_VALUE}"),
    (
        "chpasswd",
        r"""chpasswd[^\n|<]{0,20}<<-? ?["']?\w{1,20}["']?\n(?P<secret>[\w.-]{1,60}:.+(?:\n[\w.-]{1,60}:.+)*)""",
    ),
    ("ssh-keygen", rf"ssh-keygen{_UP_TO_FLAG}N{_ARGUMENT}"),
    ("openssl", rf"\bopenssl\b{_UP_TO_FLAG}[kK]{_ARGUMENT}"),
    ("openssl", rf"\bopenssl passwd(?: -salt \S{{1,40}}| -(?:\d|apr1|crypt)){{1,3}}+(?! -){_ARGUMENT}"),
    ("nuget", rf"\bnuget{_THEN}push\b{_UP_TO_FLAG}(?:k|ApiKey){_ARGUMENT}"),
    ("secret", rf"\bgh{_THEN}secret{_THEN}set\b{_UP_TO_FLAG}(?:-body(?:=|{_GAP})|b{_GAP}?+){_VALUE}"),
    (
        "vault",
        rf"\bvault{_THEN}(?:login|operator{_THEN}unseal)(?:{_THEN}-{_WORD}){{0,5}}+"
        rf"{_GAP}(?!.?(?:-|\w{{1,20}}=\w)){_NO_WORD}{_VALUE}",
    ),
    # A plain word is a secret where it ends a command. A sentence has a capital or a full stop, or tells an outcome.
    ("vault", rf"{_STARTS_COMMAND}vault (?:login|operator unseal)(?: -{_WORD}){{0,5}}+ {_LAST_WORD}"),
    ("net user", rf"{_STARTS_COMMAND}(?:net user|NET USER) (?!{_MEASURES} ){_WORD} {_LAST_WORD}"),
    # With `-n`, no file stands before the user.
    (
        "passwd",
        rf"\b(?:ht|mosquitto_)passwd(?={_FLAGS}{{0,5}}{_THEN}-\w{{0,6}}b)(?P<shows>(?={_FLAGS}{{0,5}}{_THEN}-\w{{0,6}}n))?+"
        rf"{_FLAGS}{{1,6}}+(?(shows)|{_THEN}{_WORD}){_THEN}{_WORD}{_ARGUMENT}",
    ),
    ("net", rf"(?i)\bnet{_THEN}user{_THEN}{_WORD}{_GAP}(?!.?[/*])(?:{_NO_WORD}|(?=\S{{1,100}} /[a-z])){_VALUE}"),
    ("/user:", rf"(?i)\bnet use [^\n]{{1,200}}? /user:\S{{1,100}} (?![/*&|>]){_VALUE}"),
    *(
        (
            name,
            rf"""(?im)(?:(?P<sure>--|\bconfig{_THEN}set{_THEN}|(?:^|["'])(?=\w+ \S{{1,200}}?(?:$|["'])))|\b)"""
            rf"""{name}{_GAP}(?(sure)|{_NO_WORD}){_VALUE}""",
        )
        for name in ("requirepass", "masterauth")
    ),
    ("-a", rf"""(?<![\w/.-])(?:https?|xh)(?=[ "']){_UP_TO_FLAG}a{_GAP}(?:(?=\S{{1,100}}:[^\s/])|{_NO_WORD}){_VALUE}"""),
    ("curl", rf"\bcurl\b{_UP_TO_FLAG}[a-zA-Z]{{0,5}}b{_GAP}?+(?=[^\s=]{{1,100}}=){_VALUE}"),
    (
        "curl",
        rf"""\bcurl\b{_UP_TO_FLAG}(?:[sSLkfiv]{{0,5}}[uU]|-proxy-user){_GAP}?+["']?[\w.@-]{{1,100}}:"""
        r"""(?P<secret>(?!\d{1,5}\s)[^\s"']+)""",
    ),
    ("auth ", r"""\bAUTH (?:default )?(?P<secret>(?=[a-zA-Z-]{0,40}\d)[^\s"']{8,})"""),
    # A key that was read from a file with its line end is refused as a header, and quoted.
    ("header value", r"""header value:? b?["'](?P<secret>[^"'\n]{1,2000})"""),
    ("password '", r"(?i)\b(?:with|set|encrypted) password '(?P<secret>[^'\n]+)'"),
    ("identified ", r"""(?i)identified (?:with \w{1,40} )?by (["'])(?P<secret>[^\n]{1,200}?)\1"""),
    ("@", r"""(?:jdbc:oracle:\w{1,8}:|\b(?:sqlplus|expdp|impdp)(?: -\w)? )\w{1,60}/(?P<secret>\S{1,200})@"""),
    ("auth", rf"(?:\bauth ?[=:] ?[(\[]|(?i:(?:basic|digest|ntlm)_?auth)\(){_USER_AND_PASSWORD}"),
    ("login(", rf"\.login\({_USER_AND_PASSWORD}"),
    ("credential", rf"Credentials?\({_USER_AND_PASSWORD}"),
    ("-securestring", rf"(?i)ConvertTo-SecureString(?: -String)?(?! [-$]){_ARGUMENT}"),
    ("%", r"""\b(?:smb|rpc)client\b[^\n]{0,100}? -U ?["']?[^\s%]{1,100}%(?P<secret>[^\s"']+)"""),
)
# An id follows the name of its collection, so what comes straight after an API's version is a key.
_IN_PATH = r"(?:/v\d{1,2}|\.quiknode\.pro|\.chainstack\.com|rpc\.ankr\.com/\w{1,30})/(?P<secret>[\w-]{24,}+)(?!\.\w)"
_IN_QUERY = (
    r"""(?i)[?&;](?:key|sig|sign|signature|appid|ak|sk|ticket|sid|session|tk)=(?P<secret>[^\s&"'<>#)\]\\]{6,})"""
)
_CARD = r"(?<![\w.-])(?:4\d|5[1-5]|2[2-7]|3[47]|6[025])\d\d(?:[ -]?\d){11,12}(?![\w-]|\.\d)"
# One long number in ten passes a card's check digit by chance.
_OTHER_NUMBER = (
    r"(?i)(?:order|invoice|tracking|parcel|shipment|ticket|booking|reference|transaction|serial|imei|(?<!card.)(?<![a-z])id"
    r"|订单号?|单号)(?:[ _]?(?:id|number|no))?(?: is)?\W{0,5}$"
)


def spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each secret that its shape or its place gives away. They may overlap."""
    lower = text.lower()
    for literal, pattern in _PLACES:
        if literal in lower:
            for match in compiled(pattern).finditer(text):
                if not is_reference(match["secret"]):
                    yield match.span("secret")
    if "=" in text:
        yield from (match.span("secret") for match in compiled(_IN_QUERY).finditer(text) if not is_label(match[1]))
    if compiled(_STRETCH).search(text):
        yield from (match.span() for match in compiled(_TOKEN).finditer(text) if not _is_name(match[0]))
    if compiled(r"[\w-]{24}").search(text):
        yield from (match.span() for match in compiled(_ANY_TOKEN).finditer(text) if _is_all_random(match["secret"]))
        yield from (match.span("secret") for match in compiled(_IN_PATH).finditer(text) if is_random(match["secret"]))
    if compiled(r"\d[\d -]{14}").search(text):
        yield from (match.span() for match in compiled(_CARD).finditer(text) if _is_card(match))


def _is_name(token: str) -> bool:
    """Return whether a name only starts like a token, as the branch "sk-learn-upgrade-2" does."""
    has_words = len(compiled(r"[a-z]{3,}").findall(token)) >= 2
    return has_words and is_label(token) and not compiled(r"(?i).(?:key|secret|token)|^xox").search(token)


def _is_all_random(body: str) -> bool:
    """Return whether the whole value is random, unlike a long name with an id at its end."""
    words = sum(map(len, compiled(r"[A-Za-z][a-z]{3,}").findall(body)))
    return is_random(body) and 2 * words < len(body) and len(compiled(r"[a-z][A-Z]").findall(body)) >= 3


def _is_card(match: re.Match[str]) -> bool:
    if compiled(_OTHER_NUMBER).search(match.string, max(match.start() - 30, 0), match.start()):
        return False
    digits = [int(digit) for digit in reversed(match[0]) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
