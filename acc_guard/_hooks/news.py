"""What an event tells of a conversation's open writes. Most have none, and then the guard is not loaded."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from acc_guard._hooks.site import Site

if TYPE_CHECKING:
    from acc_guard._core import Core
    from acc_guard._hooks.writes import Endings
    from acc_guard._records.write import State


def turn_is_over(site: Site, endings: "Endings") -> None:
    """No call of the turn is running any more, whatever has become of it."""
    if site.open_mark.exists():
        from acc_guard._hooks import writes

        with _opened(site) as core:
            writes.close_claims(site, core, endings, is_over=True)


def person_said(site: Site, text: str) -> None:
    if site.open_mark.exists():
        from acc_guard._hooks import writes

        with _opened(site) as core:
            writes.release_quoted(site, core, text)


def call_ended(site: Site, call_id: object, state: "State") -> None:
    """The call has no result to judge, since it was interrupted or denied."""
    if site.open_mark.exists():
        from acc_guard._hooks import writes

        with _opened(site) as core:
            writes.end_call(site, core, call_id, state)


def jobs_ended(site: Site, has_ended: Callable[[str], bool], *, succeeded: bool = False) -> None:
    """``has_ended`` is given the host's name of each command that was left running."""
    if site.open_mark.exists():
        from acc_guard._hooks import writes

        with _opened(site) as core:
            writes.end_jobs(site, core, has_ended, succeeded=succeeded)


@contextmanager
def _opened(site: Site) -> "Iterator[Core]":
    from acc_guard._hooks import opening, writes

    yield (core := opening.core_at(site))
    writes.leave_mark(site, core)
