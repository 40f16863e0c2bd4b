"""Judges SQL, statement by statement, with strings and comments taken out."""

import re

from acc_guard._healing.effects.steps import UNREADABLE, Step, overall, table
from acc_guard._records.effect import Effect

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


def steps(text: str) -> list[Step]:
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


def _steps_of(statement: str) -> list[Step]:
    effect = _of_statement(statement)
    return [effect, *UNREADABLE] if "'" in statement else [effect]


def _of_statement(statement: str) -> Step:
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
    """Names before a bracket, except the column lists of aliases and CTEs."""
    return re.findall(r"(?<![\w.])(?<!\bas )([\w.]++) ?\((?![\w ,]{1,200}\) ?as ?\()", statement)
