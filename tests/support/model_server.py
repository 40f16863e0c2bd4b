"""A scripted model behind the OpenAI and Anthropic streaming protocols, on loopback."""

import itertools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LAST_WORDS = "That is all."


class ModelServer:
    """Each step is a text, or a call as `{"name": ..., "args": ...}`. A host's side questions use up none."""

    def __init__(self):
        self.requests = []
        self._steps = iter(())
        self._ids = itertools.count()
        model = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self._send("application/json", "{}")

            do_HEAD = do_GET

            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if not request.get("stream"):
                    return self._send("application/json", '{"input_tokens": 1}')
                step, id_ = model._next(request), f"call{next(model._ids)}x"
                events = (openai_events if "/chat/" in self.path else anthropic_events)(step, id_)
                return self._send("text/event-stream", "".join(f"{event}\n\n" for event in events))

            def _send(self, kind, text):
                self.send_response(200)
                self.send_header("Content-Type", kind)
                self.end_headers()
                self.wfile.write(text.encode())

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def script(self, steps):
        self._steps, self.requests = iter(steps), []

    def _next(self, request):
        if not request.get("tools"):
            return "Fine."
        self.requests.append(request)
        return next(self._steps, LAST_WORDS)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def openai_events(step, id_):
    delta, reason = {"role": "assistant", "content": step}, "stop"
    if not isinstance(step, str):
        function = {"name": step["name"], "arguments": json.dumps(step["args"])}
        calls = [{"index": 0, "id": id_, "type": "function", "function": function}]
        delta, reason = {"role": "assistant", "tool_calls": calls}, "tool_calls"
    for choice in ({"delta": delta, "finish_reason": None}, {"delta": {}, "finish_reason": reason}):
        chunk = {"id": id_, "object": "chat.completion.chunk", "model": "m", "choices": [{"index": 0, **choice}]}
        yield f"data: {json.dumps(chunk)}"
    yield "data: [DONE]"


def anthropic_events(step, id_):
    block, delta, reason = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}, "end_turn"
    if not isinstance(step, str):
        block, reason = {"type": "tool_use", "id": f"toolu_{id_}", "name": step["name"], "input": {}}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step["args"])}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{id_}", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    for event in (
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ):
        yield f"event: {event['type']}\ndata: {json.dumps(event)}"
