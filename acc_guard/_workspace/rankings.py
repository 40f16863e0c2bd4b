"""``TEAM_RANKING.md`` and ``TEAM_RANKING.json``."""

import json
from pathlib import Path

from acc_guard._config.places import Places
from acc_guard._growth import rankings
from acc_guard._patterns.repository import Repository
from acc_guard._workspace.backups import Backups
from acc_guard._workspace.editing import content
from acc_guard._workspace.writing import replace_file

NAME = "TEAM_RANKING"
_MARK = "Written by acc-guard upkeep, which replaces any change."


def write(places: Places, repository: Repository) -> list[Path]:
    """The files that changed. Without ``team_mode`` nothing is read or written."""
    if not repository.settings.team_mode:
        return []
    result = rankings.rankings(repository)
    texts = {
        places.workspace / f"{NAME}.md": f"<!-- {_MARK} -->\n{rankings.markdown(result)}",
        places.workspace / f"{NAME}.json": json.dumps({"$comment": _MARK, **result}, indent=2) + "\n",
    }
    for path in texts:
        if (before := content(path)) and _MARK.encode() not in before:
            Backups(places.store).keep(path, before, beside=True)
    return [path for path, text in texts.items() if replace_file(path, text.encode(errors="replace"))]
