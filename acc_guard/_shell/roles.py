"""Says what an invocation is: which program and subcommand, and whether it tests, checks or runs a script."""

import re
from enum import Enum
from typing import NamedTuple

from acc_guard._shell.invocations import Invocation, after_options


class Role(Enum):
    TEST = "test"
    CHECK = "check"
    """It lints, formats, type-checks or builds."""
    SCRIPT = "script"
    """It runs the user's own code."""
    UTILITY = "utility"
    """It is one of the system's small programs, whose first operand is no subcommand."""
    OTHER = "other"


class Named(NamedTuple):
    program: str
    """This is the module or the script, if an interpreter runs one."""
    subcommand: tuple[str, ...]
    arguments: list[str]
    """All other words, including the options that stand before the subcommand."""
    role: Role

    def __str__(self) -> str:
        return " ".join((self.program, *self.subcommand))


_INTERPRETER = r"python[\d.]*|py|node|nodejs|tsx|ts-node|ruby|perl|php|rscript|(?:ba|da|k|z)?sh"
_UTILITY = (
    r"[efz]?grep|rg|ag|ack|fd|find|ls|tree|cat|bat|nl|head|tail|less|more|wc|sort|uniq|cut|tr|awk|sed|jq|yq|tee|diff"
    r"|cmp|echo|printf|test|\[\[?|true|false|which|type|pwd|stat|file|du|df|ps|pgrep|p?kill|sleep|date|touch|mkdir"
    r"|rm|rmdir|mv|cp|ln|chmod|chown|tar|zip|unzip|patch|curl|wget|ping|dig|scp|rsync|source|\.|set|done|fi|exit"
)
_RUNS_TASKS = r"npm|pnpm|yarn|bun|make|mise|just|task|rake|hatch|composer|turbo|nx|poe|mvnw?|gradlew?"
# How many words name a subcommand, where that is not one.
_DEPTHS = (
    (3, r"(?:az|gcloud) "),
    (2, r"(?:gh|glab|aws) (?!api )|git (?:stash|remote|worktree|submodule) |go (?:mod|tool) |uv (?:pip|tool) "),
    (2, rf"(?:docker|podman) (?:compose|container|image|network|volume) |(?:{_RUNS_TASKS}) run "),
    (2, rf"(?:(?:{_RUNS_TASKS}) clean|zig build) test |(?:mvn|gradle)w? clean "),
)
_VALUED = "-C -c -f -F -H -n -p -R -w --context --filter --git-dir --namespace --prefix --profile --region --repo"
_SUBCOMMAND = r"[a-z][a-z_:-]{0,40}|test[:_-][\w:-]{1,40}|(?::[\w-]{1,40}){1,5}|s3(?:api)?|ec2|route53"

_TEST = (
    r"py\.?test|unittest|tox|nox|jest|vitest|mocha|rspec|phpunit|pest|ctest|bats|gotestsum|cargo nextest"
    r"|(?:run_?-?)?tests?(?:\.\w+)?|test[_-]\S+|\S+[._](?:test|spec)\.\w+"
    r"|(?:manage\.py|django(?:-admin)?|playwright|artisan|go|cargo|dotnet|swift|mix|deno|dart|flutter|rails|bazel|sbt)"
    rf" test|zig build test|(?:{_RUNS_TASKS})(?: run| clean)? (?:tests?|spec)(?:[:_-]\S+)?|gradlew? \S*:test"
)
_CHECKS = r"lint|fmt|format|check|typecheck|type-check|build|compile|vet|clippy|verify|analyze|ci"
_CHECK = (
    r"ruff|black|isort|flake8|pylint|mypy|pyright|py_compile|compileall|eslint|biome|prettier|stylelint|tsc|gofmt"
    r"|golangci-lint|staticcheck|rubocop|phpstan|shellcheck|yamllint|pre-commit|sphinx-build|gcc|g\+\+|cc|clang\S*"
    r"|javac|rustc|ninja|cmake|make$|(?:terraform|tofu) (?:validate|fmt)|helm lint"
    r"|(?:mvn|gradle)w?(?: clean)? (?:\S*:)?(?:compile\w*|package|install|verify|assemble|build|check)"
    rf"|(?!npm ci)(?:{_RUNS_TASKS}|go|cargo|dotnet|swift|mix|deno|dart|flutter|bazel|sbt)(?: run)? (?:{_CHECKS})"
    r"(?:[:_-]\S+)?"
)


def named(run: Invocation) -> Named:
    program, arguments, is_own = _behind_interpreter(run.program, run.arguments)
    if re.fullmatch(_UTILITY, program) and not is_own:
        return Named(program, (), arguments, Role.UTILITY)
    name = program.rpartition("/")[2]
    subcommand, others = _subcommand(name, arguments)
    if re.fullmatch(_TEST, name) or (name == "node" and "--test" in arguments):
        return Named(program, (), arguments, Role.TEST)
    said = " ".join((name, *subcommand))
    if re.fullmatch(_TEST, said):
        return Named(program, subcommand, others, Role.TEST)
    if re.match(rf"(?:{_CHECK})(?: |$)", said):
        return Named(program, subcommand, others, Role.CHECK)
    if is_own or re.fullmatch(r"(?:go|cargo|dotnet|deno) run", said):
        return Named(program, subcommand, others, Role.SCRIPT)
    return Named(program, subcommand, others, Role.OTHER)


def _behind_interpreter(program: str, arguments: list[str]) -> tuple[str, list[str], bool]:
    """Return the program with its arguments, and whether that is the user's own code."""
    if program == "coverage" and arguments[:1] == ["run"]:
        program, arguments = "python", arguments[1:]
    if not re.fullmatch(_INTERPRETER, program):
        return program.removeprefix("./"), arguments, "/" in program
    rest = after_options(arguments, "-W -X -o -r --require")
    options = arguments[: len(arguments) - len(rest)]
    if not rest or any(re.fullmatch(r"-(?![WX])[A-Za-z]*[cep]|-|--eval|--test", option) for option in options):
        return program, arguments, True
    return rest[0].removeprefix("./"), rest[1:], "-m" not in options


def _subcommand(name: str, arguments: list[str]) -> tuple[tuple[str, ...], list[str]]:
    """Return the subcommand and the other arguments. Only a well-known program may have options before it."""
    knows_options = re.fullmatch(rf"git|gh|docker|podman|kubectl|helm|aws|{_RUNS_TASKS}", name)
    rest = after_options(arguments, _VALUED) if knows_options else arguments
    depth = next((count for count, start in _DEPTHS if re.match(start, " ".join((name, *rest[:2], "")))), 1)
    length = 0
    while length < min(depth, len(rest)) and re.fullmatch(_SUBCOMMAND, rest[length]):
        length += 1
    return tuple(rest[:length]), [*arguments[: len(arguments) - len(rest)], *rest[length:]]
