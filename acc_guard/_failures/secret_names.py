"""Decides which names hold a secret, and finds the values that follow such names in settings, code and commands."""

import re
from collections.abc import Iterator
from functools import lru_cache

from acc_guard._failures.patterns import compiler, lazy_regex
from acc_guard._failures.untrusted import text_of

# A value may look random, chosen as a password, made of words, or like a pointer to somewhere else.

_LOOKED_AT = 200
_PART = r"(?:[A-Z]?[a-z]{1,14}\d{0,2}|[A-Z]{1,10}\d{0,2}|\d{1,4})"
_REFERENCE = (
    r"\$[A-Z][A-Z_]+\d?|\$\{\w+\}?|\$\{\{(?:[\w. ]+\}\})?|\$\([a-z]+|\{\{[\w. ]+\}\}|%[A-Z_]+%|<[a-z]+(?:[ _-][a-z]+)+>"
    r"|(?:~|\.\.?)/[\w./-]+|/(?:etc|home|var|run|opt|srv|usr|tmp|root|mnt|app|Users)/[\w./-]+"
    r"|(?:[a-z_]+(?:[._][A-Za-z_]+)+|Optional|Union|input|getenv)[(\[][A-Za-z_.*()\[\]]*|[A-Za-z]+\(\)?"
    r"|(?:self|this|settings|config|cfg|args|options|request|process\.env|var)(?:\.[A-Za-z_]+)+"
    r"|(?:op://|vault:|arn:aws:)[\w:/#.-]+"
    r"|0x[\dA-Fa-f]{40}"  # An Ethereum address is public. A private key has 64 digits.
)
compiled = compiler(re.ASCII)


def is_random(value: str) -> bool:
    """Return whether digits, small letters and capitals take turns in the value more often than in a name."""
    value = value[:_LOOKED_AT]
    if is_label(value):
        return False
    turns = len(compiled(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])").findall(value))
    humps = len(compiled(r"[a-z][A-Z]").findall(value))
    return turns >= 3 or (humps > 0 and turns + humps >= 3 and 4 * sum(map(str.isupper, value)) > len(value))


def is_mixed(value: str) -> bool:
    """Return whether the value has a digit, a sign or capitals where no word of a sentence would."""
    return len(value) >= 4 and bool(compiled(r"\d|[A-Za-z][!@#$%^&*+]+[A-Za-z]|[a-z][A-Z].*[a-z][A-Z]").search(value))


def is_label(value: str) -> bool:
    """Return whether the value is several words and short numbers, like the name of a branch, a ticket or a file."""
    return bool(compiled(rf"{_PART}(?:[-_./:]{_PART}){{1,20}}").fullmatch(value))


def is_reference(value: str) -> bool:
    """Return whether the value only says where a secret is, as a variable, a path or a call does."""
    return bool(compiled(_REFERENCE).fullmatch(value[:_LOOKED_AT]))


OTHER_LANGUAGES = (
    "passwort|kennwort|wachtwoord|mot[ _]de[ _]passe|contrase[nñ]a|senha|has[lł]o|l[oö]senord|parola|mật khẩu"
    "|[Пп]ароль|パスワード|비밀번호"
)
"""This matches the word "password" in languages other than English and Chinese."""

# Each name of a secret, here and in a sentence, holds one of these.
_STEMS = (
    r"pass|pw|secret|cred|auth|cookie|key|token|bearer|jwt|otp|pin|cv[vc]|ssn|pat(?!h|ch|tern|ient)|mnemonic|dsn|hmac|psk"
    r"|salt|pepper"
    rf"|sess|card|phrase|webhook|connection|code|assertion|sign|log(?:ged)?[ -]?in|[码碼钥鑰令]|{OTHER_LANGUAGES}"
)
_WORD = lazy_regex(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[\u4e00-\u9fff]+")
_SECRET_WORD = lazy_regex(
    r"(?:pass(?:word|wd|phrase|code)s?|secrets?|credentials?|authorization|cookies?|密码|密钥|秘钥|口令|令牌)$"
    r"|(?:api|access|secret|private|app|auth|master|license|signing)keys?$"
    r"|^(?:pass|pwd|pw|auth|bearer|jwt|otp|totp|pin|cvv|cvc|ssn|pat|creds|mnemonic|dsn|hmac|psk|(?:j|php)?sess(?:ion)?id)$"
)
_SECRET_PAIR = lazy_regex(
    r"\b(?:card number|seed phrase|webhook url|connection string|(?:auth|authorization|recovery|otp|mfa) code"
    r"|(?:amz|goog|hub|slack|stripe) signature|code verifier|client assertion|(?:api|access|auth) tokens"
    r"|client key data)$"
)
# A "key" is a secret only with one of these before it; most keys index something.
_SECRET_KEYS = lazy_regex(
    r"api|access|secret|private|priv|app|application|auth|master|license|licence|signing|encryption|decryption|ssh"
    r"|subscription|account|client|consumer|service|session|admin|shared|deploy|role|functions|bot|write|live|test"
    r"|openai|anthropic|stripe|gemini|google|azure|aws|sendgrid|mailgun|serpapi|deepseek|openrouter|groq|tavily"
    r"|rapidapi"
)
_PLAIN_KEYS = lazy_regex(
    r"sort|primary|foreign|partition|cache|idempotency|public|publishable|object|project|issue|row|hash|range|group"
    r"|routing|lookup|index|unique|dedup|config|bucket|file|id|name|order|field|s|gpg|host|missing|invalid|duplicate"
)
# A "token" is a secret unless it counts, pages or parses.
_PLAIN_TOKENS = lazy_regex(
    r"max|min|num|per|page|next|prev|previous|pagination|continuation|cursor|sync|stop|start|end|eos|bos|pad|unk"
    r"|mask|unexpected|cancel|cancellation|first|last|idempotency"
)
_FLAGS = lazy_regex(r"has|is|use|uses|need|needs|require|requires|include|with|allow|show|enable|disable|skip|no")
_TRAILERS = frozenset({"value", "header", "string", "str", "hash", "b", "base", "prod", "dev", "old", "new", "v"})


@lru_cache(maxsize=2048)
def names_secret(name: str) -> bool:
    """Return whether a name holds a secret. ``is_secret_name`` takes a name of any type or length."""
    words = [word.lower() for word in _WORD.findall(name)]
    if _SECRET_PAIR.search(" ".join(words)) or compiled(f"(?:{OTHER_LANGUAGES})$").search(name.lower()):
        return True
    while len(words) > 1 and words[-1] in _TRAILERS:
        words.pop()
    if not words or name in ("PWD", "OLDPWD") or (len(words) > 1 and _FLAGS.fullmatch(words[0])):
        return False
    before = words[-2] if len(words) > 1 else ""
    if words[-1].endswith("token"):
        return not _PLAIN_TOKENS.fullmatch(words[-1].removesuffix("token") or before)
    if words[-1] in ("key", "keys") and before:
        # In an environment variable, SOME_VENDOR_KEY is a credential.
        vendors = name.isupper() and words[-1] == "key" and not _PLAIN_KEYS.fullmatch(before)
        return vendors or bool(_SECRET_KEYS.fullmatch(before))
    return bool(_SECRET_WORD.search(words[-1]))


def is_secret_name(name: str) -> bool:
    """Return whether an argument, variable, header or field of this name holds a secret."""
    return names_secret((name if type(name) is str else text_of(name))[-100:])


def may_hold_name(text: str) -> bool:
    """Return whether the text could hold a secret's name. This quick test spares most texts the full search."""
    return bool(compiled(_STEMS).search(text.lower()))


def is_plain_prefix(word: str) -> bool:
    """Return whether "key" or "token" after this word is no secret."""
    return bool(_PLAIN_KEYS.fullmatch(word) or _PLAIN_TOKENS.fullmatch(word))


# These patterns find a secret that follows its name.

_QUOTE = r"""\\{0,3}["']"""
_QUOTED = r"""(?P<quote>\\{0,3}["'])(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\n]))*+)"""
# After "|" or ">", YAML gives the value on the indented lines below. In JSON text, their ends are escaped.
_BREAK, _LINE = r"(?:\r?\n|\\n)", r"(?:(?!\\n)[^\n]){1,2000}+"
_BLOCK = (
    rf"[|>][-+\d]{{0,2}}(?: {{1,9}}#{_LINE})? ?{_BREAK}(?P<indent> {{1,40}}+)"
    rf"(?P<block>{_LINE}(?:{_BREAK}{{1,3}}(?P=indent){_LINE}){{0,100}})"
)
_BARE = rf"""(?:{_BLOCK}|(?P<bare>[^\s"'&;,{{(<\\][^\s"'&;,\\]{{0,2000}}))"""
_FIELD = rf"(?:{_QUOTE})? ?[:=] ?"
_NAME_FIELD = rf"(?i:name|key){_FIELD}(?:{_QUOTE})?(?P<name>[\w.-]{{2,100}}+)(?:{_QUOTE})?"
_VALUE_FIELD = rf"(?i:(?:parameter)?value){_FIELD}"
_NEXT_FIELD = rf",?(?:\s|\\n){{0,40}}+(?:{_QUOTE})?"
# Each row is a literal that the lower-cased text must hold, and a pattern. Its group "name" decides, and its value is
# "quoted", a "block" or "bare".
_PAIRS = (
    (
        "--",
        r"(?<![\w-])(?P<name>--[A-Za-z][\w-]{1,60})(?:=| |', '(?!-))"
        rf"""(?=(?:{_QUOTED}|(?P<bare>[^\s"'-][^\s"']*)))""",
    ),
    (
        "",
        rf"(?<![\w-])(?P<name>[\w-]{{2,100}}+)(?:{_QUOTE})?\]?(?:: ?(?:str|[Ss]tring|SecretStr)(?= ?=))?"
        rf"(?P<by> {{0,3}}(?:=>|:=|[:=]|%3D) {{0,3}}| {{4,40}}= |: {{4,40}})"
        rf"(?=(?:(?:[A-Za-z]{{1,12}}\(|[b\[(])?{_QUOTED}|{_BARE}))",
    ),
    ("", rf"""(?P<name>密码|密钥|秘钥|口令|令牌)(?:{_QUOTE})?(?P<by> ?[:：=] ?)(?=(?:{_QUOTED}|(?P<bare>[!-~]+)))"""),
    ("(", rf"""\(b?["'](?P<name>[\w-]{{2,60}})["'], b?(?={_QUOTED})"""),
    ("(", rf"\.(?:set|with)_?(?P<name>\w{{3,40}}+)\((?={_QUOTED})"),
    # Kubernetes, AWS and .NET give a variable's name and its value as two fields.
    ("value", rf"{_NAME_FIELD}{_NEXT_FIELD}{_VALUE_FIELD}(?=(?:{_QUOTED}|{_BARE}))"),
    (
        "value",
        rf"""{_VALUE_FIELD}["'](?P<quoted>[^\n"']{{1,2000}}+)["']{_NEXT_FIELD}{_NAME_FIELD}(?=\s{{0,40}}[}}/])""",
    ),
    ("</", r"<(?:\w{1,20}:)?(?P<name>[\w-]{2,60}+)(?: [^<>]{1,300})?>(?P<quoted>[^<]{1,5000}+)</"),
    ("env ", rf"\bENV (?P<name>\w{{2,100}}+) (?=(?:{_QUOTED}|{_BARE}))"),
    # pydantic names a field on one line, and quotes what it was given on the next.
    ("input_value=", rf"(?m)^(?P<name>[\w.]{{2,100}}+)\n  [^\n]{{1,300}}?input_value=(?={_QUOTED})"),
)
_LIST = r"""["'](?P<name>[\w-]{2,60})["']: ?[\[(](?P<items>["'][^\s"']{1,500}["'](?:, ?["'][^\s"']{1,500}["'])++)"""
# A long random value needs no more than to stand next to the name: "invalid token 9f8e...", "API key provided: ...".
_BESIDE = (
    r"(?:(?<![\w-])(?P<name>[\w-]{3,100}+)(?: (?:provided|given|is|was|used))?"
    r"""(?:["']?:\s{1,20}|[ :：=(\[]{1,3}|(?P<slash>/))|密钥|密码|令牌)[\\"'`(\[]{0,3}"""
    r"(?=(?P<value>[\w+](?(slash)[\w-]|[\w+/=.~-]){11,5000}))"
)
_REFUSAL = r"(?i)authenticat|unauthori[sz]ed|revoked|disabled|\b40[13]\b"
# A recipe has these too, so only a random value counts.
_SALT = r"(?:(?:^|[_-])(?i:salt|pepper)|[a-z](?:Salt|Pepper))$"
# These are everyday words too: "first pass: 3 files", "design token: blue-500".
_EVERYDAY = ("auth", "pass", "pin", "pat", "cookie", "cookies", "credentials", "token")
# After a colon comes prose as often as a value: "password: Field required", "token: expired".
_PROSE = (
    r"(?i)(?:field|input|value|string|required|missing|invalid|expired|none|null|nil|undefined|true|false|not"
    r"|no|is|must"
    r"|should|cannot|can|the|an?|this|failed|error|unable|unknown|unauthorized|unbound|denied|permission|bad"
    r"|empty|extra"
    r"|expected|bearer|basic|token|bot|digest|str|int|parameter|command|please|could|incorrect|revoked|access"
    r"|see|ask|tbd)[.:!)}]*"
)


def spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each secret that follows its name. They may overlap."""
    lower = text.lower()
    for literal, pattern in _PAIRS:
        if literal in lower:
            yield from _secret_pairs(compiled(pattern).finditer(text))
    yield from (match.span("items") for match in compiled(_LIST).finditer(text) if is_secret_name(match["name"]))
    for match in compiled(_BESIDE).finditer(text):
        value = match["value"].rstrip(".")
        looks_random = is_random(value) or compiled(r"[A-Za-z]{1,40}\d{3,40}[A-Za-z]{0,40}").fullmatch(value)
        if looks_random and _names_key(match, value) and not is_reference(value):
            yield match.start("value"), match.start("value") + len(value)


def _secret_pairs(matches: Iterator[re.Match[str]]) -> Iterator[tuple[int, int]]:
    end = 0
    for match in matches:
        if match.end() >= end and is_secret_name(match["name"]) and (span := _value_of(match)):
            end = span[1]
            yield span


def _value_of(match: re.Match[str]) -> tuple[int, int] | None:
    name, group = match["name"], "block" if match.groupdict().get("block") else "quoted"
    if (quoted := match[group]) is not None:
        return match.span(group) if quoted.strip() and not is_reference(quoted) else None
    value = match["bare"] if match["bare"].startswith("[") else match["bare"].rstrip(")}]")
    if (
        value.strip("`") in ("", "**")
        or value[0] in "=:"
        or value.startswith("[[REDACTED]")
        or compiled(_PROSE).fullmatch(value)
    ):
        return None
    # "--token TOKEN" in a usage line and "auth=auth" in a call only repeat the name.
    if value in (name, name.lstrip("-").replace("-", "_").upper()) or is_reference(value.strip("`").rstrip(".")):
        return None
    if name.lower() in _EVERYDAY and "=" not in (match.groupdict().get("by") or "") and _is_remark(match, value):
        return None
    return match.start("bare"), match.start("bare") + len(value)


def _is_remark(match: re.Match[str], value: str) -> bool:
    name, value = match["name"], value.strip("`").rstrip(".")
    if name == "PASS":  # A test runner's verdict goes on with a name or a sentence.
        goes_on = compiled(r" \S").match(match.string, match.end("bare"))
        return bool(goes_on) or value.lower().startswith("test") or not is_mixed(value) or is_label(value)
    if name.lower() == "pin":
        return len(value) < 4 or not value.isdigit()
    is_in_sentence = bool(compiled(r"[A-Za-z] ").fullmatch(match.string, max(match.start() - 2, 0), match.start()))
    return len(value) < 6 or (value.isalpha() and len(value) < 16) or (is_in_sentence and is_label(value))


def _names_key(match: re.Match[str], value: str) -> bool:
    if (name := match["name"]) is None:
        return True
    word = name.lower()
    if compiled(_SALT).search(name):
        return not match["slash"] and is_random(value)
    if word not in ("key", "token"):
        return not match["slash"] and (word == "credentials" or word not in _EVERYDAY) and is_secret_name(name)
    start = match.start()
    before = "".join(match.string[max(start - 30, 0) : start].lower().split()[-1:])
    if is_plain_prefix(before) and before not in ("invalid", "missing"):
        return False
    if word == "token" or is_secret_name(f"{before} key"):
        return len(value) >= 12
    # Most keys index something, and those are random too.
    is_refused = compiled(_REFUSAL).search(match.string, max(start - 60, 0), match.end("value") + 40)
    is_invalid = before == "invalid" and value not in (value.lower(), value.upper())
    return len(value) >= 20 and bool(is_refused or is_invalid or match["slash"])
