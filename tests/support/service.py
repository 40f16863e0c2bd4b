"""A real HTTP server on loopback whose answers are scripted."""

import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

HANG = "hang"
"""The request is counted, and never answered."""


class Service:
    def __init__(self):
        self.hits = Counter()
        self._answers = {}
        self._lock = threading.Lock()
        self._closing = threading.Event()
        service = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.rfile.read(int(self.headers.get("Content-Length", 0)))
                answer = service._next(self.path.partition("?")[0])
                if answer == HANG:
                    service._closing.wait(30)
                    return
                status, headers = answer if isinstance(answer, tuple) else (answer, {})
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(b"fine" if status < 400 else b"")

            do_POST = do_DELETE = do_GET

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self._client = httpx.Client(base_url=self.url, trust_env=False, verify=False)

    def answer(self, path, *answers):
        """Each answer is a status, a status with headers, or HANG. The last one repeats."""
        self._answers[path] = answers

    def reset(self):
        self.hits.clear()
        self._answers.clear()

    def call(self, method, path, **params):
        timeout = httpx.Timeout(20, read=0.5) if HANG in self._answers.get(path, ()) else 20
        return self._client.request(method, path, params=params, timeout=timeout).raise_for_status().text

    def _next(self, path):
        with self._lock:
            answers = self._answers.get(path, (200,))
            self.hits[path] += 1
            return answers[min(self.hits[path], len(answers)) - 1]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._client.close()
        self._server.shutdown()
        self._server.server_close()
