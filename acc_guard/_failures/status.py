"""Finds HTTP statuses in text, where most three-digit numbers are something else."""

import re
from functools import cache

from acc_guard._failures.memo import remembering

_STATUS = r"(?<![\d.])(30[12378]|4[0-2]\d|431|451|499|5[01]\d|52\d|530|59[89])(?!\w|[.,:-]\d| ?(?:ms|bytes|rows|!=|==))"
_REASON = (
    r"bad (?:request|gateway)|unauthori[sz]ed|payment required|forbidden|not (?:found|acceptable|implemented|allowed)"
    r"|method not|proxy auth|request (?:time|entity|too|header)|conflict|gone|precondition|payload too|content too"
    r"|unsupported media|unprocessable|too many|internal server|service (?:temporarily )?unavailable|gateway time"
    r"|(?:client|server) error|overloaded|status code|response|error\b|错误|[A-Z]{3,20}_[A-Z]{3,20}"
)
_NOT_A_COUNT = r"(?! (?-i:[a-z]+[a-rt-z]s)\b(?![.:]))"
_FORMS = (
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


@cache
def _forms() -> re.Pattern[str]:
    return re.compile("|".join(_FORMS), re.ASCII | re.IGNORECASE | re.MULTILINE)


@remembering()
def statuses_in(text: str) -> tuple[int, ...]:
    """The statuses that the text reports, in order. URLs and source lines must be gone from it."""
    # The forms are tried only near a number that could be a status.
    windows = (
        (max(0, found.start() - 130), found.end() + 60) for found in re.finditer(r"(?<!\d)[345]\d\d(?!\d)", text)
    )
    matches = (
        match for _, window in zip(range(40), windows, strict=False) for match in _forms().finditer(text, *window)
    )
    return tuple(dict.fromkeys(int(match[match.lastindex or 0]) for match in matches))
