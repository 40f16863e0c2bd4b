"""Our command as a host or a scheduler runs it: named in full, since each has its own working directory and PATH."""

import sys

from acc_guard._config.places import Places
from acc_guard._errors import InputError
from acc_guard._failures.redact import printable


def program(places: Places, *words: str) -> list[str]:
    # -P: a file in that working directory must not stand in for a module.
    argv = [sys.executable, "-P", "-m", "acc_guard", *words]
    if places.server and places.server.secrets:
        remedy = "put it in a file, and end the URL with ?password_file=PATH"
        raise InputError(f"{places.server}: its password would be written into the installed command; {remedy}")
    argv += [f"--workspace={places.workspace}", f"--store={places.server.url if places.server else places.store}"]
    # A detected name can change, and is then detected anew.
    argv += [f"--agent={places.named}"] if places.named else []
    return printable_words(argv)


def printable_words(argv: list[str]) -> list[str]:
    if odd := next((word for word in argv if not word.isprintable()), None):
        raise InputError(f"{printable(odd)}: holds a line end or another control character, and cannot be installed")
    return argv


def hook_command(host: str, places: Places) -> list[str]:
    return program(places, "hook", host)
