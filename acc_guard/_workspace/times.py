"""Times as other programs and people write them."""

import re
from datetime import UTC, datetime

_TIME = re.compile(
    r"(?<!\d)(\d{4})[-/](\d\d?)[-/](\d\d?)(?!\d)"
    r"(?:[T ]+(\d\d?):(\d\d(?::\d\d(?:\.\d+)?)?)(?: ?(Z|[-+]\d\d:?\d\d))?)?"
)


def time_in(text: object) -> datetime | None:
    """The first date or time in a text. Without a zone it is UTC."""
    if not isinstance(text, str) or not (match := _TIME.search(text)):
        return None
    year, month, day, hour, rest, zone = match.groups()
    try:
        moment = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{hour or 0:0>2}:{rest or '00'}{zone or 'Z'}")
        return moment.astimezone(UTC)
    except (ValueError, OverflowError):
        return None


def date_in_name(name: str) -> datetime | None:
    """The same for an id or a file's name, in which a date may have no hyphens."""
    return time_in(re.sub(r"(?<!\d)(20\d\d)(\d\d)(\d\d)(?!\d)", r" \1-\2-\3 ", name))
