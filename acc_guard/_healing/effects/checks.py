"""Calls that test or build code. What their output says about timeouts is about the code, not about the call."""

import re
from collections.abc import Mapping

from acc_guard._healing.effects.names import words_of

_NAMES = frozenset({"pytest", "unittest", "lint", "typecheck"})
_COMMAND = (
    r"(?:\w+=\S* )*(?:(?:uv|poetry|pdm|pipenv|hatch) run |npx |bunx |bundle exec |timeout \d+s? )?(?:\S*/)?"
    r"(?:(?:python[\d.]* -m )?(?:pytest|unittest|tox|nox|mypy|ruff)|jest|vitest|mocha|rspec|phpunit|ctest|tsc|eslint"
    r"|(?:python[\d.]*|node|bash) (?:\S*/)?(?:test[\w-]*|[\w-]+[._]test)\.\w+"
    r"|playwright test|(?:npm|pnpm|yarn|bun)(?: run)? (?:test|build|lint)\S*|make (?:test|check|build|lint)"
    r"|(?:go|cargo|dotnet|swift|mix|mvnw?|gradlew?) (?:test|build|check|vet|verify))(?: [^;&|\n]*)?"
)
_HARMLESS = r"(?:cd|source|\.|export|tail|head|grep|cat|echo|tee) [^;&|\n]*|tail|head|true|"


def is_check(name: str, arguments: Mapping[str, object]) -> bool:
    words = set(words_of(name))
    if words & _NAMES or ({"run"} <= words and words & {"test", "tests", "specs"} and len(words) <= 3):
        return True
    command = next((arguments[key] for key in ("command", "cmd") if key in arguments), None)
    if isinstance(command, list) and all(isinstance(word, str) for word in command[:100]):
        command = " ".join(command[:100])
    if not isinstance(command, str) or len(command) > 2000 or "$(" in command or "`" in command:
        return False
    parts = [part.strip() for part in re.split(r"&&|\|\||[;|\n]", command.replace("2>&1", ""))]
    others = [part for part in parts if not re.fullmatch(_COMMAND, part)]
    return len(others) < len(parts) and all(re.fullmatch(_HARMLESS, part) for part in others)
