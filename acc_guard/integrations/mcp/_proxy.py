"""A stdio proxy: it guards ``tools/call``, and passes every other line through as it came."""

import asyncio
import itertools
import json
import os
import shlex
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

from acc_guard._core import Core
from acc_guard._errors import InputError
from acc_guard._failures.redact import redact
from acc_guard._faults import fail_open
from acc_guard._healing.outcome import Passing
from acc_guard._healing.task import new_id
from acc_guard._healing.writes.ledger import PARENT_VARIABLE
from acc_guard._hosting import clients
from acc_guard._records.codec import Json, digest
from acc_guard.integrations.mcp._wire import Catalogue, Reply, WireCall, is_call, is_guarded_by, reply_for

_LIST_SECONDS = 5.0
_PARTING_SECONDS = 1.5
_FAULT = {"code": -32603, "message": "acc-guard failed, and the call may have run. Check before you repeat it."}

Id = str | int


@dataclass(slots=True)
class _Open:
    """A client's call that has no answer yet."""

    id: Id
    line: bytes
    message: Json
    work: "asyncio.Task[None] | None" = None
    sent_as: Id | None = None
    """The id of its latest run at the server."""


def run(core: Core, command: Sequence[str]) -> int:
    """Until the server ends. Returns its exit status."""
    environment = {**os.environ, PARENT_VARIABLE: core.ledger.owner}
    try:
        server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
    except OSError as error:
        raise InputError(f"{command[0]}: {error.strerror or error}") from None
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: server.terminate())
    asyncio.run(_Proxy(core, server, f"mcp/{digest(redact(shlex.join(command)))}").serve())
    status = server.wait()
    return status if status >= 0 else 128 - status


class _Proxy:
    def __init__(self, core: Core, server: "subprocess.Popen[bytes]", client: str) -> None:
        assert server.stdin is not None
        assert server.stdout is not None
        self._core, self._to_server, self._from_server = core, server.stdin, server.stdout
        self._id, self._numbers, self._client = new_id(), itertools.count(), clients.Client(client)
        self._catalogue = Catalogue()
        self._open: dict[Id, _Open] = {}
        self._awaited: dict[Id, asyncio.Future[Reply]] = {}
        # A busy server that does not read must not hold up its own answers.
        self._writer = ThreadPoolExecutor(1)

    async def serve(self) -> None:
        client = _follow(os.fdopen(os.dup(0), "rb"), self._on_client)
        server = _follow(self._from_server, self._on_server)
        await asyncio.wait([client, server], return_when=asyncio.FIRST_COMPLETED)
        await self._let_calls_end()
        self._writer.submit(self._to_server.close)
        await server
        await self._let_calls_end()

    async def _let_calls_end(self) -> None:
        if works := [each.work for each in self._open.values() if each.work]:
            await asyncio.wait(works, timeout=_PARTING_SECONDS)

    def _on_client(self, line: bytes) -> None:
        message = _message_in(line)
        method, params, id_ = message.get("method"), message.get("params"), message.get("id")
        if is_call(method, params) and isinstance(id_, Id) and id_ not in self._open:
            self._open[id_] = opened = _Open(id_, line, message)
            opened.work = asyncio.create_task(self._guard(opened))
            opened.work.add_done_callback(lambda _: self._open.pop(opened.id, None))
        elif (
            method == "notifications/cancelled" and isinstance(params, dict) and self._is_open(params.get("requestId"))
        ):
            self._cancel(self._open[params["requestId"]], message)
        else:
            if method == "tools/list":
                self._catalogue.expire()
            self._tell_server(line)

    def _on_server(self, line: bytes) -> None:
        message = _message_in(line)
        id_, result, error = message.get("id"), message.get("result"), message.get("error")
        if message.get("method") == "notifications/tools/list_changed":
            self._catalogue.expire()
        if "method" in message or not isinstance(id_, Id):
            _tell_client(line)
        elif (waiting := self._awaited.pop(id_, None)) and not waiting.done():
            result, error = (part if isinstance(part, dict) else None for part in (result, error))
            waiting.set_result(Reply(result, error, original=(id_, line)))
        elif not str(id_).startswith(self._id):
            _tell_client(line)

    def _is_open(self, id_: object) -> bool:
        return isinstance(id_, Id) and id_ in self._open

    def _cancel(self, opened: _Open, message: Json) -> None:
        params = message["params"]
        if opened.sent_as in self._awaited:
            self._tell_server(_line({**message, "params": {**params, "requestId": opened.sent_as}}))
        if opened.work:
            opened.work.cancel()

    async def _guard(self, opened: _Open) -> None:
        params, reply = opened.message["params"], None
        with fail_open("guarding an MCP call"):
            tool = await self._catalogue.find(params, self._list_tools)
            # A second guard would hold each write under a second id, and know nothing of the tool's decorator.
            if not is_guarded_by(self._core, tool):
                reply = await self._heal(WireCall(params, tool, partial(self._send, opened)))
        if reply is None:
            reply = await self._send(opened, params) if opened.sent_as is None else Reply(error=_FAULT)
        if reply.original and reply.original[0] == opened.id:
            _tell_client(reply.original[1])
        else:
            body = {"result": reply.result} if reply.error is None else {"error": reply.error}
            _tell_client(_line({"jsonrpc": "2.0", "id": opened.id, **body}))

    async def _heal(self, call: WireCall) -> Reply:
        call.tools = self._catalogue.offered
        try:
            return reply_for(await clients.serve(self._core, self._id, self._client, call), call, discreet=False)
        except Passing as passing:
            reply: Reply = passing.signal
            return reply

    async def _send(self, opened: _Open, params: Json) -> Reply:
        """A session may use an id only once, so each further run has one of ours."""
        is_first = opened.sent_as is None and params is opened.message["params"]
        opened.sent_as = id_ = opened.id if is_first else self._new_id()
        return await self._ask(id_, opened.line if is_first else _line({**opened.message, "id": id_, "params": params}))

    async def _list_tools(self, params: Json) -> Reply:
        id_ = self._new_id()
        with suppress(TimeoutError):
            line = _line({"jsonrpc": "2.0", "id": id_, "method": "tools/list", "params": params})
            return await asyncio.wait_for(self._ask(id_, line), _LIST_SECONDS)
        return Reply()

    async def _ask(self, id_: Id, line: bytes) -> Reply:
        self._awaited[id_] = waiting = asyncio.get_running_loop().create_future()
        self._tell_server(line)
        try:
            reply: Reply = await waiting
        finally:
            self._awaited.pop(id_, None)
        return reply

    def _new_id(self) -> str:
        return f"{self._id}-{next(self._numbers)}"

    def _tell_server(self, line: bytes) -> None:
        self._writer.submit(_write, self._to_server, line)


def _follow(stream: IO[bytes], on_line: Callable[[bytes], None]) -> "asyncio.Future[None]":
    """Done at the stream's end. A thread, since asyncio cannot wait for every kind of standard input."""
    loop = asyncio.get_running_loop()
    ended: asyncio.Future[None] = loop.create_future()

    def read() -> None:
        with suppress(RuntimeError):  # The loop has closed.
            with suppress(OSError):
                for line in stream:
                    loop.call_soon_threadsafe(on_line, line)
            loop.call_soon_threadsafe(ended.set_result, None)

    threading.Thread(target=read, daemon=True).start()
    return ended


def _message_in(line: bytes) -> Json:
    try:
        message: Any = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return message if isinstance(message, dict) else {}


def _line(message: Json) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"


def _tell_client(line: bytes) -> None:
    _write(sys.stdout.buffer, line)


def _write(stream: IO[bytes], line: bytes) -> None:
    with suppress(OSError, ValueError):  # The other side has gone, and its reader will say so.
        stream.write(line)
        stream.flush()
