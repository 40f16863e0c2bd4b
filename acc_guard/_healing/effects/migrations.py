"""Recognises the commands that migrate a database, and those that show how far a migration has come."""

import re
from pathlib import PurePath
from typing import NamedTuple

from acc_guard._healing.effects.options import Options, split_options
from acc_guard._healing.effects.programs import TASK_RUNNERS
from acc_guard._shell.invocations import Invocation

# Each row has patterns for the name of a program or a script, for its words that migrate, and for those that show.
_TOOLS = (
    ("alembic", "(?:down|up)grade|stamp", "current"),
    ("flask", "db (?:(?:down|up)grade|stamp)", "db current"),
    ("django|django-admin|manage", "migrate", "showmigrations"),
    ("flyway|liquibase", "clean|migrate|rollback|undo|update", "history|info|status"),
    ("dbmate|goose|migrate", "down|redo|rollback|up", "status|version"),
    (
        "atlas|prisma|supabase",
        "db push|migrat(?:e|ion) (?:apply|deploy|dev|reset|up)",
        "migrat(?:e|ion) (?:list|status)",
    ),
    ("diesel|sqlx", "migrat(?:e|ion) (?:redo|revert|run)", "migrat(?:e|ion) (?:info|list)"),
    ("dotnet", "ef database update", "ef migrations list"),
    ("drizzle-kit", "migrate|push", "check"),
    (
        "|".join([*sorted(TASK_RUNNERS - {"nx"}), "artisan|console|knex|mix|rails|sequelize(?:-cli)?|typeorm"]),
        r"(?:db|doctrine|ecto|flyway|liquibase|prisma)[:._-]?(?:(?:migrations:)?[mM]igrate|push|rollback|seed|update)"
        r"|(?:db:)?migrat(?:e|(?:e|ions?)[:_-](?:deploy|down|fresh|latest|prod|redo|revert|rollback|run|undo|up))",
        r"(?:db:)?migrat(?:e|ions?)[:_-](?:list|show|status)|ecto\.migrations",
    ),
)
SCRIPTS = r"(?:db|run)[_-]migrat(?:e|ions?)|migrate(?:[_-](?:database|db))?"
_TRIAL = r"ENV=test\b|--(?:check|env[ =]test|plan|pretend|sql)\b"
_MAX_LINE = 2000


class Migration(NamedTuple):
    tool: str
    verb: str
    """It is empty if the command only shows the state."""
    operands: list[str]
    options: Options


def migration_in(run: Invocation) -> Migration | None:
    tool, words = PurePath(run.program).stem, run.arguments
    if tool in ("bun", "pnpm", "yarn") and words and words[0] != "migrate" and _patterns_of(words[0]):
        tool, words = words[0], words[1:]  # They also start the programs that a project has installed.
    if not (patterns := _patterns_of(tool)):
        return None
    line = " ".join(re.sub(r"\s", "_", word) for word in words)[:_MAX_LINE]
    changes, shows = patterns
    if re.search(rf"(?<!\S)(?:{shows})(?!\S)", line):
        return Migration(tool, "", [], [])
    verb = re.search(rf"(?<!\S)(?:{changes})(?!\S)", line)
    if not verb or re.search(_TRIAL, " ".join([*run.prefix, line])):
        return None
    before, after = split_options(line[: verb.start()].split()), split_options(line[verb.end() :].split())
    if tool != "make" and {"add", "help", "i", "install", "remove", "test"}.intersection(before[0]):
        return None
    options = [each for each in (*before[1], *after[1]) if each[0] not in ("force", "no-input", "noinput")]
    return Migration(tool, verb[0], after[0], options)


def _patterns_of(tool: str) -> tuple[str, str] | None:
    return next(((changes, shows) for name, changes, shows in _TOOLS if re.fullmatch(name, tool)), None)
