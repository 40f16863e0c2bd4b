"""Calls that test or build code, or install its dependencies. A timeout leaves nothing that a rerun would double."""

import re
from collections.abc import Mapping

from acc_guard._healing.effects.names import is_runner, words_of

_NAMES = frozenset({"pytest", "unittest", "lint", "typecheck"})
_COMMAND = (
    r"(?:\w+=\S* )*(?:(?:uv|poetry|pdm|pipenv|hatch) run |npx |bunx |bundle exec |timeout \d+s? )?(?:\S*/)?"
    r"(?:(?:python[\d.]* -m )?(?:pytest|unittest|tox|nox|mypy|ruff)|jest|vitest|mocha|rspec|phpunit|ctest|tsc|eslint"
    r"|(?:python[\d.]*|node|bash) (?:\S*/)?(?:test[\w-]*|[\w-]+[._]test)\.\w+"
    r"|playwright test|(?:npm|pnpm|yarn|bun)(?: run)? (?:test|build|lint)\S*|make (?:test|check|build|lint)"
    r"|(?:go|cargo|dotnet|swift|mix|mvnw?|gradlew?) (?:test|build|check|vet|verify))(?: [^;&|\n]*)?"
)
_HARMLESS = r"(?:cd|source|\.|export|tail|head|grep|cat|echo|tee) [^;&|\n]*|tail|head|true|"
_SETUP = (
    r"(?:sudo |\w+=\S* |timeout \d+s? )*(?:\S*/bin/)?"
    r"(?:(?:npm|pnpm|yarn|bun) (?:install|i|ci|add)|yarn(?=$| --frozen-lockfile$| --immutable$)"
    r"|(?:python[\d.]* -m |uv )?pip[\d.]* install|(?:uv|poetry|pdm|pipenv) (?:add|install|lock|sync)"
    r"|(?:apt|apt-get|dnf|yum|brew|conda|mamba|gem|bundle|composer)(?: -y)? (?:install|update)|apk add"
    r"|cargo (?:fetch|install)|go (?:get|install|mod (?:download|tidy))|dotnet restore"
    # A build can send its image or its cache to a registry.
    r"|(?:docker|podman)(?:[ -]compose| buildx| image)? (?:build|pull)"
    r"(?!.*(?:push|--output|--cache-to|[ \"']-[a-z]*o)))"
    r"(?: [^$()]*)?"
)
# Stricter than _HARMLESS: a sourced script may do anything, and an appended line would be there twice.
_AROUND_SETUP = r"(?:cd|export|tail|head|grep|cat|echo|tee|ls)(?: [^>()]*)?|(?:source|\.) \S*/activate|true|"
_OUTWARD = r"(?i:deploy|publish|push|release|upload|ship)"
_PLACES = r" (?:\d?>>?|-[Cf]) ?\S+"
_GOES_FURTHER = (
    rf"(?:\S+ )*?(?:\S*/)?(?:(?:npm|pnpm|yarn|bun)(?: run)? \S*{_OUTWARD}"
    rf"|(?:mvnw?|gradlew?)(?: \S+)*? (?!-)\S*{_OUTWARD}"
    r"|--(?:deploy|publish|push|upload)"
    r"|make(?: \S+)*? (?!(?:test|check|build|lint|clean|\d+)(?: |$))[\w./][\w./-]*(?: |$))"
)


def is_check(name: str, arguments: Mapping[str, object]) -> bool:
    words = set(words_of(name))
    if words & _NAMES or ({"run"} <= words and words & {"test", "tests", "specs"} and len(words) <= 3):
        return True
    parts = _parts(arguments)
    others = [part for part in parts if not re.fullmatch(_COMMAND, part)]
    return len(others) < len(parts) and all(re.fullmatch(_HARMLESS, part) for part in others)


def stays_local(name: str, arguments: Mapping[str, object]) -> bool:
    """Whether it only checks, builds or installs dependencies. `make build deploy` does more."""
    parts = _parts(arguments)
    if any(re.fullmatch(_COMMAND, part) and re.match(_GOES_FURTHER, re.sub(_PLACES, "", part)) for part in parts):
        return False
    if is_check(name, arguments):
        return True
    others = [part for part in parts if "&" in part or not re.fullmatch(_SETUP, part)]
    # `add_job(command="npm ci")` does something else with its command.
    return (
        is_runner(name)
        and len(others) < len(parts)
        and all("&" not in part and re.fullmatch(f"{_COMMAND}|{_AROUND_SETUP}", part) for part in others)
    )


def _parts(arguments: Mapping[str, object]) -> list[str]:
    command = next((arguments[key] for key in ("command", "cmd") if key in arguments), None)
    if isinstance(command, list) and all(isinstance(word, str) for word in command[:100]):
        command = " ".join(command[:100])
    if not isinstance(command, str) or len(command) > 2000 or "$(" in command or "`" in command:
        return []
    return [part.strip() for part in re.split(r"&&|\|\||[;|\n]", command.replace("2>&1", ""))]
