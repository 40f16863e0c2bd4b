"""Judges HTTP requests: a method, or the command line of a client."""

import re
from collections.abc import Iterator

from acc_guard._healing.effects.shell_syntax import is_sink
from acc_guard._healing.effects.steps import Step, overall, table
from acc_guard._records.effect import Effect

METHODS = {
    **dict.fromkeys(("get", "head", "options"), Effect.READ),
    **dict.fromkeys(("patch", "post", "put"), Effect.WRITE),
    "delete": Effect.DESTRUCTIVE,
}

_CURL_VALUED = "AbcCdDeEFHKmoPQrtTuUwxXyYz"
_CURL_SENDS = table("-F -Q -T --form --form-string --json --mail-rcpt --quote --upload-file")
_CURL_SAVES = table("-c -D -o -O --cookie-jar --dump-header --output --remote-name --remote-name-all")


def curl(arguments: list[str]) -> Step:
    options = list(_options(arguments, _CURL_VALUED))
    as_query = any(option in ("-G", "--get") for option, _ in options)
    signs: list[Step] = [Effect.READ]
    for option, value in options:
        sends = option in _CURL_SENDS or (option.startswith(("-d", "--data")) and not as_query)
        if option in ("-X", "--request"):
            signs.append(METHODS.get(value.lower()))
        elif option in ("-K", "--config"):
            signs.append(None)
        elif sends or (option in _CURL_SAVES and value != "-" and not is_sink(value)):
            signs.append(Effect.WRITE)
    return overall(signs)


def wget(arguments: list[str]) -> Step:
    options = dict(_options(arguments, "aeioOPtTUw"))
    output = options.get("-O", options.get("--output-document", ""))
    saves = not ("--spider" in options or output == "-" or is_sink(output))
    sends = any(option.startswith(("--post", "--body")) for option in options)
    return overall(
        [METHODS.get(options.get("--method", "get").lower()), Effect.WRITE if saves or sends else Effect.READ]
    )


def powershell(arguments: list[str]) -> Step:
    # PowerShell accepts any unambiguous start of a parameter's name.
    line = " ".join(arguments).lower()
    method = re.search(r"(?:^| )-(?:me|cu)\w*[ :](\S*)", line)
    sends = re.search(r"(?:^| )-(?:bo|fo|in|outf)", line)
    splatted = [None for argument in arguments if argument.startswith("@")]
    return overall([METHODS.get(method[1] if method else "get"), Effect.WRITE if sends else Effect.READ, *splatted])


def _options(arguments: list[str], valued: str) -> Iterator[tuple[str, str]]:
    """Each option with what may be its value; `-sXPOST` is `-s` and `-X POST`."""
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        if word.startswith("--"):
            option, equals, value = word.partition("=")
            yield option, value if equals else following
        elif word.startswith("-"):
            for at, letter in enumerate(word[1:], start=2):
                if letter in valued:
                    yield f"-{letter}", word[at:] or following
                    break
                yield f"-{letter}", ""


CLIENTS = {
    "curl": curl,
    "wget": wget,
    **dict.fromkeys(table("invoke-restmethod invoke-webrequest irm iwr"), powershell),
}
