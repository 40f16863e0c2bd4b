"""Credentials in an artifact.

A false alarm stops a delivery, so a value must look more real here than redaction asks.
"""

import os
import re
from collections.abc import Callable, Iterator
from itertools import islice

from acc_guard._failures.secret_names import is_secret_name, secret_values, secret_variables
from acc_guard._failures.secret_shapes import VENDOR_TOKENS
from acc_guard._failures.value_forms import is_reference
from acc_guard._records.verdict import Finding, error

_LISTED = 5
_BLOB = re.compile(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{400,}")
_MASKED = re.compile(r"(?i)\*\*|x{4}|\.\.\.|…|•|redacted|masked|your[_-]|placeholder|changeme")
_STAND_IN = re.compile(r"(?i)^[$%<{\[(/~]|[({\[]|://|example|^0x[0-9a-f]{40}$|^(?-i:[A-Z\d]+(?:_[A-Z\d]+)+)$")
_TERM = re.compile(
    r"(?i)(?:argon2|pbkdf2|bcrypt|scrypt|sha|aes|rsa|oauth|base64|ed25519|1password|fido2)\S{0,14}"
    r"|\d+[a-z+-]+|[\d-]+T[\d:.+Z-]+|[a-z]+(?:[-_./][a-z]+\d?|[-_./]\d+)+"
)
_FILE = re.compile(r"\.(?:json|pem|key|p12|txt|ya?ml)$")
_PASSWORD_NAME = re.compile(r"(?i)pass(?:word|wd|phrase)|pwd|密码|口令")
_VALUE = r"""(?P<value>[!#-&(-+\--:=?-\[\]-_a-{}~…•]{6,80})"""


def _is_random(value: str) -> bool:
    """Whether it has a run that no word or slug would."""
    for run in re.findall(r"[A-Za-z0-9]{10,}", value):
        changes = len(re.findall(r"[a-z][A-Z]|[A-Za-z]\d|\d[A-Za-z]", run))
        if changes >= 3 and any(map(str.isdigit, run)):
            return True
    return False


def _is_token(match: re.Match[str]) -> bool:
    value = match["value"]
    if value.startswith("eyJ"):
        return value.count(".") >= 2 and len(value.rstrip(".").rpartition(".")[2]) >= 10
    return len(value) >= 20 and (_is_random(value) or bool(re.search(r"[A-Za-z0-9]{20}|\d{10}-\w{12}", value)))


def _is_password(match: re.Match[str]) -> bool:
    value = match["value"]
    return not _STAND_IN.search(value) and not re.fullmatch(
        r"(?i)(?:my|db)?_?(?:pass(?:word|wd)?|pwd|secret|token)", value
    )


def _is_assigned(match: re.Match[str]) -> bool:
    name, value = match["name"], match["value"].rstrip(".)}")
    if not is_secret_name(name) or _STAND_IN.search(value):
        return False
    if _PASSWORD_NAME.search(name) and not _TERM.fullmatch(value):
        return bool(re.search(r"\d", value) and re.search("[A-Za-z]", value))
    return len(value) >= 16 and _is_random(value)


def _is_random_value(match: re.Match[str]) -> bool:
    return _is_random(match["value"])


# What it is called; a word that the lower-cased text must hold; its shape; and whether a match is real.
_RULES: tuple[tuple[str, str, str, Callable[[re.Match[str]], bool]], ...] = (
    (
        "a private key",
        "private key",
        r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,9}-----(?:\s|\\[rn]|[\w-]{1,20}: [\w ,.-]{1,80}){0,20}+"
        r"(?P<value>[A-Za-z0-9+/]{16})",
        bool,
    ),
    ("an API key or token", "", rf"(?<![\w-])(?P<value>{'|'.join(VENDOR_TOKENS)})", _is_token),
    ("a bot token", ":aa", r"(?<!\d)\d{6,12}:(?P<value>AA[\w-]{30,})", bool),
    ("a password in a URL", "://", r"""://[^\s/:@"']{0,100}:(?P<value>[^\s/@"']{4,200})@""", _is_password),
    (
        "a webhook's address",
        "hook",
        r"(?:hooks\.slack\.com/\w{1,20}|/api/webhooks|/bot/v2/hook)/(?P<value>[\w/-]{20,200})",
        _is_random_value,
    ),
    ("a bearer token", "bearer", r"(?i:bearer) (?P<value>[\w.~+/=-]{20,500})", _is_random_value),
    ("a Basic credential", "basic", r"""(?i:authorization)["']?: ?["']?Basic (?P<value>[A-Za-z0-9+/]{12,200})""", bool),
    (
        "a password or key",
        "",
        r"(?P<name>(?<![\w-])(?:(?i:api|access|secret) )?[A-Za-z][\w-]{1,60}+|密码|密钥|秘钥|口令|令牌)"
        rf"""[\\"'*]{{0,3}} {{0,3}}[:=：](?:\*\*)? {{0,3}}[\\"'`]{{0,2}}(?={_VALUE})""",
        _is_assigned,
    ),
    (
        "a password or key",
        "",
        # A table's cell that is a name, and the next one that is nothing but a value.
        r"(?:\||<t[dh]>)[ *`]{0,40}+(?!(?i:reset|change|forgot)|重置|修改)"
        r"(?P<name>(?:[A-Za-z]{1,20} )?[A-Za-z][\w-]{1,60}+|[\u4e00-\u9fff]{0,6}(?:密码|密钥|秘钥|口令|令牌))"
        rf"[ *`:]{{0,40}}+(?:\||</t[dh]>\s{{0,40}}<td>)[ `]{{0,40}}+(?={_VALUE}[ `]{{0,80}}(?:\||</td>))",
        _is_assigned,
    ),
)


def check_secrets(name: str, text: str) -> Iterator[Finding]:
    """A finding gives the kind and the line, and no part of the value."""
    # Random base64, as in an embedded picture, sooner or later spells some vendor's prefix.
    text = _BLOB.sub(lambda blob: blob[0][:40] if "/" in blob[0] else blob[0], text)
    lines: dict[int, str] = {}
    for kind, position in islice(_found(text), 100):
        lines.setdefault(text.count("\n", 0, position) + 1, kind)
    for line, kind in sorted(lines.items())[:_LISTED]:
        remedy = "Remove it or mask it with ****, and replace the credential if it has been shared."
        yield error("secret", f"{name}: line {line} holds {kind}.", remedy)


def _found(text: str) -> Iterator[tuple[str, int]]:
    lower = text.lower()
    for kind, word, shape, is_real in _RULES:
        for match in re.finditer(shape, text, re.A) if word in lower else ():
            start, end = match.span("value")
            if is_real(match) and not _MASKED.search(match["value"]) and not text.startswith(("…", "••", "***"), end):
                yield kind, start
    whole = secret_variables(os.environ.copy())
    for value in secret_values(None):
        # A short word or number may be in the text by chance, and so may a part of a value, such as a host's name.
        is_telling = len(value) >= (8 if re.search(r"[A-Za-z]\d|\d[A-Za-z]", value) else 12)
        is_secret = value in whole and not _MASKED.search(value) and not _FILE.search(value)
        if value in text and is_telling and (is_secret or _is_random(value)) and not is_reference(value):
            yield "the value of a secret environment variable", text.index(value)
