"""Finds the transcripts that Claude Code, Codex CLI and Gemini CLI have kept of one project on this machine."""

import hashlib
import json
import os
import re
from contextlib import suppress
from pathlib import Path

_LONGEST_NAME = 200
"""Claude Code cuts a longer name here, and adds a hash."""
_HEAD_BYTES = 1_000_000
_CWD = re.compile(rb'"cwd":\s*("(?:[^"\\]|\\.)*")')


def _home(variable: str, default: str) -> Path:
    return Path(os.path.expanduser(os.environ.get(variable, "").strip() or default))  # noqa: PTH111  # Path's raises.


def projects_folder() -> Path:
    return _home("CLAUDE_CONFIG_DIR", "~/.claude") / "projects"


def project_transcripts(workspace: Path) -> list[str]:
    """Return the sessions that began in the workspace or below it."""
    roots = {workspace, Path(os.path.realpath(workspace))}
    return [str(path) for find in (_of_claude_code, _of_codex, _of_gemini) for path in find(roots)]


def _of_codex(roots: set[Path]) -> list[Path]:
    rollouts = sorted(_home("CODEX_HOME", "~/.codex").glob("*sessions/**/rollout-*.jsonl"))
    return [each for each in rollouts if (began_in := _first_cwd(each)) and any(map(began_in.is_relative_to, roots))]


def _of_gemini(roots: set[Path]) -> list[Path]:
    """Older releases name a project's folder by a hash of its path, and newer ones put the path into a file there."""
    hashes, found = {hashlib.sha256(os.fsencode(root)).hexdigest() for root in roots}, []
    for chats in sorted(_home("GEMINI_CLI_HOME", "~").glob(".gemini/tmp/*/chats")):
        with suppress(OSError, ValueError):
            marker = chats.with_name(".project_root")
            began_in = Path(marker.read_text(encoding="utf-8").strip() if marker.is_file() else "")
            if chats.parent.name in hashes or any(map(began_in.is_relative_to, roots)):
                found.append(chats)
    return found


def _of_claude_code(roots: set[Path]) -> list[Path]:
    """Return the sessions with the folders of their sub-agents.

    Several paths share one folder's name, as ``my-app`` and ``my/app`` do, so a session's own record decides.
    """
    names, found = {_folder_name(root) for root in roots}, list[Path]()
    for session in sorted({each for name in names for each in projects_folder().glob(f"{name}*/*.jsonl")}):
        began_in = _first_cwd(session)
        if any(map(began_in.is_relative_to, roots)) if began_in else session.parent.name in names:
            found += [session, *session.with_suffix("").glob("subagents")]
    return found


def _folder_name(path: Path) -> str:
    # Claude Code replaces UTF-16 units, of which an emoji has two.
    return re.sub("[^A-Za-z0-9]", lambda match: "--" if match[0] > "\uffff" else "-", str(path))[:_LONGEST_NAME]


def _first_cwd(session: Path) -> Path | None:
    with suppress(OSError, ValueError):
        if session.is_file():  # To open a pipe would wait for ever.
            with session.open("rb") as file:
                match = _CWD.search(head := file.read(4096)) or _CWD.search(head + file.read(_HEAD_BYTES))
                return Path(json.loads(match[1])) if match else None
    return None
