"""Secrets that follow their name in settings, code, commands and data."""

import re
from collections.abc import Iterator

from acc_guard._failures.secret_names import is_plain_prefix, is_secret_name
from acc_guard._failures.value_forms import compiled, is_label, is_mixed, is_random, is_reference

_QUOTE = r"""\\{0,3}["']"""
_QUOTED = r"""(?P<quote>\\{0,3}["'])(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\n]))*+)"""
_BARE = r"""(?P<bare>[^\s"'&;,{(<\\][^\s"'&;,\\]{0,2000})"""
_FIELD = rf"(?:{_QUOTE})? ?[:=] ?"
_NAME_FIELD = rf"(?i:name|key){_FIELD}(?:{_QUOTE})?(?P<name>[\w.-]{{2,100}}+)(?:{_QUOTE})?"
_VALUE_FIELD = rf"(?i:(?:parameter)?value){_FIELD}"
_NEXT_FIELD = rf",?(?:\s|\\n){{0,40}}+(?:{_QUOTE})?"
# Each row is a literal that the lower-cased text must hold, and a pattern. Its group "name" decides, and its value is
# either "quoted" or "bare".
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
    """Where the secrets are. They may overlap."""
    lower = text.lower()
    for literal, pattern in _PAIRS:
        if literal in lower:
            yield from _apart(compiled(pattern).finditer(text))
    yield from (match.span("items") for match in compiled(_LIST).finditer(text) if is_secret_name(match["name"]))
    for match in compiled(_BESIDE).finditer(text):
        value = match["value"].rstrip(".")
        is_drawn = is_random(value) or compiled(r"[A-Za-z]{1,40}\d{3,40}[A-Za-z]{0,40}").fullmatch(value)
        if is_drawn and _names_key(match, value) and not is_reference(value):
            yield match.start("value"), match.start("value") + len(value)


def _apart(matches: Iterator[re.Match[str]]) -> Iterator[tuple[int, int]]:
    end = 0
    for match in matches:
        if match.end() >= end and is_secret_name(match["name"]) and (span := _value_of(match)):
            end = span[1]
            yield span


def _value_of(match: re.Match[str]) -> tuple[int, int] | None:
    name, quoted = match["name"], match["quoted"]
    if quoted is not None:
        return match.span("quoted") if quoted.strip() and not is_reference(quoted) else None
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
