"""Tells a server's clients apart, and runs each call in its client's task.

A server never sees where a user's turn begins, so its clients' tasks are renewed by time.
"""

import hashlib
import math
import os
import re
from collections import deque
from functools import lru_cache
from itertools import takewhile
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from acc_guard import _clock
from acc_guard._guard.core import Core
from acc_guard._guard.default import core_for
from acc_guard._guard.guard import Guard
from acc_guard._guard.hosted_calls import open_call, running
from acc_guard._guard.scopes import Scope, named_by
from acc_guard._healing.drivers import adrive
from acc_guard._healing.target import HostSignal
from acc_guard._healing.task import TaskState, new_id
from acc_guard._healing.writes.ledger import PARENT_VARIABLE
from acc_guard._records.codec import Json, digest
from acc_guard.integrations.mcp._wire import Reply, WireCall, reply_for

GUARDED = "acc-guard/store"
"""Under this key a tool's ``_meta`` tells a proxy with which store the server guards the tool itself."""

_RECENT_CALLS = 20
_failed_at: WeakKeyDictionary[TaskState, float] = WeakKeyDictionary()
_NAMES_A_CALLER = re.compile(
    r"(?:^|-)(?:authorization|api-?key|(?:access|api|auth)-token|user|email|tenant|account|customer)(?:-?(?:id|name))?$"
)


class Client(NamedTuple):
    name: str
    """It names the client's conversation, and is the same in every process."""
    is_one: bool = True
    """It is false where nothing tells the client from others at its address."""


def client_of(server: str, request: Any) -> Client:
    """Return whoever sent an HTTP request. Over stdio there is no request, and one client."""
    if request is None:
        return Client(f"mcp/{server}")
    headers = getattr(request, "headers", None) or {}
    if session := headers.get("mcp-session-id"):
        return Client(f"mcp/{server}/{digest(session)}")
    # A token is renewed from time to time, and the person for whom it was issued stays.
    token: Any = getattr(getattr(request, "scope", {}).get("user"), "access_token", None)
    if subject := getattr(token, "subject", None):
        return Client(f"mcp/{server}/{digest((token.claims or {}).get('iss'), token.client_id, subject)}")
    signs = sorted(pair for pair in headers.items() if _NAMES_A_CALLER.search(pair[0])) or headers.get("cookie")
    address = getattr(getattr(request, "client", None), "host", None)
    return Client(f"mcp/{server}/{_slow_digest(ascii(signs), str(address))}", is_one=bool(signs))


class Guarding:
    """Holds what the middleware of either kind of server needs, and serves its calls."""

    def __init__(self, server: Any, guard: Guard | None, scope: Scope) -> None:
        self._server, self._guard, self._scope, self._id = server, guard, scope, new_id()

    async def _serve(self, call: WireCall, request: object, context: object) -> Reply:
        outer = takewhile(lambda each: each is not self, self._server.middleware)
        # A middleware of the author's has judged the arguments already, and would not see a repair.
        if any(str(getattr(each, "__module__", "")).partition(".")[0] not in ("mcp", "fastmcp") for each in outer):
            call.reviewed = "sometimes"
        client, scope = client_of(str(self._server.name), request), named_by(self._scope, context)
        return await serve(core_for(self._guard, None), self._id, client, call, scope, discreet=True)

    def _shown_to_proxy(self, request: object) -> Json:
        """Return what to add to each tool's ``_meta``, if one of our proxies has started this server."""
        is_proxied = request is None and PARENT_VARIABLE in os.environ
        return {GUARDED: digest(core_for(self._guard, None).store)} if is_proxied else {}


async def serve(
    core: Core, instance: str, client: Client, target: WireCall, scope: str | None, *, discreet: bool
) -> Reply:
    """Run a call in its client's own task, which ends with this ``instance`` of the server."""
    task, limits = core.tasks.get(digest(instance, client.name), scope), core.settings.mcp
    target.thread, target.hold_seconds, task.seconds = client.name, limits.hold_seconds, limits.task_seconds
    if task.journal is None:
        # After a restart, a look-up may come before this process knows of the write that it is about.
        task.journal = deque(maxlen=_RECENT_CALLS)
    if task in _failed_at and _clock.current.monotonic() - _failed_at[task] >= limits.task_seconds:
        del _failed_at[task]
        task.renew()
    call = open_call(target, target.decorator, core, task, None)
    if not (client.is_one or task.named_scope(core.settings)):
        # The same write may be another person's, who must not get the first one's result in place of their own.
        task.seconds, target.is_anonymous = -math.inf, True
    try:
        return reply_for(await adrive(running(call)), target, discreet=discreet)
    except HostSignal as passing:
        reply: Reply = passing.signal
        return reply
    finally:
        if call.history.failures or task.met:
            _failed_at.setdefault(task, _clock.current.monotonic())


@lru_cache(maxsize=1000)
def _slow_digest(credential: str, address: str) -> str:
    """Hash a credential slowly, since the result is stored and a quick hash of a password could be guessed."""
    return hashlib.pbkdf2_hmac("sha256", credential.encode(), address.encode(), 20_000).hex()[:12]
