"""Reduces a command's words to what they mean, so that `rm -fR x/` and `rm --recursive --force x` are equal.

Only a table can tell that two flags are one: `-f` forces a push, and names a file for `kubectl`.
"""

import posixpath
import re
from functools import lru_cache
from typing import NamedTuple

_NODE = "npm|pnpm|yarn|bun"
# Commas join the spellings of one flag. A final `=` says that it takes a value.
_FLAGS = {
    "rm|cp|chmod|chown|chgrp": "--recursive,-r,-R",
    "rm|cp|mv|ln|gzip": "--force,-f",
    "[ef]?grep|rg": "--regexp,-e= --file,-f= --ignore-case,-i",
    "[ef]?grep": "--recursive,-r,-R",
    "sed": "--in-place,-i --expression,-e=",
    "p?kill|killall": "-9,-KILL,-SIGKILL",
    "curl": "--request,-X= --insecure,-k --data,-d= --header,-H= --output,-o= --user,-u= --location,-L",
    "git": "-C= -c= --git-dir= --work-tree= --namespace= --config-env=",
    "git (?:push|clean|checkout|switch|branch|tag|add|rm|mv|fetch|pull|worktree)": "--force,-f",
    "git (?:push|branch|tag)": "--delete,-d",
    "git (?:push|clean|add|rm)": "--dry-run,-n",
    "git (?:commit|tag|merge|stash)": "--message,-m= --file,-F=",
    "git push": "--set-upstream,-u --push-option,-o= --mirror --no-verify --force-with-lease --force-if-includes",
    "git commit": "--no-verify,-n --all,-a --amend --signoff,-s",
    "git add": "--all,-A --update,-u --patch,-p",
    "git clean": "--exclude,-e=",
    "git rebase": "--interactive,-i",
    "git reset": "--hard",
    "gh": "--repo,-R= --title,-t= --body,-b=",
    "gh api": "--method,-X=",
    "gh pr": "--delete-branch,-d",
    _NODE: "--global,-g --save-dev,--dev,-D --force,-f",
    "pip": "--upgrade,-U --requirement,-r= --editable,-e= --index-url,-i=",
    "apt|dnf|yum": "--yes,--assume-yes,--assumeyes,-y",
    "(?:docker|podman) (?:rm|rmi|system|image|container|volume|network)": "--force,-f --all,-a",
    "(?:docker|podman) (?:rm|compose)": "--volumes,-v",
    "(?:docker|podman) run": "--volume,-v= --env,-e= --publish,-p= --detach,-d",
    "kubectl|helm": "--namespace,-n= --context= --all-namespaces,-A",
    "kubectl (?:apply|create|delete|replace)": "--filename,-f=",
}
# In these programs `-delete` is one flag, and not six.
_WHOLE_FLAGS = r"find|terraform|tofu|go|java|gcc|clang|openssl|ffmpeg|xcodebuild|p?kill|killall|(?:remove|set|stop)-\w+"
_ABBREVIATES = ("git", "rm", "cp", "mv", "ln", "chmod", "chown", "chgrp", "sed")
_PROGRAMS = {"apt-get": "apt", "py": "python", "nodejs": "node", "docker-compose": "docker compose"}
_SUBCOMMANDS = {
    "npm|pnpm|bun": {"i": "install"},
    "npm": {"add": "install", "in": "install", "run-script": "run", "t": "test"}
    | dict.fromkeys(("remove", "rm", "r", "un"), "uninstall"),
    "docker|podman": {"container rm": "rm", "image rm": "rmi", "image push": "push", "container run": "run"},
}


class Meaning(NamedTuple):
    program: str
    operands: list[str]
    """The words that are no flags, in order. The subcommand comes first."""
    parts: set[str]
    """Each flag in its first spelling, and each `flag=value`."""
    doubtful: set[int]
    """The places of the operands that may be the value of a flag before them."""


def program_name(word: str) -> str:
    name = re.split(r"[/\\]", word.lower())[-1].removesuffix(".exe")
    return found[1] if (found := re.fullmatch(r"(python|pip)[\d.]+", name)) else _PROGRAMS.get(name, name)


def meaning_of(words: list[str]) -> Meaning:
    program, *operands = program_name(words[0]).split() or [""]
    meaning, rest = Meaning(program, operands, set(), set()), words[:0:-1]
    follows_flag = False
    while rest:
        word = rest.pop()
        if word == "--":
            operands += reversed(rest)
            break
        if re.fullmatch(r"-[\w-]+(?: +-[\w-]+)+", word):
            rest += word.split()[::-1]  # A variable held several flags.
        elif word.startswith("-") and word != "-":
            follows_flag = not _read_flag(word, rest, meaning) and program != "git"
        elif not (program == "cargo" and word.startswith("+")):
            meaning.doubtful.update([len(operands)] if follows_flag and word not in ("run", "help") else [])
            operands.append(word)
            follows_flag = False
    for alias, name in subcommand_aliases(program).items():
        for at in {0, min(set(range(len(operands) + 1)) - meaning.doubtful)}:
            if operands[at : at + len(alias.split())] == alias.split():
                operands[at : at + len(alias.split())] = [name]
    if program == "git":
        _add_what_git_implies(meaning)
    return meaning


def subcommand_aliases(program: str) -> dict[str, str]:
    tables = (table for programs, table in _SUBCOMMANDS.items() if re.fullmatch(programs, program))
    return {alias: name for table in tables for alias, name in table.items()}


def operand_forms(word: str, meaning: Meaning) -> list[str]:
    """Return an operand in its plain form, and then the less exact names that a rule may use for it."""
    if meaning.program == "git" and meaning.operands[:1] == ["push"]:
        return [word.lstrip("+").rpartition(":")[2].removeprefix("refs/heads/")]
    plain = posixpath.normpath(re.sub(r"^\$HOME\b", "~", word)) if word else word
    forms = [plain, posixpath.dirname(plain) or "."] if posixpath.basename(plain) == "*" else [plain]
    if {"install", "add"}.intersection(meaning.operands[:2]):
        forms.append(re.split(r"(?<=.)[@=<>~\[]", word)[0])
    return forms


def _read_flag(word: str, rest: list[str], meaning: Meaning) -> bool:
    """Add the flags in one word, and return whether the next word is known not to be their value."""
    known = _flags_of(meaning.program, "".join(meaning.operands[:1]))
    name, equals, value = word.partition("=")
    if name not in known and re.fullmatch(_WHOLE_FLAGS, meaning.program):
        name = f"-{name.lstrip('-').lower()}"
    elif name.startswith("--") and name not in known and meaning.program in _ABBREVIATES:
        longer = [each for each in known if each.startswith(name)]
        name = longer[0] if len(longer) == 1 else name
    elif name not in known and not name.startswith("--"):
        for at, letter in enumerate(word[1:], 2):
            name, takes_value = known.get(f"-{letter}", (f"-{letter}", False))
            meaning.parts.add(name)
            if takes_value:
                meaning.parts.add(f"{name}={word[at:].removeprefix('=') or (rest.pop() if rest else '')}")
                return True
            if not word[at : at + 1].isalnum():
                return at < len(word)
    name, takes_value = known.get(name, (name, False))
    if takes_value:
        meaning.parts.update((name, f"{name}={value if equals or not rest else rest.pop()}"))
    elif value == "false":
        meaning.parts.add(f"{name}=false")
    else:
        meaning.parts.add(name)
        rest += [value] if value and not value.startswith("-") else []
    return takes_value


@lru_cache(maxsize=256)
def _flags_of(program: str, subcommand: str) -> dict[str, tuple[str, bool]]:
    """Return, for each spelling, the flag's name and whether it takes a value."""
    flags = {}
    for command, table in _FLAGS.items():
        # Git's own `-C` and `-c` mean something else after the subcommand.
        is_over = command == "git" and subcommand
        if re.fullmatch(command, f"{program} {subcommand}") or (re.fullmatch(command, program) and not is_over):
            for flag in table.split():
                spellings = flag.removesuffix("=").split(",")
                flags.update(dict.fromkeys(spellings, (spellings[0], flag.endswith("="))))
    return flags


def _add_what_git_implies(meaning: Meaning) -> None:
    subcommand, parts = meaning.operands[:1], meaning.parts
    if subcommand == ["push"]:
        if "--mirror" in parts or any(word.startswith("+") for word in meaning.operands):
            parts.add("--force")
        if any(re.match(r":.", word) for word in meaning.operands):
            parts.add("--delete")
    elif subcommand == ["branch"] and "-D" in parts:
        parts.remove("-D")
        parts.update(("--delete", "--force"))
