"""The guard in other frameworks. Each integration is imported by its own name."""

from collections.abc import Iterator
from contextlib import contextmanager

# Naming the extra that a missing package belongs to.


@contextmanager
def needing(extra: str, *packages: str, what: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if str(error.name).partition(".")[0] not in packages:
            raise
        raise ImportError(f'{what} needs the {extra} extra: pip install "acc-guard[{extra}]"') from error
