"""Finds the signs of an outside effect in program code, in any language that looks like Python or JavaScript."""

import re
from collections.abc import Iterator

from acc_guard._healing.effects import services
from acc_guard._healing.effects.kinds import Kind, kind_of_name
from acc_guard._healing.effects.names import words_of

_TOKEN = (
    r"""(?s)(?P<comment>#[^\n]*|(?<![^\s;])//[^\n]*|/\*.*?(?:\*/|\Z))"""
    r"""|(?P<long>\"{3}|'{3}|`)(?P<block>.*?)(?:(?P=long)|\Z)"""
    r"""|(?P<quote>["'])(?P<text>(?:\\.|(?!(?P=quote))[^\\\n])*+)(?P=quote)?|[\w.]+|[^\s;]"""
)
_TESTS = r"(?i)(?:[\w.]*\.)?(?:\w*mock\w*|pytest|unittest|test_?client|django\.test)(?:\.[\w.]*)?"
_HTTP = r"aiohttp|axios|fetch|got|http\.client|https?\.request|httpx2?|requests|urllib3?|Net"
# A server's routes are declared with the same words, and caches and queues have `put` and `delete` too.
_REQUEST = r"(?!app\.|router\.)[\w.]*\.post|[\w.]*(?:axios|client|httpx?2?|requests|session|\bs)\.(?:put|patch|delete)"
_METHODS = ('"POST"', '"PUT"', '"PATCH"', '"DELETE"')
# Each row is a library that the code names, and a call that writes with it.
_CALLS = (
    (_HTTP, _REQUEST),
    ("smtplib|nodemailer", r"(?i)[\w.]*\.(?:sendmail|send_message)"),
    ("boto3", r"[\w.]*\.(?:(?:create|delete|put|run|send|start|terminate|update|upload)_\w+|invoke|publish)"),
    ("stripe|twilio", r"[\w.]*\.(?:cancel|capture|confirm|create)"),
    ("pymongo|mongodb|mongoose|db", r"[\w.]*\.(?:insert|update|delete)(?:_one|_many|One|Many)"),
    ("psycopg2?|pymysql|asyncpg|mysql", r"[\w.]*\.commit"),
)
_STARTS_PROGRAM = r"subprocess\.\w+|os\.system|(?:\w+\.)?(?:exec|spawn)Sync"
_MONEY = frozenset({"charge", "funds", "invoice", "money", "order", "pay", "payment", "payout", "refund"})
_ASIDES = ("console.error", "console.log", "exit", "print", "sleep", "sys.exit", "time.sleep")
_CALL_SPAN = 80


class Code:
    def __init__(self, text: str) -> None:
        self.tokens = [_token(match) for match in re.finditer(_TOKEN, text) if match["comment"] is None]

    def literals(self) -> list[str]:
        """Its strings and numbers, except those that it only prints or waits for."""
        kept, calls = [], [""]
        for before, token in zip(["", *self.tokens], self.tokens, strict=False):
            if token == "(":
                calls.append(before)
            elif token == ")" and len(calls) > 1:
                calls.pop()
            kept += [] if calls[-1] in _ASIDES else [token]
        return _literals(kept)

    def is_test(self) -> bool:
        return any(re.fullmatch(_TESTS, name) for name in set(self.tokens) if len(name) < _CALL_SPAN)

    def writes(self) -> Iterator[tuple[str, list[str]]]:
        """The calls that have an outside effect, each with the variables that it is given."""
        patterns = [call for library, call in _CALLS if self._names(library)]
        speaks_http = self._names(_HTTP)
        opens = any(token.endswith(("urlopen", ".send")) for token in self.tokens)
        for name, inside in self._calls():
            own = name.rpartition(".")[2]
            if own == "Request" and not opens:
                continue  # It is built and never sent.
            sends_data = own in ("urlopen", "Request") and ("data" in inside or "encode" in "".join(inside))
            names_method = own.lower() in ("fetch", "request", "axios") and any(
                each.upper() in _METHODS for each in inside
            )
            if (
                any(re.fullmatch(pattern, name) for pattern in patterns)
                or (speaks_http and (sends_data or names_method))
                or _pays_or_sends(own)
            ):
                pairs = zip(inside, [*inside[1:], ""], strict=False)
                yield name, [token for token, after in pairs if token[0].isalpha() and after not in ("=", ":")]

    def commands(self) -> list[str]:
        """The command lines that it starts, as far as they are written out."""
        return [" ".join(_literals(inside)) for name, inside in self._calls() if re.fullmatch(_STARTS_PROGRAM, name)]

    def reads(self) -> Iterator[str]:
        """The calls that may look something up."""
        for name, inside in self._calls():
            first = words_of(name.rpartition(".")[2])[:2]
            is_query = any(each.lower().startswith('"select ') for each in inside[:1])
            is_request = first in (["get"], ["urlopen"], ["fetch"]) and self._names(_HTTP)
            if is_query or is_request or (len(first) == 2 and first[0] in services.LOOKS_UP and _literals(inside)):
                yield name

    def fields(self) -> list[tuple[str, str]]:
        """Each `name = literal` and `name: literal`."""
        rows = zip(self.tokens, self.tokens[1:], self.tokens[2:], strict=False)
        return [
            (name.strip('"'), each) for name, sign, value in rows if sign in ("=", ":") for each in _literals([value])
        ]

    def _names(self, library: str) -> bool:
        return any(re.match(rf'"?(?:{library})\b(?:\.|"?$)', token) for token in set(self.tokens))

    def _calls(self) -> Iterator[tuple[str, list[str]]]:
        for at, name in enumerate(self.tokens[:-1]):
            is_call = self.tokens[at + 1] == "(" and name[0] != '"' and len(name) < _CALL_SPAN
            if is_call and self.tokens[at - 1] not in ("@", "class", "def", "function"):
                inside, depth = [], 1
                for token in self.tokens[at + 2 : at + _CALL_SPAN]:
                    if not (depth := depth + (token == "(") - (token == ")")):
                        break
                    inside.append(token)
                yield name, inside


def _token(match: re.Match[str]) -> str:
    text = match["block"] if match["long"] else match["text"]
    return match[0] if text is None else f'"{text}"'


def _literals(tokens: list[str]) -> list[str]:
    keys = {at - 1 for at, token in enumerate(tokens) if token == ":" and tokens[at - 2] in ("{", ",")}
    return [token.strip('"') for at, token in enumerate(tokens) if at not in keys and re.match(r'"[^"]|\d', token)]


def _pays_or_sends(function: str) -> bool:
    """A bare `send`, `notify` or `publish` is as often a signal within the program, and `Refund(...)` is a record."""
    words = set(words_of(function))
    is_outside = words & _MONEY or ("send" in words and words & {"email", "mail", "sms"})
    if not is_outside or not function[0].islower() or function in ("order", "invoice"):
        return function == "deploy"
    return kind_of_name(function) is Kind.CREATES
