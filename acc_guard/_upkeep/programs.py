"""Running the scheduler's own program."""

import shutil
import subprocess

from acc_guard._errors import InputError
from acc_guard._failures.redact import printable, redact

_SECONDS = 120


def run(program: str, *words: str, given: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    if (path := shutil.which(program)) is None:
        raise InputError(f"{program}: no such program on the PATH; without --install, `schedule` prints the job")
    try:
        return subprocess.run([path, *words], input=given, capture_output=True, timeout=_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        raise InputError(f"{program}: no answer within {_SECONDS} s") from None


def refusal(what: str, result: subprocess.CompletedProcess[bytes]) -> InputError:
    said = printable(redact((result.stderr or result.stdout).decode(errors="replace"), limit=400))
    return InputError(f"`{what}` failed with status {result.returncode}: {said or 'it gave no reason'}")
