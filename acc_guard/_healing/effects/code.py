"""Judges the code in a call: SQL of any dialect, and programs in a language that looks like Python or JavaScript."""

import re
from collections.abc import Iterator

from acc_guard._failures.patterns import table
from acc_guard._healing.effects import programs
from acc_guard._healing.effects.names import UNREADABLE, Kind, StepEffect, kind_of_name, overall, words_of
from acc_guard._records.effect import Effect

# SQL is judged statement by statement, with strings and comments taken out.

# An unclosed string or comment matches to the end of the text, which keeps the scan linear.
_SHARED = r"/\*(?!M?!).*?(?:\*/|(?P<comment>\Z))|`[^`]*`|\$(?P<tag>[a-z_]*)\$.*?(?:\$(?P=tag)\$|(?P<dollar>\Z))"
# Dialects disagree on where strings and comments end, so a text is judged as each would read it.
_DIALECTS = (
    rf"""(?si){_SHARED}|--[^\n]*|'[^']*+'|"[^"]*+"|(?P<quote>['"].*)""",
    rf"""(?si){_SHARED}|(?:--\s|#)[^\n]*|'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|(?P<quote>['"].*)""",
)

_READS = table("desc describe explain from select show table values with")
_SESSION = table("begin end rollback start use")
_WRITES = table("""
    alter analyze attach call cluster comment commit copy create grant import insert load lock merge optimize refresh
    reindex rename replace restore revoke update upsert vacuum
""")
# Looked for anywhere: in a CTE, or after a SELECT in a dialect that needs no semicolon.
_DESTROYING = r"(?<![.\w])(?<!on )(?:delete|drop|truncate(?! ?\())\b"
_WRITING = (
    r"(?<![.\w])(?:into|update|insert(?! ?\()|merge|create|alter|grant|revoke)\b"
    r"|\b(?:nextval|setval|next value for|set_config|lo_unlink|pg_(?:terminate|cancel)_backend)\b"
)
_OPAQUE = r"\b(?:exec|execute|kill|shutdown|dbcc)\b|/\*|\\"
_READ_PRAGMA = (
    r"pragma (?:\w+\.)?(?:(?:table|index|foreign_key|database)_(?:x?info|list)\b|\w+_(?:check|version|count)$)"
)
# Any other function may be the user's own, and write.
_PURE = table("""
    abs age all and any array array_agg array_length as ascii avg between bool_and bool_or by case cast ceil ceiling
    char char_length coalesce concat concat_ws convert corr count cube cume_dist curdate current_database current_schema
    database date date_add date_diff date_format date_part date_sub date_trunc dateadd datediff datepart datetime day
    decimal dense_rank distinct else except exists exp extract filter first_value floor format from generate_series
    getdate greatest group group_concat having hex hour if ifnull iif ilike in initcap instr intersect isnull join
    json_agg json_array json_build_object json_each json_extract json_object json_value jsonb_agg jsonb_array_elements
    jsonb_build_object julianday lag last_value lateral lead least left len length like limit ln log lower lpad ltrim
    materialized max md5 median min mod month not now ntile nullif numeric nvl on or over percent_rank percentile_cont
    percentile_disc pg_database_size pg_relation_size pg_size_pretty pg_total_relation_size position power printf
    rand random rank regexp_replace replace right rollup round row row_number rpad rtrim select sets sign some
    split_part sqrt stddev strftime string_agg substr substring sum then time timestamp timestampdiff to_char to_date
    to_timestamp top total trim trunc truncate typeof union unnest upper using values varchar variance version when
    where with year
""")

_NAME = r"[\w.\[\]]+"
_OBJECT = (
    r"(?:table|index|view|database|schema|trigger|function|procedure|sequence|user|role|extension|type|policy)"
    r"(?: if(?: not)? exists)?"
)
# Enough grammar to tell a statement from a search for "drop shipping" or "update my address".
_SHAPES = (
    r"[( ]*select\b(?:.* from |.*\(| [\d*@_])",
    rf"with (?:recursive )?{_NAME} ?(?:\([^)]*\) ?)?as ?(?:not )?(?:materialized )?\(",
    rf"(?:insert|replace|upsert)(?: or \w+| ignore)? (?:into|overwrite(?: table)?) {_NAME}"
    r" ?(?:\(|(?:values?|select|set|default|with|as)\b)",
    rf"update (?:only )?{_NAME}(?:(?: as)? \w+)?(?:(?: \w+)? join .*)? set [^=]+=",
    rf"delete (?:\w+ )?from (?:only )?{_NAME}(?:$|(?:(?: as)? \w+)? (?:where|using|returning|limit|order|join)\b)",
    rf"delete {_NAME} where\b",
    rf"merge into {_NAME}.* using\b",
    rf"drop (?:materialized )?{_OBJECT} {_NAME}(?:$| ?,| (?:cascade|restrict|on)\b| ?\()",
    rf"truncate (?:table {_NAME}|{_NAME}(?:$| ?,| (?:cascade|restart)\b))",
    rf"create (?:or replace )?(?:\w+ )?{_OBJECT} {_NAME}(?:$| ?\(| (?:as|on|with|like|before|after|using)\b)",
    rf"alter {_OBJECT} {_NAME} \w",
    r"(?:grant|revoke) .* (?:on|to|from) ",
    rf"call {_NAME} ?\(|exec(?:ute)? (?:\w+[._]\w|\w+ @)|do _$|copy {_NAME} ?(?:\(|(?:from|to) (?:_|std))",
    r"explain (?:analy[sz]e |query plan |\([^)]*\) ?)?(?:select|insert|update|delete|with)\b",
    rf"show (?:tables|databases|schemas|columns|create|index)\b|pragma \w|(?:describe|desc) {_NAME}$",
    r"(?:vacuum|reindex|commit)$|(?:vacuum (?:full|analyze)|refresh materialized view|load data (?:local )?infile)\b",
)
_SHAPE_SPAN = 1000


def is_sql(text: str) -> bool:
    shape = "|".join(_SHAPES)
    return any(re.match(shape, statement[:_SHAPE_SPAN]) for statement in _statements(text, _DIALECTS[0]))


def sql_steps(text: str) -> list[StepEffect]:
    """Return the effect of each statement, in the dialect that gives the strictest reading."""
    dialects = _DIALECTS if re.search(r"[\\#]|--\S", text) else _DIALECTS[:1]
    readings = [[step for each in _statements(text, dialect) for step in _steps_of(each)] for dialect in dialects]
    worst = overall(step for reading in readings for step in reading)
    return max(readings, key=lambda reading: (overall(reading) is worst, len(reading)))


def _statements(text: str, dialect: str) -> list[str]:
    bare = re.sub(dialect, _blank, text).lower()
    return [statement for part in bare.split(";") if (statement := " ".join(part.split()))]


def _blank(match: re.Match[str]) -> str:
    if any(match[unclosed] is not None for unclosed in ("comment", "dollar", "quote")):
        return " ' "
    return " " if match[0].startswith(("--", "/*", "#")) else "_" if match[0][0] in '"`' else " _ "


def _steps_of(statement: str) -> list[StepEffect]:
    effect = _of_statement(statement)
    return [effect, *UNREADABLE] if "'" in statement else [effect]


def _of_statement(statement: str) -> StepEffect:
    if explain := re.match(r"explain\b ?(?:\([^)]*\) ?|(?:analy[sz]e|verbose) )*", statement):
        if not re.search("analy[sz]e", explain[0]):
            return Effect.READ
        statement = statement[explain.end() :]  # ANALYZE runs the statement in order to time it.
    verb = re.split(r"\W", statement.lstrip("( "), maxsplit=1)[0]
    if verb == "show" or re.match(_READ_PRAGMA, statement):
        return Effect.READ
    if verb in ("create", "grant", "revoke"):
        return Effect.WRITE  # They name other statements without running them.
    known = verb in _READS or verb in _SESSION or verb in _WRITES
    if (re.search if known else re.match)(_DESTROYING, statement):
        return Effect.DESTRUCTIVE
    if verb in _WRITES or (known and re.search(_WRITING, statement)) or (verb == "pragma" and "=" in statement):
        return Effect.WRITE
    if not known or re.search(_OPAQUE, statement) or not _PURE.issuperset(_functions(statement)):
        return None
    return Effect.READ if verb in _READS or len(statement.split()) <= 4 else None


def _functions(statement: str) -> list[str]:
    """Return the names before a bracket, except the column lists of aliases and CTEs."""
    return re.findall(r"(?<![\w.])(?<!\bas )([\w.]++) ?\((?![\w ,]{1,200}\) ?as ?\()", statement)


# A program is searched for calls that show an outside effect.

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
    """Holds a program's text as tokens, without its comments."""

    def __init__(self, text: str) -> None:
        self.tokens = [_token(match) for match in re.finditer(_TOKEN, text) if match["comment"] is None]

    def literals(self) -> list[str]:
        """Return its strings and numbers, except those that it only prints or waits for."""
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
        """Yield the calls that have an outside effect, each with the variables that it is given."""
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
        """Return the command lines that it starts, as far as they are written out."""
        return [" ".join(_literals(inside)) for name, inside in self._calls() if re.fullmatch(_STARTS_PROGRAM, name)]

    def reads(self) -> Iterator[str]:
        """Yield the calls that may look something up."""
        for name, inside in self._calls():
            first = words_of(name.rpartition(".")[2])[:2]
            is_query = any(each.lower().startswith('"select ') for each in inside[:1])
            is_request = first in (["get"], ["urlopen"], ["fetch"]) and self._names(_HTTP)
            if is_query or is_request or (len(first) == 2 and first[0] in programs.LOOKS_UP and _literals(inside)):
                yield name

    def fields(self) -> list[tuple[str, str]]:
        """Return each `name = literal` and `name: literal`."""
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
    """Return whether a name pays or sends. A bare `send` is often an inner signal, and `Refund(...)` a record."""
    words = set(words_of(function))
    is_outside = words & _MONEY or ("send" in words and words & {"email", "mail", "sms"})
    if not is_outside or not function[0].islower() or function in ("order", "invoice"):
        return function == "deploy"
    return kind_of_name(function) is Kind.CREATES
