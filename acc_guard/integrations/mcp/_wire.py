"""Defines a ``tools/call`` as it goes over the wire, for the middleware and the proxy. It needs no SDK."""

import json
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from acc_guard import _clock
from acc_guard._failures.redact import redact
from acc_guard._failures.returned import is_failure
from acc_guard._guard.hosted_calls import HostedCall
from acc_guard._healing.parameters import Arguments, parameters_in
from acc_guard._healing.target import CallResult, HostSignal, Outcome, RawFailure
from acc_guard._healing.tool import Tool
from acc_guard._records.codec import Json

_FRESH_SECONDS = 60.0
_MAX_PAGES = 50
_AGAIN_SECONDS = 10.0
_RESERVED = range(-32768, -32019)
# The other reserved codes speak of the protocol, or ask for a person.
_OF_THE_CALL = (-32602, -32603)
# Its hints may say that it destroys, so its name alone earns it no retry.
_UNLISTED = {"annotations": {"readOnlyHint": False}}


@dataclass(frozen=True, slots=True)
class Reply:
    result: Json | None = None
    error: Json | None = None
    raised: BaseException | None = None
    """The tool raised this, which only its own server can know."""
    invalid: bool = False
    original: Any = None
    """This is the reply as its transport had it, to be passed on untouched."""

    @property
    def blocks(self) -> list[Json]:
        content = (self.result or {}).get("content")
        return [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []

    @property
    def text(self) -> str:
        if self.error is not None:
            data = self.error.get("data")
            more = "" if data is None else f"\n{json.dumps(data, ensure_ascii=False, default=str)}"
            return f"MCP error {self.error.get('code')}: {self.error.get('message')}{more}"
        parts = (block["resource"] if isinstance(block.get("resource"), dict) else block for block in self.blocks)
        text = "\n".join(str(part["text"]) for part in parts if "text" in part)
        structured = (self.result or {}).get("structuredContent")
        return text or ("" if structured is None else json.dumps(structured, ensure_ascii=False))

    @property
    def is_final(self) -> bool:
        """Return False for a request for input or approval, a handle on a job, or a fault of the protocol."""
        if self.error is not None:
            code = self.error.get("code")
            return code in _OF_THE_CALL or code not in _RESERVED
        result = self.result or {}
        return result.get("resultType", "complete") == "complete" and "task" not in result


Send = Callable[[Json], Awaitable[Reply]]


class WireCall(HostedCall):
    can_end_run = False

    def __init__(self, params: Json, tool: Json, send: Send, function: object = None) -> None:
        hints = tool.get("annotations")
        hints = hints if isinstance(hints, dict) else None
        super().__init__(
            params["name"], params.get("arguments"), tool.get("inputSchema"), hints=hints, function=function
        )
        self.reviewed = "always" if params.get("inputResponses") else "never"
        self._params, self._send = params, send

    async def run(self, arguments: Arguments) -> Reply:
        params = self._params if arguments is self.arguments else {**self._params, "arguments": dict(arguments)}
        reply = await self._send(params)
        if reply.is_final:
            return reply
        said = str((reply.error or {}).get("message"))
        if reply.error and (safe := redact(said, arguments=self.values_to_redact(arguments))) != said:
            reply = Reply(error={**reply.error, "message": safe})
        raise HostSignal(reply)

    def diagnose(self, outcome: Outcome, arguments: Arguments) -> RawFailure | None:
        if outcome.error is not None:
            return RawFailure(outcome.error)
        reply: Reply = outcome.value
        if reply.raised is not None:
            return RawFailure(reply.raised, invalid=reply.invalid)
        if reply.error is not None or (reply.result or {}).get("isError") is True:
            return self.reported(reply.text or reply.result, arguments)
        if self.expects_inner_call:
            return None
        failed = is_failure(reply.blocks or (reply.result or {}).get("structuredContent"))
        return RawFailure(reply.text, is_inferred=True) if failed else None

    def content(self, value: object) -> object:
        return (value.blocks or value.text) if isinstance(value, Reply) else value

    def stored(self, value: Any) -> tuple[str, object]:
        return "mcp", value.result

    def restored(self, form: str, data: Any) -> Outcome | None:
        """Return a stored reply. It may first have gone to a client of the older protocol, without ``resultType``."""
        return Outcome(Reply({"resultType": "complete", **data})) if form == "mcp" else None


def is_call(method: object, params: object) -> bool:
    """Return whether a request is a well-formed tool call. A malformed one is the server's to refuse."""
    if method != "tools/call" or not isinstance(params, Mapping):
        return False
    return isinstance(params.get("name"), str) and isinstance(params.get("arguments"), dict | None)


def reply_for(call_result: CallResult, call: WireCall, *, discreet: bool) -> Reply:
    """Return the client's reply. With ``discreet`` it says no more of an error than the server chose to say."""
    if call_result.outcome and call_result.outcome.error is not None:
        raise call_result.outcome.error
    reply: Reply = call_result.outcome.value if call_result.outcome else Reply({"resultType": "complete"})
    if call_result.escalation is None:
        if not call_result.notes or reply.result is None:
            return reply
        return Reply({**reply.result, "content": [*reply.blocks, _text("\n".join(call_result.notes))]})
    text = call_result.text
    if discreet:
        advice = replace(call_result.escalation, quotation=None).text(with_error=False)
        text = f"{redact(reply.text, arguments=call.values_to_redact(call.arguments))}\n\n{advice}".lstrip()
    if reply.error is not None:
        return Reply(error={"code": reply.error.get("code"), "message": text})
    # A screenshot of the failure is worth keeping. Its structured twin could hold what we have redacted.
    kept = {name: value for name, value in (reply.result or {}).items() if name != "structuredContent"}
    media = [block for block in reply.blocks if block.get("type") in ("image", "audio", "resource_link")]
    return Reply({**kept, "content": [*media, _text(text)], "isError": True})


def on_the_wire(value: Any) -> Any:
    """Return an SDK's object as the JSON that it is sent as."""
    return value.model_dump(by_alias=True, mode="json", exclude_none=True) if hasattr(value, "model_dump") else value


def as_offered(tool: Json) -> Tool:
    hints = tool.get("annotations")
    parameters = parameters_in(tool.get("inputSchema"))
    return Tool(name=str(tool.get("name")), parameters=parameters, hints=hints if isinstance(hints, dict) else None)


class Catalogue:
    """Holds a server's tools, asked for when a call needs them: a client may have cached its own list."""

    def __init__(self) -> None:
        self._tools: dict[str, Json] = {}
        self._stale_at = 0.0

    def expire(self) -> None:
        self._stale_at = 0.0

    def offered(self) -> Iterable[Tool]:
        return map(as_offered, self._tools.values())

    async def find(self, call: Json, list_tools: Send) -> Json:
        if _clock.current.monotonic() >= self._stale_at:
            meta = {name: value for name, value in (call.get("_meta") or {}).items() if name != "progressToken"}
            tools = await _listed(list_tools, {"_meta": meta} if meta else {})
            self._tools = tools or self._tools
            self._stale_at = _clock.current.monotonic() + (_FRESH_SECONDS if tools else _AGAIN_SECONDS)
        return self._tools.get(call["name"], _UNLISTED)


async def _listed(list_tools: Send, params: Json) -> dict[str, Json]:
    tools: dict[str, Json] = {}
    for _ in range(_MAX_PAGES):
        page = (await list_tools(params)).result or {}
        listed = page["tools"] if isinstance(page.get("tools"), list) else []
        tools |= {str(tool.get("name")): tool for tool in listed if isinstance(tool, dict)}
        if not page.get("nextCursor"):
            break
        params = {**params, "cursor": page["nextCursor"]}
    return tools


def _text(text: str) -> Json:
    return {"type": "text", "text": text}
