"""From EXP to a level."""

from bisect import bisect_right

from acc_guard._records.codec import Json

TOP = 100
_POWER = 0.28
_TITLES = ("Apprentice", "Journeyman", "Adept", "Master", "Grandmaster")
_TITLES_CHANGE_AT = (40, 60, 80, 90)


def level_of(exp: float) -> int:
    return max(1, min(TOP, int(exp**_POWER)))


def title_of(level: int) -> str:
    return _TITLES[bisect_right(_TITLES_CHANGE_AT, level)]


def standing(exp: float) -> Json:
    level = level_of(exp)
    start, end = 0.0 if level == 1 else level ** (1 / _POWER), (level + 1) ** (1 / _POWER)
    return {
        "exp": round(exp, 2),
        "level": level,
        "title": title_of(level),
        "next_level_at": None if level == TOP else round(end, 2),
        "progress": 1.0 if level == TOP else round((exp - start) / (end - start), 4),
    }
