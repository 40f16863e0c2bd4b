"""The command that a scheduler runs."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from acc_guard._config.places import Places
from acc_guard._errors import InputError
from acc_guard._failures.redact import redact
from acc_guard._installing.command import printable_words, program
from acc_guard._llm.jobs import JOBS, variable_of
from acc_guard._records.codec import digest

TIMES = "0 4,12,20 * * *"
# To redaction `--key` may be a sort key; to a model's command it is not.
_KEY_OPTION = re.compile(r"(?i)(?:\s-k|\s--[\w-]*key|KEY)[= ]+\S{16,}")
_MODELS = ("ACC_MODELS", *map(variable_of, JOBS))
_OPENCLAW = ("OPENCLAW_STATE_DIR", "OPENCLAW_CONFIG_PATH")
_KEPT = (*_MODELS, "AGENT_ID", *_OPENCLAW, "ACC_GUARD_TEAM_MODE", "ANIMA_AGENT_NAME", "ANIMA_TEAM_MODE")


@dataclass(frozen=True)
class Invocation:
    name: str
    """The same for one workspace and agent, so that their job is found again."""
    argv: list[str]


def invocation(places: Places) -> Invocation:
    """Everything is named in full, since a scheduler has its own working directory, PATH and variables."""
    argv = program(places, "upkeep", "--quiet")
    if variables := _variables():
        argv = printable_words(["env", *variables, *argv])
    return Invocation(f"acc-guard upkeep {digest(str(places.workspace.resolve()), places.named, length=8)}", argv)


def _variables() -> list[str]:
    kept = {name: value for name in _KEPT if (value := os.environ.get(name, "").strip())}
    models = {name: kept[name] for name in _MODELS if name in kept}
    for name, commands in models.items():
        if redact(commands) != commands or _KEY_OPTION.search(commands):
            raise InputError(f"{name} holds a secret, which a schedule would store; move it into a script")
    if models:
        folders = (folder for folder in map(Path, os.get_exec_path()) if folder.is_absolute() and os.path.isdir(folder))  # noqa: PTH112
        kept["PATH"] = os.pathsep.join(map(str, dict.fromkeys(folders)))
    return [f"{name}={value}" for name, value in kept.items()]
