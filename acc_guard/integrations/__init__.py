"""Connects the guard to other frameworks. Each integration is imported by its own name.

To add a host that runs in Python, start from the small, whole adapter in ``_guard/own_loops.py``. ``pydantic_ai``
does the same for a real framework. An adapter only translates, and implements three things:

- A subclass of ``HostedCall`` (``_guard/hosted_calls.py``), whose async ``run`` calls the host's tool.
- A function that yields the host's messages as ``Entry`` objects (``_transcripts/entries.py``).
- Hooks that start a ``Run`` (``_guard/run.py``) for each user turn, and report each step to it.

For a host that runs its tools itself and starts a process for each event, copy ``openclaw/_hook.py``. Its ``reply_to``
translates events onto ``_hooks``, and the ``hook`` command in ``_cli`` lists the hosts.

Either way, join ``tests/integrations/test_conformance.py``: add a driver to ``HOSTS`` in ``drivers.py`` beside it, and
a column to the first table of ``docs/other-hosts.md``, from which the test reads what the host must do.
"""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needing(extra: str, *packages: str, what: str) -> Iterator[None]:
    """Turn the failed import of one of these packages into an error that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        if str(error.name).partition(".")[0] not in packages:
            raise
        raise ImportError(f'{what} needs the {extra} extra: pip install "acc-guard[{extra}]"') from error
