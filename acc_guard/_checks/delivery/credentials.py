"""Finds the credentials in a document.

Redaction's patterns say where one may stand. A false alarm stops a delivery, so the value there must also look like
a secret, which redaction does not ask.
"""

import html
import json
import os
import re
from collections.abc import Iterator
from itertools import islice

from acc_guard._checks.delivery.artifact import Document
from acc_guard._failures import prose_secrets, secret_names, secret_shapes
from acc_guard._failures.redact import secret_values, secret_variables
from acc_guard._failures.secret_names import is_reference, is_secret_name, may_hold_name
from acc_guard._records.verdict import Finding, error

_MAX_LISTED = 5
_BLOB = re.compile(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{400,}")
_ESCAPE = re.compile(r"\\(?:u(?![dD][89a-fA-F])[0-9a-fA-F]{4}|[nrt/])")
# These are not shown: a colour code, a character with no width, and the backslash of an escape in Markdown.
_UNSEEN = re.compile(r"\x1b\[[\d;]{0,40}m|[\xad\u200b-\u200d\u2060]|\\(?=[_-])")
_INLINE_TAG = re.compile(r"(?i)</?(?:span|font|code|strong|em|wbr|[abiu])\b[^<>\n]*>")
# Two cells of an HTML table are set side by side, as Markdown writes them.
_CELL_AND_NEXT = re.compile(r"(?i)<t[dh]\b[^<>\n]*>([^<>\n]*)</t[dh]>(?=\s{0,40}<td\b[^<>]*>([^<>\n]*)</td>)")
_MASKED = re.compile(r"(?i)\*\*|x{4}|\.\.\.|…|•|redacted|masked|your[_-]|placeholder|changeme")
_NOT_A_SECRET = re.compile(
    r"(?i)^[$%<{\[(/~]|[({\[\s]|://|example|^0x[0-9a-f]{40}$|^(?:my|db)?_?(?:pass(?:word|wd)?|pwd|secret|token)$"
)
_IN_CAPITALS = re.compile(r"[A-Z\d]*_[A-Z\d_]*")
# No word of a variable's name goes back and forth so often, not even K8S or OAUTH2.
_TAKES_TURNS = re.compile(r"[A-Z]\d+[A-Z]+\d|\d[A-Z]+\d+[A-Z]")
_BASIC = re.compile(r"(?i)basic (?!.*(?:authenti|authori|credential|base64|encoded|username))[a-z\d+/=]{8,}")
_TERM = re.compile(
    r"(?i)(?:argon2|pbkdf2|bcrypt|scrypt|sha|aes|rsa|oauth|base64|ed25519|1password|fido2)\S{0,14}"
    r"|\d+[a-z+-]+|[\d-]+T[\d:.+Z-]+|[a-z]+(?:[-_./][a-z]+\d?|[-_./]\d+)+"
)
_TOKEN = re.compile("|".join(secret_shapes.VENDOR_TOKENS), re.A)
_FILE = re.compile(r"\.(?:json|pem|key|p12|txt|ya?ml)$")
# These read the words before a value.
_NAMES_PASSWORD = re.compile(
    r"(?i)(?:pass(?:word|wd|phrase)|pwd|密码|口令)(?!.*(?:code|码))| -p ?$| (?:-u|--user) \S+:$"
)
_BEFORE_TOKEN = re.compile(r"(?i)(?:bearer |basic |/hook/)$")
_BEFORE_URL_PASSWORD = re.compile(r"://[^\s/:@]*:$")
# A link that is signed or holds an id is made to be passed on.
_IN_LINK = re.compile(r"(?i)(?:[?&;](?:sign?|[\w-]{0,20}(?:signature|credential)|sid|session|ticket|code)=|/v\d\d?/)$")


def check_secrets(name: str, document: Document) -> Iterator[Finding]:
    """Yield a finding for each credential. It gives the kind and the place, and no part of the value."""
    lines: dict[int, str] = {}
    for source in dict.fromkeys((document.source, _as_shown(document))):
        # Random base64, as in an embedded picture, sooner or later spells some vendor's prefix.
        text = _BLOB.sub(lambda blob: blob[0][:40] if "/" in blob[0] else blob[0], source)
        for kind, position in islice(_credentials_in(text), 100):
            lines.setdefault(text.count("\n", 0, position) + 1, kind)
    for line, kind in sorted(lines.items())[:_MAX_LISTED]:
        remedy = "Remove it or mask it with ****, and replace the credential if it has been shared."
        place = document.places[line - 1] if document.places else f"line {line}"
        yield error("secret", f"{name}: {place} holds {kind}.", remedy)


def _as_shown(document: Document) -> str:
    """Return the source, line for line, without the escapes and the markup that can hide a credential's shape."""
    if document.format == "HTML":
        text = html.unescape(_INLINE_TAG.sub("", document.source))
    else:
        text = _ESCAPE.sub(lambda escape: json.loads(f'"{escape[0]}"').replace("\n", "\r"), document.source)
    return _CELL_AND_NEXT.sub(r"| \1 | \2 |", _UNSEEN.sub("", text))


def _credentials_in(text: str) -> Iterator[tuple[str, int]]:
    named = (prose_secrets.spans, prose_secrets.table_spans, secret_names.spans)
    for find in (secret_shapes.spans, *(named if may_hold_name(text) else ())):
        for start, end in find(text):
            lead, value = text[max(start - 100, 0) : start].rpartition("\n")[2], text[start:end]
            kind = _kind_of(value, lead, is_named=find in named)
            if kind and not text.startswith(("…", "••", "***", "..."), end):
                yield kind, start
    whole = secret_variables(os.environ.copy())
    for value in secret_values(None):
        # A short word or number may be in the text by chance, and so may a part of a value, such as a host's name.
        is_distinctive = len(value) >= (8 if re.search(r"[A-Za-z]\d|\d[A-Za-z]", value) else 12)
        is_secret = value in whole and not _MASKED.search(value) and not _FILE.search(value)
        if value in text and is_distinctive and (is_secret or _is_random(value)) and not is_reference(value):
            yield "the value of a secret environment variable", text.index(value)


def _kind_of(value: str, lead: str, *, is_named: bool) -> str | None:
    """Return what a value is, given the words before it in its line, or None if it may be harmless."""
    if "PRIVATE KEY" in value:
        return "a private key" if re.search("[A-Za-z0-9+/]{16}", value) else None
    value = value.strip("`*\"'").rstrip(".)}") if not value.endswith(("...", "***")) else value
    if _MASKED.search(value):
        return None
    # A quoted header's value includes its scheme.
    if _BASIC.fullmatch(value) or _BASIC.fullmatch(lead[-6:] + value):
        return "a password or key"
    if _BEFORE_TOKEN.search(lead) and re.fullmatch(r"[\w.~+/=-]{20,}", value) and _is_random(value):
        return "a token"
    # Any JSON begins so in base64, a page's cursor too. It is a secret if it is signed, or stands in a secret's place.
    if value.startswith("eyJ") and not (is_named or _BEFORE_URL_PASSWORD.search(lead)):
        return "a token" if value.count(".") >= 2 and len(value.rpartition(".")[2]) >= 10 else None
    if _TOKEN.fullmatch(value):
        is_real = len(value) >= 20 and (_is_random(value) or re.search(r"[A-Za-z0-9]{20}|\d{10}-\w{12}", value))
        return "an API key or token" if is_real else None
    if _NOT_A_SECRET.search(value) or _IN_LINK.search(lead):
        return None
    if _IN_CAPITALS.fullmatch(value):
        if is_secret_name(value) or not _TAKES_TURNS.search(value):
            return None
        value = value.replace("_", "")
    if len(value) >= 4 and _BEFORE_URL_PASSWORD.search(lead):
        return "a password in a URL"
    is_mixed = len(value) >= 6 and re.search(r"\d", value) and re.search("[A-Za-z]", value)
    if is_mixed and _NAMES_PASSWORD.search(lead) and not _TERM.fullmatch(value):
        return "a password"
    return "a password or key" if len(value) >= 16 and _is_random(value) else None


def _is_random(value: str) -> bool:
    """Return whether the value has a run of letters and digits that no word or slug would."""
    for run in re.findall(r"[A-Za-z0-9]{10,}", value):
        changes = len(re.findall(r"[a-z][A-Z]|[A-Za-z]\d|\d[A-Za-z]", run))
        if changes >= 3 and any(map(str.isdigit, run)):
            return True
    return False
