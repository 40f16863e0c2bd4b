"""Which names hold a secret, and the values that go by such names."""

import base64
import json
import os
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from urllib.parse import quote, quote_plus, unquote

from acc_guard._failures.foreign import attempt, attribute, leaves, text_of
from acc_guard._failures.value_forms import compiled

OTHER_LANGUAGES = (
    "passwort|kennwort|wachtwoord|mot[ _]de[ _]passe|contrase[nñ]a|senha|has[lł]o|l[oö]senord|parola|mật khẩu"
    "|[Пп]ароль|パスワード|비밀번호"
)
"""The word "password" in languages other than English and Chinese."""

# Each name of a secret, here and in a sentence, holds one of these.
_STEMS = (
    r"pass|pw|secret|cred|auth|cookie|key|token|bearer|jwt|otp|pin|cv[vc]|ssn|pat(?!h|ch|tern|ient)|mnemonic|dsn|hmac|psk"
    r"|salt|pepper"
    rf"|sess|card|phrase|webhook|connection|code|assertion|sign|log(?:ged)?[ -]?in|[码碼钥鑰令]|{OTHER_LANGUAGES}"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[\u4e00-\u9fff]+")
_SECRET_WORD = re.compile(
    r"(?:pass(?:word|wd|phrase|code)s?|secrets?|credentials?|authorization|cookies?|密码|密钥|秘钥|口令|令牌)$"
    r"|(?:api|access|secret|private|app|auth|master|license|signing)keys?$"
    r"|^(?:pass|pwd|pw|auth|bearer|jwt|otp|totp|pin|cvv|cvc|ssn|pat|creds|mnemonic|dsn|hmac|psk|(?:j|php)?sess(?:ion)?id)$"
)
_SECRET_PAIR = re.compile(
    r"\b(?:card number|seed phrase|webhook url|connection string|(?:auth|authorization|recovery|otp|mfa) code"
    r"|(?:amz|goog|hub|slack|stripe) signature|code verifier|client assertion|(?:api|access|auth) tokens"
    r"|client key data)$"
)
# A "key" is a secret only with one of these before it; most keys index something.
_SECRET_KEYS = re.compile(
    r"api|access|secret|private|priv|app|application|auth|master|license|licence|signing|encryption|decryption|ssh"
    r"|subscription|account|client|consumer|service|session|admin|shared|deploy|role|functions|bot|write|live|test"
    r"|openai|anthropic|stripe|gemini|google|azure|aws|sendgrid|mailgun|serpapi|deepseek|openrouter|groq|tavily"
    r"|rapidapi"
)
_PLAIN_KEYS = re.compile(
    r"sort|primary|foreign|partition|cache|idempotency|public|publishable|object|project|issue|row|hash|range|group"
    r"|routing|lookup|index|unique|dedup|config|bucket|file|id|name|order|field|s|gpg|host|missing|invalid|duplicate"
)
# A "token" is a secret unless it counts, pages or parses.
_PLAIN_TOKENS = re.compile(
    r"max|min|num|per|page|next|prev|previous|pagination|continuation|cursor|sync|stop|start|end|eos|bos|pad|unk"
    r"|mask|unexpected|cancel|cancellation|first|last|idempotency"
)
_FLAGS = re.compile(r"has|is|use|uses|need|needs|require|requires|include|with|allow|show|enable|disable|skip|no")
_TRAILERS = frozenset({"value", "header", "string", "str", "hash", "b", "base", "prod", "dev", "old", "new", "v"})
_NOT_VALUES = frozenset(
    {"true", "false", "none", "null", "undefined", "basic", "bearer", "token", "oauth", "oauth2", "required", "default"}
    | {"password", "secret", "include", "enabled", "disabled", "invalid", "missing", "expired", "error"}
)
# Development setups use these as passwords and keys. They hide nothing, and are ordinary words in many messages.
_STOCK_VALUES = frozenset(
    {"postgres", "mysql", "redis", "admin", "root", "guest", "user", "pass", "test", "testing", "example", "local"}
    | {"dummy", "fake", "empty", "unset", "unused", "ollama", "placeholder", "changeme", "auto", "optional"}
    | {"development", "production", "staging", "default", "disabled", "authorization", "x-api-key"}
)


@lru_cache(maxsize=2048)
def _is_secret(name: str) -> bool:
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
    """Whether an argument, variable, header or field of this name holds a secret."""
    return _is_secret((name if type(name) is str else text_of(name))[-100:])


def may_hold_name(text: str) -> bool:
    """A quick test that spares most texts the search for a secret's name."""
    return bool(compiled(_STEMS).search(text.lower()))


def is_plain_prefix(word: str) -> bool:
    """Whether "key" or "token" after this word is no secret."""
    return bool(_PLAIN_KEYS.fullmatch(word) or _PLAIN_TOKENS.fullmatch(word))


def secret_variables(environment: Mapping[str, str]) -> set[str]:
    """The values of the secret-named variables, and the passwords in the URLs that any variable holds."""
    found = set()
    for name, value in environment.items():
        inside = compiled(r"://[^\s/:@]{0,100}:([^\s/]{1,500})@").findall(value) if "@" in value else []
        for secret in [*inside, *map(unquote, inside), *([value.strip()] if _is_secret(name) else [])]:
            # GRAFANA_PASSWORD=grafana is as public as its name, and a shorter value is a switch or a count.
            is_public = secret.lower() in _STOCK_VALUES or secret.upper() in name.upper().split("_")
            if len(secret) >= 4 and not is_public:
                found.add(secret)
    return found


class _Environment:
    """The spellings of the secret variables, worked out again only when a variable has changed."""

    def __init__(self) -> None:
        self._known: tuple[object, tuple[str, ...]] = (None, ())

    def spellings(self) -> tuple[str, ...]:
        # os.environ decodes each name and value on every read. The dict behind it is quick to compare.
        raw = getattr(os.environ, "_data", os.environ)
        seen, found = self._known
        if raw != seen:
            # Copied first, so that a variable which another thread sets meanwhile counts as a change.
            seen = dict(raw)
            found = _longest_first(text for value in secret_variables(os.environ.copy()) for text in _spellings(value))
            self._known = seen, found
        return found


_environment = _Environment()


def secret_values(arguments: object) -> tuple[str, ...]:
    """Each spelling of the secret-named arguments and environment variables, longest first."""
    known: tuple[str, ...] = attempt(_environment.spellings, ())
    if arguments is None:
        return known
    values = set()
    for names, value in leaves(arguments):
        reveal = attribute(type(value), "get_secret_value")
        if reveal is not None:
            values.add(_revealed(value))
        elif any(_is_secret(name) for name in names):
            values.add(text_of(value))
    if not values:
        return known
    return _longest_first([*known, *(text for value in values for text in _spellings(value.strip()))])


def _longest_first(spellings: Iterable[str]) -> tuple[str, ...]:
    usable = {text for text in spellings if len(text) >= 3 and text.lower() not in _NOT_VALUES}
    return tuple(sorted(usable, key=lambda text: (-len(text), text))[:500])


def _revealed(value: object) -> str:
    return attempt(lambda: text_of(attribute(value, "get_secret_value")()), "")


def _spellings(value: str) -> set[str]:
    if len(value) > 10_000:
        return {value}
    data = value.encode(errors="replace")
    found = {value, quote(data), quote(data, safe=""), quote_plus(data), json.dumps(value)[1:-1], repr(value)[1:-1]}
    if len(value) >= 8:
        found.add(base64.b64encode(data).decode().rstrip("="))
    # The token of "Bearer ...", a cookie's value and a line of a key are each echoed on their own.
    found.update(part for part in re.split(r"[\s;=]", value) if len(part) >= 8 and not part.isalpha())
    return found
