"""Finds the transcripts that Claude Code has kept of one project on this machine."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

_LONGEST_NAME = 200
"""Claude Code cuts a longer name here, and adds a hash."""
_HEAD_BYTES = 1_000_000
_CWD = re.compile(rb'"cwd":\s*("(?:[^"\\]|\\.)*")')


def projects_folder() -> Path:
    home = os.environ.get("CLAUDE_CONFIG_DIR", "").strip() or "~/.claude"
    return Path(os.path.expanduser(home), "projects")  # noqa: PTH111  # Path's method raises.


def project_transcripts(workspace: Path) -> list[str]:
    """Return the sessions that began in the workspace or below it, with the folders of their sub-agents.

    Several paths share one folder's name, as ``my-app`` and ``my/app`` do, so a session's own record decides.
    """
    roots = {workspace, Path(os.path.realpath(workspace))}
    names, found = {_folder_name(root) for root in roots}, list[Path]()
    for session in sorted({each for name in names for each in projects_folder().glob(f"{name}*/*.jsonl")}):
        began_in = _first_cwd(session)
        if any(map(began_in.is_relative_to, roots)) if began_in else session.parent.name in names:
            found += [session, *session.with_suffix("").glob("subagents")]
    return list(map(str, found))


def _folder_name(path: Path) -> str:
    # Claude Code replaces UTF-16 units, of which an emoji has two.
    return re.sub("[^A-Za-z0-9]", lambda match: "--" if match[0] > "\uffff" else "-", str(path))[:_LONGEST_NAME]


def _first_cwd(session: Path) -> Path | None:
    with suppress(OSError, ValueError):
        if session.is_file():  # To open a pipe would wait for ever.
            with session.open("rb") as file:
                return Path(json.loads(match[1])) if (match := _CWD.search(file.read(_HEAD_BYTES))) else None
    return None
