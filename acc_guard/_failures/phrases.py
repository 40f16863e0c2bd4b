"""Matches tables of phrases against the words of an error.

A table is text: phrases, separated by semicolons or line breaks. Each is a lower-case regular expression that starts at
the start of a word. ``a ~ b`` allows a few words between the two, and ``甲~乙`` a few characters. There are over a
thousand phrases, so each is compiled only once a text holds the words that it needs.

Phrases are matched against what ``prose`` makes of an error, so that a URL, a path, a name or a quoted value never
decides its class. There ``§`` stands for a value, ``envvar`` for the name of an environment variable, and an error code
such as ``AccessDenied`` is spelled out as ``access denied``.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice

from acc_guard._failures.patterns import compiler, table
from acc_guard._failures.untrusted import cached_for_short_texts, leaves
from acc_guard._records.failure import Category, Failure, Reach

# An action is read as an instruction, so a name from a tool's text enters it only in one of these shapes.
VARIABLE = r"(?<![\w\[])([A-Z][A-Z0-9]{0,20}(?:_[A-Z0-9]{1,20}){1,5})(?!\w)"
WORD = r"([A-Za-z_@][\w.@+/-]{0,39})(?![\w.@+/-])"
HOST = (
    r"(?:host[= ]'?|://|resolve (?:host:? )?'?|ENOTFOUND |EAI_AGAIN |lookup )(\w[\w-]{0,30}"
    r"(?:\.[\w-]{1,30}){1,5})(?![\w.@-])"
)


@dataclass(frozen=True, slots=True)
class FailureRule:
    """A rule names a cause, the phrases that show it, and what to do about it."""

    cause: str
    category: Category
    transient: bool | None
    action: str
    phrases: str = ""
    """This is a table in the notation that the module's docstring describes."""
    name: str = ""
    """The group of this pattern is the thing that is missing or wrong, which ``named_action`` then names."""
    named_action: str = ""

    def next_action(self, text: str) -> str:
        """Return the action, naming its subject when the redacted text gives one."""
        found = re.search(self.name, text, re.ASCII) if self.name else None
        return self.named_action.format(found[found.lastindex or 0]) if found else self.action


@dataclass(frozen=True, kw_only=True)
class UserRule:
    """A rule from the user's settings applies when all its conditions hold. What it leaves unset stays as built in."""

    category: Category
    match: str | None = None
    """The text must contain this literal, in any case."""
    regex: str | None = None
    """This pattern must be found in the text."""
    exception: str | None = None
    """This class name, bare or dotted, must be along the MRO of the exception or of one of its causes."""
    tool: str | None = None
    transient: bool | None = None
    reach: Reach | None = None
    next_action: str | None = None

    def applies(self, texts: Sequence[str], classes: Collection[str], tool: str | None) -> bool:
        """Return whether this rule covers a failure with these texts and those exception class names."""
        return (
            (self.tool is None or self.tool == tool)
            and (self.exception is None or self.exception.rpartition(".")[2] in classes)
            and (self.match is None or any(self.match.casefold() in text.casefold() for text in texts))
            and (self.regex is None or any(re.search(self.regex, text) for text in texts if text))
        )

    def applied_to(self, failure: Failure) -> Failure:
        """Return the failure with this rule's answers in place of the built-in ones."""
        return replace(
            failure,
            category=self.category,
            cause="user_rule",
            transient=failure.transient if self.transient is None else self.transient,
            reach=self.reach or failure.reach,
            next_action=self.next_action or failure.next_action,
        )


_GROUP = re.compile(r"\([^()]*\)")
_NEEDED_GROUP = re.compile(r"\((?!\?)([^()]*)\)(?![?*{])")
_ESCAPE_OR_SET = re.compile(r"\\.|\[[^\]]*\]")
_NOT_LITERAL = re.compile(r".(?:[?*]|\{[\d,]*\})| ~ |[.+^$~\0]")


@cached_for_short_texts(2048)  # One failure takes some fifty searches.
def search(phrases: str, text: str) -> re.Match[str] | None:
    """Return the match of the table's first phrase that the text holds."""
    for phrase in candidates(phrases, text):
        if match := compiled(phrase).search(text):
            return match
    return None


def count_matches(phrases: str, text: str) -> int:
    """Return how many phrases of the table the text holds."""
    return sum(1 for phrase in candidates(phrases, text) if compiled(phrase).search(text))


def without(phrases: str, text: str, mark: str) -> str:
    """Return the text with the mark in place of each phrase of the table."""
    for phrase in candidates(phrases, text):
        text = compiled(phrase).sub(mark, text)
    return text


def candidates(phrases: str, text: str) -> Iterator[str]:
    """Yield the phrases that the text may hold."""
    holds = text.__contains__
    for literal, phrase in rows(phrases):
        if literal in text and all(any(map(holds, choice)) for choice in _choices(phrase)):
            yield phrase


@cache
def rows(phrases: str) -> tuple[tuple[str, str], ...]:
    """Return each phrase of the table, after a literal that every match of it contains."""
    listed = filter(None, (phrase.strip() for phrase in phrases.replace("\n", ";").split(";")))
    return tuple((_literal(phrase), phrase) for phrase in listed)


@cache
def compiled(phrase: str) -> re.Pattern[str]:
    """Return the regular expression that a phrase stands for."""
    pattern = phrase.replace(" ~ ", r"[^\n]{0,70}?(?<![a-z])").replace("~", r"[^\n]{0,12}?")
    start = r"(?:(?<![a-z])|(?![a-z]))"
    return re.compile(start + pattern, re.ASCII | re.MULTILINE)


@cache
def _choices(phrase: str) -> tuple[tuple[str, ...], ...]:
    """Return, for each group that a match must pass through, a literal of each alternative."""
    phrase, depth, outer = _ESCAPE_OR_SET.sub("\0", phrase), 0, ""
    for part in re.split("([()])", phrase):
        depth += part == "("
        outer += part if depth < 2 else "\0"
        depth -= part == ")"
    return tuple(tuple(map(_literal, group.split("|"))) for group in _NEEDED_GROUP.findall(outer))


def _literal(phrase: str) -> str:
    phrase = _ESCAPE_OR_SET.sub("\0", phrase)
    while "(" in phrase:
        phrase = _GROUP.sub("\0", phrase)
    return max(_NOT_LITERAL.split(phrase), key=len)


# The rest of this file reduces an error to its own words.

_VALUE = "§"

# Lines and spans that echo source code or input.
_ECHOES = (
    r'^[ |]*File "[^\n]*(?:\n(?: {4}|[ |]{3,9} {4})[^\n]*)*',
    r"^[ \t]+at [^\n]*",
    # pytest says this whatever a test module raised.
    r"^ImportError while (?:loading|importing) [^\n]*",
    r"(?:(?<=[●✓✕] )|(?<=--- FAIL: )|(?<=--- PASS: ))[^\n]*(?=\n)",
    r"^[^\n]*\n[ \t|]*~*\^[ \t^~]*$",
    r"^ *+>? *+\d+ \|[^\n]*",
    r"^[^\s:]+:\d+: in \S+\n {4}[^\n]*",
    r"^(?:_{3,}+ [^\n]* _{3,}|\[(?:SQL|parameters): [^\n]*|LINE \d+:[^\n]*|\+ (?! )[^\n]*)$",
    r"^[ \t]*For (?:more|further) information[^\n]*",
    r"(?<=^[Uu]sage:)[^\n]*(?:\n {4,}[^\n]*)*",
    r"^[\w.]+$(?=\n  [A-Z][^\n]*\[type=)",
    r"input_value=[^\n]{0,400}?, input_type=\w+",
    r"(?<=\n\nFailed validating)(?s:.*)",
    r"(?<=Command )'[^\n]{0,2000}'(?= (?:returned|timed out|died))",
    r"(?<=Command failed: )[^\n]*+(?=\n\S)",
    r"(?:(?<=validation error for )|(?<=validation errors for ))(?!\w{0,60}(?:Response|Settings|Config))\w+",
    r"^(?:Traceback \(most recent call last\):|The above exception was[^\n]*|During handling of[^\n]*)",
)
_PYTEST_SOURCE = r"^(?:>| {4})[^\n]*"
_LOGIN_REDIRECT = (
    r"(?i)(?:redirect\w{0,12}(?: location| to)?|(?:ended|landed)(?: up)? (?:on|at)|sent to|navigated to|location"
    r"|(?:current|final)"
    r" url(?: is)?|重定向[到至]|跳转[到至])[:= ]{0,3}['\"]?[^\s'\"]{0,200}?"
    r"(?:[/.](?:log[_-]?[io]n|sign[_-]?in|sso|saml|authorize|authwall|passport)\b|ServiceLogin|accounts\.google)"
)
_MISSING_VARIABLE = r"""(?<=KeyError: )['"][A-Z][A-Z0-9]*+(?:_[A-Z0-9]++)+['"]"""
_LOCATIONS = (
    r"""(?<![\w+])[A-Za-z][\w+]{1,20}://[^\s'"<>\u3000-\u9fff\uff00-\uffef]*[^\s'"<>:,.)\u3000-\u9fff\uff00-\uffef]""",
    r"""(?<!\w)[A-Za-z]:[\\/][^\s'"<>|:]*""",
    r"""(?<![\w/<.])(?:~|\.\.?)?/[\w.@%~-][^\s'":,)\uff00-\uffef]*""",
    r"(?<![\w/.-])[\w.-]++(?:/[\w.-]++){2,}",
    r"(?<![\w.+-])[\w.+-]{1,64}+@[\w.-]+",
    r"(?<![\w-])--?[a-zA-Z][\w-]*",
    r"(?<![\w#])#[\w-]+",
    r"(?<![\w./-])[\w/-]++(?:\.[\w-]++){0,6}?\."
    r"(?:py|[jt]sx?|json|ya?ml|html?|txt|md|csv|log|sh|go|rs|java|com|org|net|io"
    r"|cn|dev|internal|local|png|pdf)(?![\w.-]*\w)",
    r"(?<![\w.])[\w.]*+(?<!error)\(\)",
)
# A name that stands bare after, or before, what is said of it.
_BARE_NAMES = (
    r"(?i)((?:no such|unknown|missing|invalid|required|unexpected) (?:table|column|parameter|argument|field|property"
    r"|option|tool|user|channel|command)s?: )[a-z][a-z.-]{0,60}(?![\w ])|[a-z][\w.-]{0,30}(?=: command not found(?!:))"
)
_QUOTED = (
    r"""(?<![A-Za-z0-9])"""
    r"""(?:b?'([^'\n]{0,300})'|"([^"\n]{0,300})"|`([^`'\n]{0,300})[`']|[‘“「]([^’”」\n]{0,300})[’”」])"""
)
# What comes before a quoted message or code, as opposed to a quoted value.
_MESSAGE_LEAD = (
    r"(?i)(?:(?:error|exception|message|msg|reason|detail|details|description|code|type|status|says?|said|response|body"
    r"|stderr|text|title|cause|failed|with|quotaid|提示|错误|返回)s?['\"]?[ :=>：(\[]{0,4}|^\s*|\(|\d, )$"
)
_VALUE_LEAD = r"(?:KeyError|base \d+|float|[Nn]ot found|[Ii]nvalid \w+|[Uu]nknown \w+|directory|such \w+): $"
_NAME = (
    r"(?<![A-Za-z0-9_])"
    r"(?:[A-Za-z0-9]*+(?:_++[A-Za-z0-9]*+)++|[A-Za-z0-9]*?(?:[a-z0-9][A-Z]|[A-Z]{2}[a-z])[A-Za-z0-9]*+)"
)
_PART = r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+"
# A name with one of these words is an error code, such as rate_limit_exceeded or AccessDenied.
_CODE_WORDS = table("""
    error err exception fault exceeded exhausted invalid denied required not no expired failed failure missing too
    unavailable limited insufficient revoked refused reset unauthorized unauthenticated forbidden bad unknown
    unsupported disconnected incomplete unreachable timed timeout throttled throttling overloaded busy slow mismatch
    malformed already reached inactive disabled suspended blocked closed aborted killed unrecognized violation out
    precondition per needed
""")
# ...unless it starts like the name of a function, a flag or a setting.
_NAME_STARTS = table("test tests handle on is has get set check should retry raise with default my do fetch mock")
_any_of = compiler(re.ASCII | re.MULTILINE)


@cached_for_short_texts()
def without_echoes(text: str) -> str:
    """Return the text without source lines, echoed input, URLs, paths and flags."""
    if "\nE  " in text:
        text = _any_of(_PYTEST_SOURCE).sub("", text)
    text = _any_of(*_ECHOES).sub("", text)
    text = _any_of(_LOGIN_REDIRECT).sub(lambda match: f"redirected to login {_VALUE} /x", text)
    return _any_of(*_LOCATIONS).sub(_VALUE, text.replace("\\n", "\n"))


def prose(text: str, arguments: object = None, *, cautious: bool = False) -> str:
    """Return the words of ``without_echoes(text)`` in lower case, error codes spelled out and values replaced by ``§``.

    With ``cautious``, anything quoted that might be a message stays.
    """
    for _, value in leaves(arguments):
        # A single word may be the error's own.
        if type(value) is str and 5 < len(value) < 2000 and value in text and " " in value.strip():
            text = text.replace(value, _VALUE)
    return _prose(cautious, text)


@cached_for_short_texts()
def _prose(cautious: bool, text: str) -> str:
    text = _any_of(_MISSING_VARIABLE).sub("envvar is not set", text)
    text = _any_of(_BARE_NAMES).sub(lambda match: (match[1] or "") + _VALUE, text)
    text = _any_of(_NAME).sub(_spell_out, _unquote(text, cautious))
    text = re.sub(r"[^\S\n]+", " ", text.lower().replace("’", "'"))
    # A setting that is called a timeout is not one.
    text = re.sub(r"time-?out(?= (?:must|should) be)", _VALUE, text)
    return re.sub(r"\b(?:can't|can ?not|could(?:n't| not)|unable to)", "cannot", text).replace("n't", " not")


def _unquote(text: str, cautious: bool) -> str:
    def replace(match: re.Match[str]) -> str:
        inner = match[match.lastindex or 0]
        lead = text[max(0, match.start() - 30) : match.start()].rpartition("\n")[2]
        # A variable's name says what is missing, and so does advice to run a log-in command.
        if re.fullmatch(r"[A-Z][A-Z0-9]*+(?:_[A-Z0-9]++)+|[a-z-]+ (?:[a-z-]+ ){0,2}login", inner):
            return inner
        if not _is_message(inner, lead, text[match.end() : match.end() + 20], cautious):
            return _VALUE
        return _unquote(inner, cautious)

    return _any_of(_QUOTED).sub(replace, text)


def _is_message(inner: str, lead: str, after: str, cautious: bool) -> bool:
    sentence = " " in inner or not inner.isascii()
    if sentence and cautious:
        return True
    if re.search(_VALUE_LEAD, lead) or re.match(r" (?:is|was|does|not|has|object)\b|:(?!\s*$)(?<!\s)", after):
        return False
    if lead.endswith(("type ", "with ", "text ", "title ", "status ")) and not sentence:
        return False
    if re.search(_MESSAGE_LEAD, lead):
        return sentence or not lead.endswith("(")
    return (sentence and lead.endswith((": ", ":", "：", "=", "[", ", "))) or inner.count(" ") >= 5


def _spell_out(match: re.Match[str]) -> str:
    name = match[0]
    parts = [part.lower() for part in _any_of(_PART).findall(name)]
    if not parts:
        return _VALUE
    setting = parts[-1] in ("timeout", "ms", "seconds", "count", "url", "key", "token", "path", "dir", "id")
    coded = not _CODE_WORDS.isdisjoint(parts) and parts[0] not in _NAME_STARTS
    if coded and setting and not {"invalid", "missing", "no", "bad", "expired", "err", "error"} & set(parts):
        # ReadTimeout is an error; read_timeout and READ_TIMEOUT are settings.
        coded = (name[0].isupper() and "_" not in name) or "invocation" in parts
    if coded or name == "StopIteration":
        return " ".join(parts)
    if parts[-2:] == ["api", "key"] or parts[-2:] in (["access", "token"], ["client", "secret"], ["rate", "limit"]):
        return " ".join(["envvar", *parts[-2:]] if name.isupper() else parts[-2:]).replace("rate limit", _VALUE)
    if name.isupper() and "_" in name:
        return "envvar"
    # Product names, such as WebSocket and OAuth, are words.
    return name if "_" not in name and len(parts) == 2 else _VALUE


# Most three-digit numbers in a text are no HTTP status, so one counts only in these forms.

_STATUS = r"(?<![\d.])(30[12378]|4[0-2]\d|431|451|499|5[01]\d|52\d|530|59[89])(?!\w|[.,:-]\d| ?(?:ms|bytes|rows|!=|==))"
_REASON = (
    r"bad (?:request|gateway)|unauthori[sz]ed|payment required|forbidden|not (?:found|acceptable|implemented|allowed)"
    r"|method not|proxy auth|request (?:time|entity|too|header)|conflict|gone|precondition|payload too|content too"
    r"|unsupported media|unprocessable|too many|internal server|service (?:temporarily )?unavailable|gateway time"
    r"|(?:client|server) error|overloaded|status code|response|error\b|错误|[A-Z]{3,20}_[A-Z]{3,20}"
)
_NOT_A_COUNT = r"(?! (?-i:[a-z]+[a-rt-z]s)\b(?![.:]))"
_STATUS_FORMS = (
    r"(?<![a-z])(?<!exit )(?<!exit_)(?:status(?:[ _-]?code)?|https?(?:/\d(?:\.\d)?)?(?: ?(?:error|code))?|状态码|错误码"
    r"|(?<!exit with )(?<!exited with )code|returned(?: error| an?)?|responded(?: with)?|response(?: code)?|failed with"
    r"|received(?= \d{3} from)|返回)(?: is| was| of)?[\"']?[ :=：(\[\"']{0,4}" + _STATUS,
    r"(?<!key)(?<!assertion)(?<!index)(?<!value)(?:error|exception|failed|failure|失败|错误)"
    rf"[ :：(\[\"']{{1,4}}{_STATUS}{_NOT_A_COUNT}",
    (
        rf"(?<!line )(?<!id )(?<!issue )(?<!order )(?<![\w#]){_STATUS}[ :,(\"'-]{{0,4}}(?:message=.|reason: )?"
        rf"(?:{_REASON})"
    ),
    rf"(?:{_REASON}) ?[(\[]{_STATUS}",
    rf"\A{_STATUS}(?= [^\n]{{20}}){_NOT_A_COUNT}",
    rf"\bcode E{_STATUS}",
    rf"\A\s*[(\[]?{_STATUS}(?:[:,)\]]|\s*\Z| [{{-])",
    rf"failed to [^\n]{{0,120}}[a-z§]: {_STATUS}$",
)
_in_any_case = compiler(re.ASCII | re.IGNORECASE | re.MULTILINE)


@cached_for_short_texts()
def statuses_in(text: str) -> tuple[int, ...]:
    """Return the statuses that the text reports, in order. URLs and source lines must be gone from it."""
    # The forms are tried only near a number that could be a status.
    numbers = islice(re.finditer(r"(?<!\d)[345]\d\d(?!\d)", text), 40)
    windows = ((max(0, found.start() - 130), found.end() + 60) for found in numbers)
    matches = (match for window in windows for match in _in_any_case(*_STATUS_FORMS).finditer(text, *window))
    return tuple(dict.fromkeys(int(match[match.lastindex or 0]) for match in matches))
