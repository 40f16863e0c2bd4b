"""Guards ``tools/call`` as a stdio proxy, and passes every other line through as it came."""

import asyncio
import itertools
import json
import os
import re
import shlex
import shutil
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

from acc_guard._failures.redact import redact
from acc_guard._faults import fail_open, log
from acc_guard._guard.core import Core
from acc_guard._healing.task import new_id
from acc_guard._healing.writes.ledger import PARENT_VARIABLE
from acc_guard._records.codec import Json, digest
from acc_guard._records.errors import InputError
from acc_guard.integrations.mcp import _clients
from acc_guard.integrations.mcp._wire import Catalogue, Reply, WireCall, is_call

_LIST_SECONDS = 5.0
_PARTING_SECONDS = 1.5
_CALL, _CANCEL = "tools/call", "notifications/cancelled"
_UNCHECKED = {"code": -32603, "message": "acc-guard could not check the call, so it did not run. Tell the user."}
_FAULT = {"code": -32603, "message": "acc-guard failed, and the call may have run. Check before you repeat it."}

Id = str | int | float
Work = asyncio.Task[None]


@dataclass(slots=True)
class _Open:
    """Represents a client's request that has no answer yet."""

    id: Id
    line: bytes
    message: Json
    answer: Callable[[bytes], None]
    is_id_free: bool
    """It is false if an earlier request with this id is still open, so that the answers could be mixed up."""
    sent_as: Id | None = None
    """The server knows the request's latest run by this id."""

    @property
    def params(self) -> Any:
        return self.message.get("params")


def run(core: Core, command: Sequence[str]) -> int:
    """Start the server and stand between it and the client until it ends. Return its exit status."""
    environment = {**os.environ, PARENT_VARIABLE: core.ledger.owner}
    start, pipe = _for_windows(command) if sys.platform == "win32" else command, subprocess.PIPE
    try:
        server = subprocess.Popen(start, shell=isinstance(start, str), stdin=pipe, stdout=pipe, env=environment)
    except OSError as error:
        raise InputError(f"{command[0]}: {error.strerror or error}") from None
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: server.terminate())
    asyncio.run(_Proxy(core, server, f"mcp/{digest(redact(shlex.join(command)))}").serve())
    status = server.wait()
    return status if status >= 0 else 128 - status


def _for_windows(command: Sequence[str]) -> Sequence[str] | str:
    """Return the command, or a line for cmd.exe if it is a batch file, as ``npx`` is. Windows finds only an .exe."""
    words = [shutil.which(command[0]) or command[0], *command[1:]]
    if not words[0].lower().endswith((".cmd", ".bat")):
        return words
    # Outside quotes, cmd.exe would end the command at the & of a URL. A doubled quote keeps it inside them.
    escaped = (re.sub(r'(\\+)(?="|$)', r"\1\1", word).replace('"', '""') for word in words)
    return " ".join(f'"{word}"' for word in escaped)


class _Proxy:
    def __init__(self, core: Core, server: "subprocess.Popen[bytes]", client: str) -> None:
        assert server.stdin is not None
        assert server.stdout is not None
        self._core, self._to_server, self._from_server = core, server.stdin, server.stdout
        self._id, self._numbers, self._client = new_id(), itertools.count(), _clients.Client(client)
        self._catalogue = Catalogue()
        self._open: dict[Work, _Open] = {}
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
        if self._open:
            await asyncio.wait(list(self._open), timeout=_PARTING_SECONDS)

    def _on_client(self, line: bytes) -> None:
        message = _parsed(line)
        if isinstance(message, list) and any(_method_of(each) in (_CALL, _CANCEL) for each in message):
            self._take_batch(message)
        elif message is None and _CALL.encode() in line:
            # A laxer parser might make a call of it, which we could not have guarded.
            _tell_client(_error(None, -32700, "Parse error"))
        elif not self._take(message, line, _tell_client, is_alone=True):
            self._tell_server(line)

    def _take_batch(self, batch: list[Any]) -> None:
        """Give the server a batch's members one by one, and the client their answers in one array."""
        answers: list[bytes] = []
        before = set(self._open)
        for member in batch:
            if not (isinstance(member, dict) and member.keys() & {"method", "result", "error"}):
                answers.append(_error(None, -32600, "Invalid Request"))
            elif not self._take(member, line := _line(member), answers.append, is_alone=False):
                self._tell_server(line)

        def answer(_: object) -> None:
            if answers:
                _tell_client(b"[" + b",".join(each.strip() for each in answers) + b"]\n")

        asyncio.gather(*(self._open.keys() - before), return_exceptions=True).add_done_callback(answer)

    def _take(self, message: Any, line: bytes, answer: Callable[[bytes], None], *, is_alone: bool) -> bool:
        """Deal with a message, or return False if the server is to get it as it is."""
        if (method := _method_of(message)) is None:
            return False
        params, id_ = message.get("params"), message.get("id")
        if method == "tools/list":
            self._catalogue.expire()
        if method == _CANCEL and isinstance(params, dict) and (named := self._with_id(params.get("requestId"))):
            for work in named:
                self._cancel(work, message)
        elif method == _CALL and "id" not in message:
            log.warning("A `tools/call` without an id was dropped, since nobody could learn how it has ended.")
        elif "id" not in message or (is_alone and method != _CALL and not self._with_id(id_)):
            return False
        elif not isinstance(id_, Id):
            answer(_error(None, -32600, "Invalid Request: the id must be a string or a number"))
        elif method == _CALL and not is_call(method, params):
            answer(_error(id_, -32602, "Invalid params: a call has a name, and its arguments are an object"))
        else:
            opened = _Open(id_, line, message, answer, is_id_free=not self._with_id(id_))
            work = asyncio.create_task(self._see_through(opened))
            self._open[work] = opened
            work.add_done_callback(self._open.pop)
        return True

    def _on_server(self, line: bytes) -> None:
        message = found if isinstance(found := _parsed(line), dict) else {}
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

    def _with_id(self, id_: object) -> list[Work]:
        return [work for work, opened in self._open.items() if opened.id == id_]

    def _cancel(self, work: Work, message: Json) -> None:
        if (sent_as := self._open[work].sent_as) in self._awaited:
            self._tell_server(_line({**message, "params": {**message["params"], "requestId": sent_as}}))
        work.cancel()

    async def _see_through(self, opened: _Open) -> None:
        reply = await self._guard(opened) if opened.message["method"] == _CALL else None
        if reply is None:
            reply = await self._send(opened, opened.params)
        if reply.original and reply.original[0] == opened.id:
            opened.answer(reply.original[1])
        else:
            body = {"result": reply.result} if reply.error is None else {"error": reply.error}
            opened.answer(_line({"jsonrpc": "2.0", "id": opened.id, **body}))

    async def _guard(self, opened: _Open) -> Reply | None:
        """Return the reply to a guarded call, or None for a call that is left to the server."""
        with fail_open("guarding an MCP call"):
            tool = await self._catalogue.find(opened.params, self._list_tools)
            # A second guard would hold each write under a second id, and know nothing of the tool's decorator.
            if isinstance(meta := tool.get("_meta"), dict) and meta.get(_clients.GUARDED) == digest(self._core.store):
                return None
            call = WireCall(opened.params, tool, partial(self._send, opened))
            call.tools = self._catalogue.offered
            return await _clients.serve(self._core, self._id, self._client, call, None, discreet=False)
        return Reply(error=_FAULT if opened.sent_as is not None else _UNCHECKED)

    async def _send(self, opened: _Open, params: Json) -> Reply:
        """Send one run of a request. A session may use an id only once, so each further run has one of ours."""
        is_first = opened.sent_as is None and opened.is_id_free and params is opened.params
        opened.sent_as = id_ = opened.id if is_first else self._new_id()
        again = {**opened.message, "id": id_, **({} if params is None else {"params": params})}
        return await self._ask(id_, opened.line if is_first else _line(again))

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
    """Read a stream's lines until its end, in a thread, since asyncio cannot wait for every kind of standard input."""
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


def _parsed(line: bytes) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(line)
    return None


def _method_of(message: object) -> object:
    return message.get("method") if isinstance(message, dict) else None


def _error(id_: Id | None, code: int, message: str) -> bytes:
    return _line({"jsonrpc": "2.0", "id": id_, "error": {"code": code, "message": message}})


def _line(message: Json) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"


def _tell_client(line: bytes) -> None:
    _write(sys.stdout.buffer, line)


def _write(stream: IO[bytes], line: bytes) -> None:
    with suppress(OSError, ValueError):  # The other side has gone, and its reader will say so.
        stream.write(line)
        stream.flush()
