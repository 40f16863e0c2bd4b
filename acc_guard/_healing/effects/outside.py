"""Says which steps of a command change something outside this machine's files, and what a command looks up."""

import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from itertools import dropwhile
from pathlib import Path, PurePath
from typing import NamedTuple
from urllib.parse import parse_qsl

from acc_guard._healing.effects import code, migrations, programs, shell
from acc_guard._healing.effects.command_lines import command_under
from acc_guard._healing.effects.names import CODE_KEYS, SHELL_KEYS, words_of
from acc_guard._healing.effects.options import Options, json_fields, request_of, split_options, statements_of
from acc_guard._records.effect import Effect
from acc_guard._shell.invocations import MAX_TEXT, Invocation, Shell
from acc_guard._shell.matching import commands_run_by

_CHANGES = (Effect.WRITE, Effect.DESTRUCTIVE)
_MAX_LINE = 2000
_SCHEME = r"^(?:https?://)?(?:[^/@]*@)?"
_GITHUB = "api.github.com"
_TEST_FILE = r"(?i)(?:^|/)(?:tests?/[^/]*|(?:conf|run_?)?tests?(?:[_.-][^/]*)?|[^/]*[._-](?:tests?|spec)\.\w+)$"
_KNOWN = {*programs.READS, *programs.WRITES, *programs.DESTROYS, *programs.READS_UNLESS, *programs.LOCAL_TOOLS, "find"}
_MAY_SEND = {*programs.HTTP_CLIENTS, *programs.SQL_CLIENTS, *programs.SERVICES, *programs.TASK_RUNNERS}


class OutsideStep(NamedTuple):
    form: str
    """A text that is equal for respellings of one write, and differs with target or amount. It is not redacted."""
    words: tuple[str, ...]
    """The verbs and nouns that say what it does, in lower case."""
    values: dict[str, str]
    """Its targets, amounts and free text by name. Operands are named "1", "2" and so on."""
    script: str | None = None
    is_inside_script: bool = False
    """Only the text of the script shows the effect, and not the command that starts it."""
    program: str = ""
    """The program of the command line that runs it."""
    service: str = ""
    """The host, database or service's program that it speaks to. This is empty if the command does not show it."""

    @property
    def is_migration(self) -> bool:
        return self.words[:2] == ("update", "migrations")


class _Reading(NamedTuple):
    """Holds what one program writes or looks up."""

    writes: bool
    what: str
    """The part of the form that is no value."""
    about: str
    """The text from which the words are taken."""
    operands: list[str]
    fields: Options
    script: str | None = None
    is_inside_script: bool = False
    program: str = ""
    service: str = ""


def outside_steps(arguments: Mapping[str, object], folder: Path | None) -> list[OutsideStep]:
    """Return the steps that show an outside effect, in order. Scripts are read from disk only if `folder` is given."""
    return [_step(reading) for reading in _readings(arguments, folder) if reading.writes]


def subject_of_read(arguments: Mapping[str, object]) -> tuple[tuple[str, ...], dict[str, str], set[str]] | None:
    """Return the words, values and services of all that the command may look up, or None if it looks nothing up.

    Reading a file looks nothing up: a request whose answer was lost is missing from a local log too.
    """
    found = [reading for reading in _readings(arguments, None) if not reading.writes]
    if not any(reading.about for reading in found):
        return None
    operands, fields = [x for each in found for x in each.operands], [x for each in found for x in each.fields]
    scripts = [each.script for each in found if each.script]
    step = _step(_Reading(False, "", " ".join(each.about for each in found), [*operands, *scripts], fields))
    return step.words, step.values, {each.service for each in found if each.service}


def service_of(url: str) -> str:
    """Return the host and port that a URL asks."""
    return re.split(r"[/?#]", re.sub(_SCHEME, "", url))[0].lower().replace("localhost", "127.0.0.1")


def _step(reading: _Reading) -> OutsideStep:
    # A message's body may be JSON, whose targets and amounts are no free text.
    fields = [
        field
        for key, value in reading.fields
        for field in (value[:1] in "{[" and _is_free_text(key) and json_fields(value, key)) or [(key, value)]
    ]
    named = [(re.sub(r"(?<=[a-z])(?=[A-Z])|_", "-", key).lower(), key, value) for key, value in fields]
    kept = [row for row in named if not re.fullmatch(programs.INCIDENTAL, row[0].rpartition(".")[2][:64])]
    fixed = {(name, _number(value)) for name, _, value in kept if not _is_free_text(name)}
    values = {str(at): operand for at, operand in enumerate(reading.operands, 1)}
    for _, key, value in kept:
        if value and values.setdefault(key, value) != value:
            values[f"{key}.{len(values)}"] = value
    words = dict.fromkeys(word for word in words_of(reading.about[:_MAX_LINE]) if word.isalpha() and len(word) > 1)
    form = json.dumps([reading.what, [_number(each) for each in reading.operands], sorted(fixed)], ensure_ascii=False)
    return OutsideStep(
        form, tuple(words), values, reading.script, reading.is_inside_script, reading.program, reading.service
    )


def _is_free_text(name: str) -> bool:
    return re.split(r"[._-]|(?<=[a-z])(?=[A-Z])", name)[-1].lower() in programs.FREE_TEXT


def _number(value: str) -> str:
    return re.sub(r"^(\d+)\.0{1,2}$", r"\1", value)


def _readings(arguments: Mapping[str, object], folder: Path | None) -> Iterator[_Reading]:
    session = Shell(str(folder or ""), reads_disk=folder is not None)
    if isinstance(start := arguments.get("workdir") or arguments.get("cwd"), str):
        session.folder = session.path(start)
    language = str(arguments.get("language", "")).lower()
    for key in (*SHELL_KEYS, *CODE_KEYS):
        if not (value := command_under(key, arguments)):
            continue
        is_code = key in (*CODE_KEYS, "script") and language not in ("bash", "sh", "shell", "zsh")
        found = list(_of_code(value[:MAX_TEXT], [])) if is_code else []
        # Code that shows nothing may be shell text after all, unless it has calls.
        yield from found if found or (is_code and re.search(r"\w\(", value)) else _of_shell(value, session)


def _of_shell(text: str, session: Shell, *, nested: bool = False) -> Iterator[_Reading]:
    for run in session.invocations(text):
        if {"--help", "--version"}.intersection(run.arguments) or any(map(_is_dry_run, run.arguments)):
            continue
        found = list(_of_invocation(run, session, nested))
        if not (nested or any(each.writes for each in found)):
            found = _writes_run_by(run) or found
        if run.host and not found and _effect(run) in _CHANGES:
            found = [_Reading(True, run.program, run.program, *split_options(run.arguments))]
        for reading in found:
            fields = [*reading.fields, ("host", run.host)] if run.host else reading.fields
            yield reading._replace(fields=fields, program=run.program)


def _writes_run_by(run: Invocation) -> list[_Reading]:
    """Return the writes of the command behind `kubectl exec` and its like. An image's name is no program."""
    for words in commands_run_by([run.program, *run.arguments]):
        first = "".join(words[:1])
        if first in _MAY_SEND or re.fullmatch(rf"{programs.INTERPRETERS}|\./[^:]+", first):
            inside = _of_shell(shlex.join(words), Shell(run.folder), nested=True)
            if writes := [each for each in inside if each.writes]:
                return writes
    return []


def _is_dry_run(word: str) -> bool:
    return re.fullmatch(r"--dry[-_]?run(?:=(?!none|false).*)?", word) is not None


def _effect(run: Invocation) -> Effect | None:
    return next(iter(shell.argv_steps([run.program, *run.arguments])), None)


def _of_invocation(run: Invocation, session: Shell, nested: bool) -> Iterator[_Reading]:
    program = run.program
    if migration := _of_migration(run):
        yield from _of_task(run) if program in programs.TASK_RUNNERS else ()  # `make migrate deploy` does both.
        yield migration
    elif program == "gh" and run.arguments[:1] == ["api"]:
        yield from _of_request(run._replace(program="gh api", arguments=run.arguments[1:]), session)
    elif program in programs.HTTP_CLIENTS:
        yield from _of_request(run, session)
    elif program in programs.SQL_CLIENTS:
        yield from _of_database(run, session)
    elif program in programs.SERVICES:
        service = _GITHUB if program == "gh" else program
        yield from (each._replace(service=service) for each in _of_service(run, session))
    elif program in ("bun", "go") and re.match(r"(?:run )?\S*(?:\.(?:[jt]s|go))(?: |$)", " ".join(run.arguments[:2])):
        yield from _of_interpreter(run, session, nested)
    elif program in programs.TASK_RUNNERS:
        yield from _of_task(run)
    elif program in ("egrep", "fgrep", "grep", "rg"):
        if len(operands := [word for word in run.arguments if not word.startswith("-")]) == 1:
            yield _Reading(False, "", "", operands, [])  # It narrows what another step looks up.
    elif re.fullmatch(programs.INTERPRETERS, program) or program in ("mongo", "mongosh"):
        yield from _of_interpreter(run, session, nested)
    elif program not in _KNOWN:
        yield from _of_script(run, session, nested)


def _of_migration(run: Invocation) -> _Reading | None:
    if not (found := migrations.migration_in(run)):
        return None
    # A status also lists older migrations, so the words name no verb by which a look-up could find this one.
    about = f"{'update' if found.verb else 'status'} migrations {found.tool}"
    return _Reading(bool(found.verb), f"{run.folder} {found.tool} {found.verb}", about, found.operands, found.options)


def _of_request(run: Invocation, session: Shell) -> Iterator[_Reading]:
    method, urls, bodies, options = request_of(run.program, run.arguments)
    if not urls:
        return
    fields = [field for body in bodies for field in _of_body(body, run, session)]
    headers = (value.partition(":") for name, value in options if name == "header")
    fields += [(name.strip().lower(), value.strip()) for name, _, value in headers]
    fields += [each for each in options if each[0].startswith("mail-")]
    places, about = [], method if method == "delete" else ""
    for url in urls:
        place, _, query = re.sub(_SCHEME, "", url).partition("?")
        host, _, path = (f"github/{place.strip('/')}" if run.program == "gh api" else place.rstrip("/")).partition("/")
        places.append(f"{host.lower().replace('localhost', '127.0.0.1')}/{path}")
        parts = path.split("/")
        about += " " + " ".join([part for part in parts if re.fullmatch(r"[A-Za-z._-]+", part) and part != "api"][-2:])
        fields += [
            *parse_qsl(query),
            *(("id", part) for part in parts if re.search(r"\d", part) and not re.fullmatch(r"v\d", part)),
        ]
    query = dict(fields).get("query", "")
    asks = re.match(r"\s*(?:query\b|\{)", query) or re.search(r"/_?search$", places[0])
    writes = programs.METHODS.get(method) in _CHANGES and not asks
    service = _GITHUB if run.program == "gh api" else service_of(urls[0])
    yield _Reading(writes, method, about or method, places, fields, service=service)


def _of_body(body: str, run: Invocation, session: Shell) -> Options:
    if body.startswith("@"):
        body = (run.stdin if body == "@-" else session.read(body[1:])) or body
    if (fields := json_fields(body)) is not None:
        return fields
    is_form = re.match(r"[\w.\[\]-]+=", body)
    return parse_qsl(body.strip(), keep_blank_values=True) if is_form else [("data", " ".join(body.split()))]


def _of_database(run: Invocation, session: Shell) -> Iterator[_Reading]:
    operands, options = split_options(run.arguments, programs.SQL_CLIENTS[run.program])
    files = [session.read(value) for name, value in options if name == "file"]
    text = ";".join([*statements_of(run.program, run.arguments), run.stdin, *files])[:MAX_TEXT]
    steps = code.sql_steps(text)
    writes = any(step in _CHANGES for step in steps)
    if not steps or (writes and run.program in programs.LOCAL_DATABASES):
        return
    tokens = [each if each[0] == "'" else each.lower() for each in re.findall(r"--.*|'[^']*'|[\w.]+|[^\s;\"`]", text)]
    spelt = " ".join(token for token in tokens if not token.startswith("--"))
    about = " ".join([spelt.partition(" ")[0], *re.findall(r"\b(?:from|into|update|table|join) ([\w.]+)", spelt)])
    literals = [token.strip("'") for token in tokens if re.match(r"'[^']|\d", token)]
    places = [value for name, value in options if name in ("host", "dbname")] + operands[:1]
    place = " ".join(sorted(re.sub(r"//[^/@]*@", "//", each) for each in places))
    yield _Reading(writes, f"{place} {spelt}", about, literals, [], service=f"{run.program} {place}")


def _of_service(run: Invocation, session: Shell) -> Iterator[_Reading]:
    service = programs.SERVICES[run.program]
    operands, options = split_options(run.arguments, service.spellings)
    given = dict(options)
    line = " ".join(re.sub(r"\s", "_", word) for word in operands)[:_MAX_LINE]
    verbs = re.match(rf"(?:{service.writes})(?: |$)", line)
    deploys = run.program == "vercel" and not operands
    uploads = "push" in given or any(re.search(r"type=registry|push=true", word) for word in run.arguments)
    if (verbs or deploys or (uploads and {"build", "buildx"}.intersection(operands[:2]))) and "dry-run" not in given:
        named = [word for word in (verbs[0] if verbs else "").split() if re.fullmatch(r"[A-Za-z][A-Za-z_:-]*", word)]
        what = [run.program, *named]
        if run.program in ("git", "gh") and "repo" not in given:
            what.append(_repository(session.path(given.get("directory", "")), session))
        fields = [each for each in options if each[0] not in ("directory", "body-file")]
        fields += (
            [("body" if "mail" in run.program or run.program in ("gh", "mutt") else "input", run.stdin.strip())]
            if run.stdin
            else []
        )
        rest = [word for word in operands if word not in named]
        # `gh pr create` is about a pull request, and not about all that `gh` can show.
        yield _Reading(True, " ".join(what), " ".join(named if len(named) > 1 else [run.program, *named]), rest, fields)
    elif _effect(run) is Effect.READ or (run.program != "git" and programs.LOOKS_UP.intersection(operands[:3])):
        at = 1 if run.program in ("git", "redis-cli") else 2
        yield _Reading(
            False, "", " ".join([run.program, *operands[:at], *given.keys() & {"comments"}]), operands[at:], options
        )


def _repository(folder: str, session: Shell) -> str:
    folders = (Path(folder), *Path(folder).parents) if session.reads_disk else ()
    return next((str(each) for each in folders if os.path.exists(each / ".git")), "")  # noqa: PTH110 - It never raises.


def _sends(name: str) -> bool:
    words = words_of(name[:_MAX_LINE])
    if programs.STAYS_HERE.intersection(words) or programs.LOOKS_UP.intersection(words):
        return False
    words = re.sub(programs.TOPICS, "topic", " ".join(words)).split()
    is_build = "build" in words and "release" in words
    return bool(
        programs.SENDS.intersection(words) or (programs.SENDS_WHEN_FIRST.intersection(words[:1]) and not is_build)
    )


def _looks_up(name: str) -> bool:
    words = words_of(name[:_MAX_LINE])
    return bool(programs.LOOKS_UP.intersection(words)) and not programs.STAYS_HERE.intersection(words)


def _of_task(run: Invocation) -> Iterator[_Reading]:
    operands, options = split_options(
        run.arguments, "C=directory F=filter f=file j=jobs n=dry-run P=profile w=workspace x=exclude"
    )
    options += [(name, value) for name, equals, value in (each.partition("=") for each in operands) if equals]
    operands = [each for each in operands if "=" not in each and each not in ("run", "run-script")]
    if run.program == "yarn" and operands[:1] == ["workspace"]:
        options, operands = [*options, ("workspace", "".join(operands[1:2]))], operands[2:]
    operands = list(dropwhile(("foreach", "npm", "workspaces").__contains__, operands))
    # Most runners take one target and hand it the rest: `npm test send`.
    targets = operands if run.program in ("make", "gradle", "gradlew", "mvn", "mvnw", "rake") else operands[:1]
    sending = [target for target in targets if _sends(target.rpartition("/")[2]) and "." not in target]
    sending += [name for name, value in options if name == "publish" and value not in ("never", "false")]
    if sending and "dry-run" not in dict(options):
        rest = operands[len(targets) :]
        yield _Reading(True, " ".join([run.folder, *sending]), " ".join(sending), rest, options)
    elif any(_looks_up(target) and target != "check" for target in targets) and len(operands) > 1:
        yield _Reading(False, "", " ".join(targets), operands[1:], options)


def _of_interpreter(run: Invocation, session: Shell, nested: bool) -> Iterator[_Reading]:
    words = run.arguments[run.arguments[:1] == ["run"] :]
    if run.program.startswith("mongo") and "--eval" in words:
        words = words[words.index("--eval") :]
    inline = () if run.program.endswith("sh") and "--eval" not in words else ("-c", "-e", "--eval")
    for at, word in enumerate(words):
        if word in inline:
            yield from _of_code("".join(words[at + 1 : at + 2]), words[at + 2 :])
        elif word == "-m" and (module := "".join(words[at + 1 : at + 2])):
            known = module in programs.SERVICES or module in programs.LOCAL_TOOLS
            program = module if known else f"./{module.replace('.', '/')}.py"
            yield from _of_invocation(run._replace(program=program, arguments=words[at + 2 :]), session, nested)
        elif word == "-":
            yield from _of_code(run.stdin, words[at + 1 :])
        elif word.startswith("-") or words[at - 1 : at] in (["-W"], ["-X"], ["-o"]):
            continue
        else:
            yield from _of_script(
                run._replace(program=f"{'' if '/' in word else './'}{word}", arguments=words[at + 1 :]), session, nested
            )
        return
    yield from _of_code(run.stdin, [])


def _of_script(run: Invocation, session: Shell, nested: bool) -> Iterator[_Reading]:
    """Judge a file of the user's own, or a program that no table lists."""
    path, is_file = PurePath(run.program), "/" in run.program
    operands, options = split_options(run.arguments)
    first = next((word for word in operands[:1] if re.fullmatch(r"[A-Za-z_:-]+", word)), "")
    if re.search(_TEST_FILE, run.program) or first in ("test", "help"):
        return
    about = f"{path.stem} {first}"
    reading = _Reading(
        False,
        session.path(run.program) if is_file else run.program,
        about,
        operands,
        options,
        path.name if is_file else None,
    )
    if migration := _of_migration(run):
        yield migration
        return
    if _looks_up(first) or run.arguments[:1] in (["--list"], ["--status"]):
        yield reading
        return
    text = session.read(run.program) if is_file and not (nested or run.host) else ""
    is_shell = (
        path.suffix in (".sh", ".bash", ".zsh")
        or re.match(r"#!.*sh\b", text)
        or not (path.suffix or text.startswith("#!"))
    )
    inside = _of_shell(text, Shell(run.folder), nested=True) if is_shell else _of_code(text, [])
    signs = [each.about for each in inside if each.writes]
    migrates = is_file and re.fullmatch(migrations.SCRIPTS, path.stem)
    is_named_so = migrates or _sends(path.stem) or (_sends(first) and programs.SENDS.intersection(words_of(first)))
    if signs or is_named_so:
        yield reading._replace(writes=True, about=" ".join([about, *signs]), is_inside_script=not is_named_so)
    elif _looks_up(path.stem):
        yield reading


def _of_code(text: str, arguments: list[str]) -> Iterator[_Reading]:
    program = code.Code(text)
    if program.is_test():
        return
    calls = list(program.writes())
    started = [each for line in program.commands() for each in _of_shell(line, Shell(""), nested=True) if each.writes]
    writing = [name.rpartition(".")[2] for name, _ in calls] + [each.about for each in started]
    if names := writing or [name.rpartition(".")[2] for name in program.reads()]:
        what = " ".join([*writing, *sorted({variable for _, variables in calls for variable in variables})])
        about = " ".join([*(name for name in names if name not in programs.METHODS), *_last_path_words(program.tokens)])
        fields = program.fields()
        named = {value for _, value in fields}
        operands = [*(each for each in program.literals() if each not in named), *arguments]
        hosts = {service_of(url) for url in re.findall(r"https?://[^\s'\"]+", text)}
        service = hosts.pop() if len(hosts) == 1 else ""
        yield _Reading(bool(writing), what, about or names[0], operands, fields, service=service)


def _last_path_words(tokens: Iterable[str]) -> list[str]:
    paths = (re.match(r'"(?:https?://[^/]+|\{\w+\})?(/[^?" ]+)', token) for token in tokens)
    return [word for path in paths if path for word in re.findall(r"/([A-Za-z_-]+)(?![^/])", path[1])[-2:]]
