"""A real HTTP server that takes payments. It knows no idempotency key, so each request that it takes is a payment."""

import json
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any, Literal

import httpx


@dataclass(frozen=True)
class Fault:
    """What happens to the first request to pay an invoice."""

    name: str
    is_paid: bool
    reply: int | Literal["never", "closed", "cut"] = 200
    mail: int = 200
    """The status of the tool's second request, which mails a receipt."""
    lags: bool = False
    """The first look-up does not show the payment yet."""
    on_arrival: Callable[[], object] | None = None


class Bank(HTTPServer):
    """It serves one request at a time, so a look-up sees all that was sent before it."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.faults: dict[str, Fault] = {}
        self.payments: list[dict[str, str]] = []
        self.requests = Counter[tuple[str, str]]()

    def open_invoice(self, fault: Fault) -> str:
        invoice = f"A-{len(self.faults) + 101}"
        self.faults[invoice] = fault
        return invoice

    def times_paid(self, invoice: str) -> int:
        return len(httpx.get(f"{self.url}/books/{invoice}", timeout=60, trust_env=False).json())


_NO_FAULT = Fault("None", is_paid=True)


class _Handler(BaseHTTPRequestHandler):
    server: Bank

    def do_GET(self) -> None:
        route, invoice, fault = self._read_request()
        found = [each for each in self.server.payments if each["invoice"] == invoice]
        self._reply(200, json.dumps([] if fault.lags and route == "payments" else found))

    def do_POST(self) -> None:
        route, invoice, fault = self._read_request()
        if route == "mail":
            self._reply(fault.mail, "{}")
            return
        if fault.on_arrival:
            fault.on_arrival()
        payment = {"id": f"pay_{len(self.server.payments) + 1}", "invoice": invoice}
        if fault.is_paid:
            self.server.payments.append(payment)
        if fault.reply == "never":
            with suppress(ConnectionError):
                self.rfile.read(1)  # Until the client gives up.
        elif fault.reply == "cut":
            self._reply(200, json.dumps(payment)[:5])
        elif fault.reply != "closed":
            self._reply(fault.reply, json.dumps(payment) if fault.reply == 200 else "")

    def _read_request(self) -> tuple[str, str, Fault]:
        _, route, invoice = self.path.split("/")
        self.server.requests[key := (self.command + route, invoice)] += 1
        return route, invoice, self.server.faults[invoice] if self.server.requests[key] == 1 else _NO_FAULT

    def _reply(self, status: int, body: str) -> None:
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *args: Any, **kwargs: Any) -> None:
        pass


@contextmanager
def serving() -> Iterator[Bank]:
    with Bank() as bank:
        threading.Thread(target=bank.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield bank
        finally:
            bank.shutdown()
