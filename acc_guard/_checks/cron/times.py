"""Zones and instants, as OpenClaw's JavaScript reads them."""

import difflib
import re
import zoneinfo
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_OFFSET = re.compile(r"([+-])([01]\d|2[0-3])(?::?([0-5]\d))?", re.ASCII)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(T\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?)?", re.ASCII)

ABBREVIATIONS = {
    "act": "Australia/Darwin",
    "aet": "Australia/Sydney",
    "agt": "America/Argentina/Buenos_Aires",
    "art": "Africa/Cairo",
    "ast": "America/Anchorage",
    "bet": "America/Sao_Paulo",
    "bst": "Asia/Dhaka",
    "cat": "Africa/Maputo",
    "cnt": "America/St_Johns",
    "cst": "America/Chicago",
    "ctt": "Asia/Shanghai",
    "eat": "Africa/Nairobi",
    "ect": "Europe/Paris",
    "iet": "America/Indiana/Indianapolis",
    "ist": "Asia/Kolkata",
    "jst": "Asia/Tokyo",
    "mit": "Pacific/Apia",
    "net": "Asia/Yerevan",
    "nst": "Pacific/Auckland",
    "plt": "Asia/Karachi",
    "pnt": "America/Phoenix",
    "prt": "America/Puerto_Rico",
    "pst": "America/Los_Angeles",
    "sst": "Pacific/Guadalcanal",
    "vst": "Asia/Ho_Chi_Minh",
}
"""Node knows these besides the IANA names."""

# Places and abbreviations that people take for zones.
_OTHER_NAMES = {
    "Asia/Shanghai": "beijing peking china guangzhou shenzhen hangzhou chengdu nanjing wuhan 北京 北京时间 上海",
    "Asia/Kolkata": "india mumbai bombay delhi new_delhi bangalore bengaluru chennai",
    "Asia/Tokyo": "osaka kyoto",
    "Asia/Seoul": "korea kst",
    "Asia/Singapore": "sgt",
    "Asia/Hong_Kong": "hkt",
    "Asia/Ho_Chi_Minh": "hanoi vietnam ho_chi_minh_city",
    "Asia/Dubai": "abu_dhabi",
    "Asia/Karachi": "islamabad",
    "Europe/Berlin": "germany munich frankfurt hamburg cest",
    "Europe/Madrid": "barcelona",
    "Europe/Rome": "milan",
    "Europe/Zurich": "geneva",
    "America/New_York": "boston miami atlanta washington_dc eastern edt",
    "America/Chicago": "dallas houston austin",
    "America/Denver": "mountain mdt",
    "America/Los_Angeles": "san_francisco seattle california pacific pdt",
    "America/Sao_Paulo": "brasilia rio_de_janeiro",
}


def zone_of(name: object) -> tzinfo | None:
    if not isinstance(name, str):
        return None
    name = name.strip().lower()
    if offset := _OFFSET.fullmatch(name):
        return timezone(int(f"{offset[1]}1") * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))
    key = _zone_names().get(name) or ABBREVIATIONS.get(name)
    return zoneinfo.ZoneInfo(key) if key else None


def zone_meant_by(name: str) -> str | None:
    """The zone behind a slip, ``UTC+8``, a bare city or a city that has no zone of its own."""
    name = name.strip().lower().replace(" ", "_")[:64]
    if offset := re.fullmatch(r"(?:utc|gmt)([+-])(1[0-4]|0?\d)(?::?([0-5]\d))?", name, re.ASCII):
        return f"{offset[1]}{offset[2]:0>2}:{offset[3] or '00'}"
    region, _, city = name.rpartition("/")
    for zone, others in _OTHER_NAMES.items():
        if city in others.split() and zone.lower().startswith(region):
            return zone
    names = _zone_names()
    found = [key for key in names if key.endswith(f"/{name}")] or difflib.get_close_matches(name, names, 2, 0.92)
    return names[found[0]] if len(found) == 1 else None


def zone_like(name: str) -> str | None:
    """A guess by the city alone: good enough to suggest, not to write into a job."""
    cities = {key.rpartition("/")[2]: zone for key, zone in sorted(_zone_names().items()) if "/" in key}
    cities |= {other: zone for zone, others in _OTHER_NAMES.items() for other in others.split()}
    city = re.sub(r"[ _](?:standard[ _])?time$", "", name[:64].lower().rpartition("/")[2]).replace(" ", "_")
    return next((cities[each] for each in difflib.get_close_matches(city, cities, 1, 0.8)), None)


@cache
def _zone_names() -> dict[str, str]:
    # The two exceptions are files of the system's database that name no place.
    return {name.lower(): name for name in zoneinfo.available_timezones() - {"localtime", "Factory"}}


def from_ms(value: object) -> datetime | None:
    if isinstance(value, str) and re.fullmatch(r"\d{1,16}", value, re.ASCII):
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    try:
        return _EPOCH + timedelta(milliseconds=value)
    except (OverflowError, ValueError):
        return None


def instant_of(value: object, *, lenient: bool = False) -> datetime | None:
    """From ISO text or epoch milliseconds; naive when the text has no offset. ``lenient`` allows a space for the T."""
    if not isinstance(value, str):
        return from_ms(value)
    text = value.strip().upper()
    if text.isdigit():
        return from_ms(text)
    text = text.replace(" ", "T", 1) if lenient else text
    if not _ISO.fullmatch(text):
        return None
    text, days = re.subn(r"T24(?=:00(?::00(?:\.0+)?)?(?:[Z+-]|$))", "T00", text)
    try:
        instant = datetime.fromisoformat(text) + timedelta(days=days)
        in_utc(instant)
    except (ValueError, OverflowError):
        return None
    return instant


def in_utc(instant: datetime) -> datetime:
    """A time without an offset is UTC."""
    return instant.astimezone(UTC) if instant.tzinfo else instant.replace(tzinfo=UTC)


def spelled(instant: datetime) -> str:
    return instant.isoformat(timespec="seconds").replace("+00:00", "Z")
