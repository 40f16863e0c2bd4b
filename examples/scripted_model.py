"""A scripted model on loopback, which speaks OpenAI's and Anthropic's protocols, so that examples need no API key."""

import json
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

Step = str | tuple[str, dict[str, Any]]

PAYING: list[Step] = [
    ("functions.pay_invoice", {"input": {"invoice": "A-17"}}),
    ("pay_invoice", {"invoice": "A-17"}),
    "Done. I paid invoice A-17.",
    "I could not confirm the payment of A-17. Please check with the bank.",
]
"""It misspells a payment, repeats it after a timeout, and claims that it has worked."""


def _for_openai(step: Step, id_: str) -> dict[str, Any]:
    if isinstance(step, str):
        return {"choices": [{"message": {"role": "assistant", "content": step}, "finish_reason": "stop"}]}
    call = {"id": id_, "type": "function", "function": {"name": step[0], "arguments": json.dumps(step[1])}}
    return {"choices": [{"message": {"role": "assistant", "tool_calls": [call]}, "finish_reason": "tool_calls"}]}


def _for_anthropic(step: Step, id_: str) -> dict[str, Any]:
    if isinstance(step, str):
        return {"content": [{"type": "text", "text": step}], "stop_reason": "end_turn"}
    return {"content": [{"type": "tool_use", "id": id_, "name": step[0], "input": step[1]}], "stop_reason": "tool_use"}


@contextmanager
def serving(steps: list[Step]) -> Iterator[str]:
    """Answer each request with the next step, and yield the server's URL."""
    waiting = iter(steps)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            reply = (_for_openai if "/chat/" in self.path else _for_anthropic)(next(waiting), uuid.uuid4().hex)
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_: Any) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
