"""The comment that ends each of our entries in the self-heal log, and names its episode."""

import re

from acc_guard._records.codec import digest
from acc_guard._records.episode import Episode

_ID = r"[0-9A-Za-z-]{1,64}"
_COMMENT = "<!-- acc-guard:episode {} -->"
MARK = re.compile(_COMMENT.format(f"({_ID})"))
MARK_LINE = re.compile(rf"^{MARK.pattern}\s*$", re.MULTILINE)


def mark_of(episode: Episode) -> str:
    return _COMMENT.format(id_of(episode))


def id_of(episode: Episode) -> str:
    """An export that was edited by hand can bring any text as an id."""
    return episode.id if re.fullmatch(_ID, episode.id) else f"{episode.at:%Y%m%dT%H%M%S%f}-{digest(episode.id)}"
