"""Finds secrets that people give in a sentence ("the password is ..."), in a Markdown table or under a heading.

"The password is required" has the same form, so the value decides. English and Chinese are read in full.
"""

import re
from collections.abc import Iterator

from acc_guard._failures.patterns import compiler, table
from acc_guard._failures.secret_names import (
    OTHER_LANGUAGES,
    compiled,
    is_label,
    is_mixed,
    is_plain_prefix,
    is_random,
    is_reference,
    is_secret_name,
)

_NAME = (
    r"(?:(?<![a-z\d_/.-])(?:(?P<phrase>pass ?phrase|(?:seed|recovery) phrase)|(?P<password>pass(?:word|wd|code)|pwd?)"
    r"|(?P<pin>pin(?: code| number)?|otp|(?:verification|security|2fa|mfa|one-time|access|backup|recovery|door) code)"
    r"|(?P<key>(?:api|access|secret|private|licen[cs]e|app|auth|ssh|encryption|wi-?fi)[ _-]?key|secret|token)"
    r"|(?P<vague>key|pass))(?![a-z\d_-])"
    r"|(?P<password_zh>密码|密碼|口令)|(?P<pin_zh>验证码|驗證碼|(?<![a-z])pin ?[码碼])"
    r"|(?P<key_zh>密钥|秘钥|密鑰|令牌|授权码))"
)
_OWNER = r"(?: (?:for|of|to|on|at|i|we|you)(?: [^\s,;]{1,60}){1,5}?)"
_LINK = (
    r"(?:(?: (?:is|was|will be|should be|has been)|['’]s(?: been)?)(?: (?:now|still|just|actually|currently))?"
    r"(?: (?:set|reset|changed) to)?|(?: (?:set|reset|changed))? to)(?:[:：]|(?=\s))"
    r"| ?[:：=]| (?:->|=>|[-—–→])(?= )"
    r"| ?(?:(?:我|已经?|现在|还|就|都|应该|默认){0,3}(?:是|为|為|(?:改|换|设|设置|重置|修改|更新)[成为為]了?)[:：，]?)"
)
_LOOKED_AT = 200
_CHARACTER = r"[!-~\xa1-\u052f]"
_VALUE = (
    r"""(?:(?:(?P<quote>["'`])|[“‘「])(?P<quoted>(?!\s)(?:(?!(?P=quote))(?:\\.|[^\n”’」])){1,200}+)"""
    r"(?(quote)(?P=quote)|[”’」])"
    r"|(?P<groups>[a-z\d]{4}(?: [a-z\d]{4}){3,7})(?![a-z\d])"
    r"|(?P<digits>\d{2,4}(?: \d{2,4}){1,3})(?![a-z\d])"
    rf"|(?P<bare>{_CHARACTER}{{1,{_LOOKED_AT}}}))"
)
_FORMS = (
    # The value is only looked at, so that a name within it is tried too.
    rf"{_NAME}(?=\*{{0,2}}(?P<link>{_LINK})?\*{{0,2}}(?P<gap>[ \t]{{0,3}}\n?[ \t]{{0,8}}){_VALUE})",
    rf"{_NAME}(?={_OWNER}(?P<link>{_LINK})(?P<gap> {{0,3}}){_VALUE})",
)
_VALUE_FIRST = (
    r"(?<![!-~])(?P<bare>[!-~]{4,200}+)(?: (?:is|as) (?:the|my|our|your|his|her|their)(?: [\w-]{1,20})? "
    r"(?:password|passcode|pin|api key)\b(?! [a-z]{1,20}(?<! for)(?<! and)(?<! to)(?<! now)\b)"
    r"| ?(?:是|作为)[我新的]{0,3}密码)"
)
_LOGIN = (
    r"\b(?:(?:log|sign)(?:ged|ed)?[ -]?in(?: is| with| as|:)|cred(?:ential)?s(?: are|:)) "
    r"[\w.@+-]{1,60}(?: / |[/:])(?P<bare>[!-.0-~][!-~]{3,200})"
)
# With no list of their words, only a value that is no word counts.
_OTHER_LANGUAGE = (
    rf"""(?:{OTHER_LANGUAGES})(?:["'*]{{0,2}} ?[:：=]\*{{0,2}}| (?:ist|lautet|est|es|é|is|är|to)(?= )|は|는) ?["']?"""
    r"(?P<bare>[!#-&(-~]{4,200})"
)
# What is said of a secret. Participles, adverbs and most adjectives are known by their endings.
_ORDINARY_WORDS = table("""
    a an the this that these those it its my your our their his her no not now too very so also only just still never
    always already in on at of for to from with by as and or but if when what which where how is was be been being has
    have had will must can may does same any all some more less one new old bad good ok okay fine wrong right correct
    incorrect invalid valid empty blank null none nil true false unset set reset sent kept held lost gone known unknown
    weak strong short long stale due mandatory necessary unnecessary optional absent present secret private public
    safe unsafe secure insecure common simple complex easy hard here there below above inside elsewhere shown hidden
    given taken written chosen broken stolen forgotten forbidden overridden read case plain plaintext text string str
    bytes int number numeric field input value default temporary different similar identical ready corrupt obsolete
    out up down over under about within via password username user login email admin's please error continue proceed
    connect unlock authenticate sign log access use work need needs were from they then than each such like make
    sudo ssh git mysql postgres database server account windows linux test example whatever unique important fresh
""")
_ENDING = r"(?i)[a-z]{2,30}(?:ed|ing|ly|[ai]ble|ive|less|ous|ful|tion|ment)|[a-z]{1,20}(?:n't|(?:-[a-z]{2,20}){1,3})"
# Where a secret is kept, what stands in for it, or how it is made.
_NO_VALUE = (
    r"\[REDACTED.*|[*xX.•_-]+|<.*>|\{.*\}|\$\{?[A-Z_]+\}?|\$\(.*|%\w+%|[A-Z]+(?:_[A-Z\d]+)+|--[a-z-]+|(?:~|\.{0,2})/.*"
    r"|\w+://.*|[A-Z]:\\.*|[a-z_]+(?:[./][a-z_]+)+|\.[a-z.]+|[\w.]+[(\[].*|\d{4}-\d\d-\d\d.*|\d+(?:[-.]\d{1,3})+\+?"
    r"|(?i:(?:base|sha|md|utf|aes|rsa|argon|pbkdf|oauth|[hre]s|ed|x|v)-?\d+(?:-[a-z]+|[a-z]{1,3})?|\d+-[a-z]+|1password|2fa)"
    r"|[\w.+-]+@[\w-]+\.[a-z.]+|\w+(?:Error|Exception|Type)"
)
_UNIT = r"(?i) ?(?:char|byte|bit|digit|token|sec|min|hour|day|ms\b|times|位|个|秒|天)"
_CLAUSE_END = (
    r"(?m)[.,;!)]{0,3} ?$|[.,;!)]{1,3}\s| ?[^\0-\u2fff]| (?:and|but|so|now|if|for|until|btw|thanks|please)\b| [-—(]"
)
_CHANGE = r"(?i)(?:set|chang|updat|rotat|switch|default)"
_MORE_WORDS = r"(?: [a-z]{2,20}){2,23}"
_in_any_case = compiler(re.ASCII | re.IGNORECASE)


def spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each secret that a sentence gives. They may overlap."""
    for form in _FORMS:
        end = 0
        for match in _in_any_case(form).finditer(text):
            if match.start() >= end and (span := _after_name(match)):
                start, end = span
                if len(match["bare"] or "") == _LOOKED_AT and (rest := compiled(f"{_CHARACTER}+").match(text, end)):
                    end = rest.end()
                yield start, end
    for form in (_VALUE_FIRST, _LOGIN, _OTHER_LANGUAGE):
        for match in _in_any_case(form).finditer(text):
            value = _trimmed(match["bare"])
            if is_mixed(value.strip("\"'`")) and not compiled(_NO_VALUE).fullmatch(value.strip("\"'`")):
                yield match.start("bare"), match.start("bare") + len(value)


def _is_secret_value(word: str) -> bool:
    """Return whether a word that stands alone under a secret's name is the secret, not a type or placeholder."""
    is_plain = len(word) < 6 or not word.isascii() or compiled(r"[\d,.]+[kKmM%]?").fullmatch(word)
    return (
        not is_plain and is_mixed(word) and not is_label(word) and not compiled(_NO_VALUE).fullmatch(word[:_LOOKED_AT])
    )


def _after_name(match: re.Match[str]) -> tuple[int, int] | None:
    name = next(name for name, found in match.groupdict().items() if found)
    form = next(form for form in ("quoted", "groups", "digits", "bare") if match[form])
    kind, link, text, start = name.removesuffix("_zh"), (match["link"] or "").strip(), match.string, match.start(form)
    value = match[form]
    if not link and ("\n" in match["gap"] or not (match["gap"] or name.endswith("_zh"))):
        return None
    if form == "groups":
        if kind != "vague" and sum(map(_is_ordinary_word, value.split())) < 2 and not _is_ordinary_word(value[:4]):
            return match.span(form)
        value = value[:4]
    # That is a pair, whose reader knows where a value in a query string or in code ends.
    is_literal = form == "bare" and compiled(r"""\w{0,12}\(?\\*["']""").match(value)
    is_code = is_literal or (kind in ("key", "vague") and " " not in match[name])
    if link == "=" or (link == ":" and text[match.end()] == ":" and is_code):
        return None
    value = _trimmed(value) if form == "bare" else value
    end = start + len(value)
    is_amount = value.isdigit() and compiled(_UNIT).match(text, end)
    if is_amount or _is_ordinary_word(value) or compiled(_NO_VALUE).fullmatch(value):
        return None
    # "The password to staging2" says what it opens.
    if match[0].isascii() and link == "to" and not compiled(_CHANGE).search(text, max(match.start() - 40, 0), start):
        return None
    if kind == "phrase" and link and (more := compiled(_MORE_WORDS).match(text, end)):
        return start, more.end()
    if kind in ("password", "phrase"):
        is_given = link not in ("", "to") and "\n" not in match["gap"]
        is_word = is_given and len(value) >= 4 and compiled(_CLAUSE_END).match(text, end)
        return (start, end) if form == "quoted" or is_word or is_mixed(value) else None
    return (start, end) if (_is_pin if kind == "pin" else _is_key)(value, link, match) else None


def _is_pin(value: str, link: str, name: re.Match[str]) -> bool:
    # "Pin 2024 in the lock file" has a verb, and "the pin is GPIO17" is on a board.
    is_noun = link not in ("", "to") or name[0] not in ("pin", "Pin")
    form = r"[\d -]{4,19}" if name[0].lower().startswith("pin") else r"(?=(?:\D*\d){3})[\dA-Za-z -]{4,19}"
    return is_noun and bool(compiled(form).fullmatch(value))


def _is_key(value: str, link: str, name: re.Match[str]) -> bool:
    word = name[0].lower()
    before = "".join(name.string[max(name.start() - 30, 0) : name.start()].lower().split()[-1:])
    # A page token and a primary key are none, nor is the token that a parser did not expect.
    if (word in ("key", "token") and is_plain_prefix(before)) or (name["vague"] and link == "to"):
        return False
    if not (link or name["key_zh"] or before in ("my", "our", "use", "this")):
        return False
    is_long = len(value) >= (16 if word == "key" else 6) and " " not in value
    # People name their keys and tokens more often than they quote them: "the SSH key is id_ed25519".
    is_serial = is_random(value) or compiled(r"\d{3}-(?:[A-Za-z]+-)*[A-Za-z]*\d{3}").search(value)
    is_name = is_reference(value) or (not is_serial and compiled(r"\w[-_./:]\w").search(value))
    return is_long and not is_name and (is_mixed(value) or (value.isalpha() and len(value) >= 16))


def _trimmed(value: str) -> str:
    return value.rstrip(".,;:)?*\"'`") if value.rstrip("!?").isalpha() or value[-1] not in "?*" else value


def _is_ordinary_word(word: str) -> bool:
    word = word.rstrip("!?*").lower()
    return word in _ORDINARY_WORDS or bool(compiled(_ENDING).fullmatch(word))


# A Markdown table or heading can name a secret: in a column, beside a label, or alone under a title.

_MAX_NAME = 60
_CELL = re.compile(r"(?:\\.|[^|\n])++")
_TABLE_RULE = re.compile(r"[ :|-]++\r?")
_HEADING = re.compile(r" {0,3}#{1,6} (.*)")
_ALONE = re.compile(r"[\s*_`\"']*+(?:- [*_`\"']*+)?(\S++)\s*+")
_REMARK = re.compile(r" ?\([^()]*\)$")
_CHINESE = ("密码", "密碼", "口令", "密钥", "秘钥", "密鑰", "令牌")


def table_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each secret that a table or a heading names."""
    if "|" not in text and "# " not in text:
        return
    start, is_titled = 0, False
    columns: list[bool] = []
    above: list[bool] = []
    for line in text.split("\n"):
        end = start + len(line)
        if "|" not in line:
            columns = above = []
            if is_titled:
                yield from _lone_secret(text, start, end)
        elif _TABLE_RULE.fullmatch(line):
            columns = above
        else:
            first = start + len(line) - len(line.lstrip(" \t>"))
            cells = list(_CELL.finditer(text, first, end))
            above = [_is_name(cell[0]) for cell in cells]
            for place, cell in enumerate(cells):
                if any(columns[place : place + 1]) or (place and above[place - 1]):
                    yield from _lone_secret(text, *cell.span())
        if line.strip():
            is_titled = bool((heading := _HEADING.match(line)) and _is_name(heading[1]))
        start = end + 1


def _is_name(label: str) -> bool:
    if len(label := label.strip(" \r*_`:\uff1a")) > _MAX_NAME:
        return False
    label = _REMARK.sub("", label)
    return label.endswith(_CHINESE) or is_secret_name(label) or is_secret_name(label.removesuffix("s"))


def _lone_secret(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    if (alone := _ALONE.fullmatch(text, start, end)) and _is_secret_value(value := alone[1].rstrip("*_`\"'")):
        yield alone.start(1), alone.start(1) + len(value)
