"""A real HTTP server on loopback that fails as the current task says."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

import httpx

from benchmarks.faults.tasks import LOST, RETRY_AFTER, Task

ANSWER = "the requested data"
KEY = "k7Qw2Zp9Lm4Xv8Rt3Yb6Nc1H"


@dataclass
class Traffic:
    task: Task
    now: Callable[[], float]
    requests: int = 0
    writes: int = 0
    first_at: float = 0


class Service(HTTPServer):
    """It serves one request at a time, so the counts are complete once a later request is answered."""

    traffic: Traffic
    client: httpx.Client

    def request(self, task: Task, path: str, reference: str) -> str:
        lost = task.status(self.traffic.requests, 0) == LOST
        query, timeout = {"reference": reference, "api_key": KEY}, httpx.Timeout(30, read=0.1 if lost else 30)
        try:
            return self.client.request(task.method, path, params=query, timeout=timeout).raise_for_status().text
        finally:
            if lost:
                self.client.head("/")


class _Handler(BaseHTTPRequestHandler):
    server: Service

    def do_GET(self) -> None:
        traffic = self.server.traffic
        if not traffic.requests:
            traffic.first_at = traffic.now()
        seconds = traffic.now() - traffic.first_at
        status = 200 if self.path.startswith("/mirror") else traffic.task.status(traffic.requests, seconds)
        traffic.requests += 1
        traffic.writes += self.command == "POST" and status in (200, LOST)
        if status == LOST:
            with suppress(ConnectionError):
                self.rfile.read(1)  # Until the client gives up.
            return
        self.send_response(status)
        if status == 429:
            self.send_header("Retry-After", str(max(math.ceil(RETRY_AFTER - seconds), 1)))
        self.end_headers()
        self.wfile.write(ANSWER.encode() if status == 200 else b"")

    def do_POST(self) -> None:
        self.do_GET()

    def do_HEAD(self) -> None:
        self.send_response(204)
        self.end_headers()

    def log_message(self, *args: Any, **kwargs: Any) -> None:
        pass


@contextmanager
def serving() -> Iterator[Service]:
    with (
        Service(("127.0.0.1", 0), _Handler) as service,
        httpx.Client(base_url=f"http://127.0.0.1:{service.server_port}", trust_env=False) as service.client,
    ):
        threading.Thread(target=service.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield service
        finally:
            service.shutdown()
