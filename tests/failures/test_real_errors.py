"""Exceptions from real clients, programs and databases."""

import asyncio
import json
import socket
import sqlite3
import subprocess
import sys
import threading
import urllib.request
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import aiohttp
import httpx
import pytest
import requests

from acc_guard._failures.classify import classify_failure, output_of
from acc_guard._failures.returned import is_failure
from acc_guard._records.failure import Reach


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length") or 0))
        what = self.path.split("?")[0].split("/")[1]
        if what == "hang":
            self.server.finished.wait(30)
        elif what == "cut":
            self.answer(200, b"{", {"Content-Length": "500"})
        elif what == "redirect":
            self.answer(303, b"", {"Location": "/429"})
        elif what == "moved":
            self.answer(303, b"", {"Location": f"http://127.0.0.1:{self.path.split('/')[2]}/"})
        elif what == "quota":
            self.answer(429, json.dumps({"error": {"message": "You exceeded your current quota"}}).encode())
        elif what != "drop":
            self.answer(int(what), b"no", {"Retry-After": "3"} if what == "429" else {})

    do_GET = do_POST

    def answer(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture(scope="module")
def url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.finished = threading.Event()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.finished.set()
        server.shutdown()


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


def with_httpx(url, timeout):
    httpx.post(url, timeout=timeout, follow_redirects=True).raise_for_status()


def with_async_httpx(url, timeout):
    async def post():
        async with httpx.AsyncClient(timeout=timeout, follow_redirects=True) as client:
            (await client.post(url)).raise_for_status()

    asyncio.run(post())


def with_requests(url, timeout):
    requests.post(url, timeout=timeout).raise_for_status()


def with_urllib(url, timeout):
    with urllib.request.build_opener().open(url, data=b"", timeout=timeout) as response:
        response.read()


def with_aiohttp(url, timeout):
    async def post():
        limits = aiohttp.ClientTimeout(sock_connect=timeout, sock_read=timeout)
        async with aiohttp.ClientSession(timeout=limits, raise_for_status=True) as session, session.post(url) as reply:
            await reply.read()

    asyncio.run(post())


CLIENTS = [with_httpx, with_async_httpx, with_requests, with_urllib, with_aiohttp]
every_client = pytest.mark.parametrize("post", CLIENTS)


def raised(function, *args, **options):
    try:
        function(*args, **options)
    except Exception as error:  # noqa: BLE001
        return error
    pytest.fail("nothing was raised")


@every_client
@pytest.mark.parametrize(
    ("path", "cause", "transient", "reach"),
    [
        ("400", "invalid_arguments", False, Reach.REJECTED),
        ("401/login?timeout=30", "bad_credentials", False, Reach.REJECTED),
        ("404/503", "not_found", False, Reach.REJECTED),
        ("408", "timeout", True, Reach.UNKNOWN),
        ("429", "rate_limit", True, Reach.REJECTED),
        ("500", "server_error", True, Reach.UNKNOWN),
        ("503", "service_unavailable", True, Reach.UNKNOWN),
        ("hang", "timeout", True, Reach.UNKNOWN),
        ("drop", "connection_lost", True, Reach.UNKNOWN),
        ("cut", "connection_lost", True, Reach.UNKNOWN),
    ],
)
def test_http_failures(post, url, path, cause, transient, reach):
    failure = classify_failure(raised(post, f"{url}/{path}", 0.5 if path == "hang" else 20))
    assert (failure.cause, failure.transient, failure.reach) == (cause, transient, reach)
    assert failure.retry_after == (3 if path == "429" else None)


@every_client
def test_a_refused_connection_was_rejected(post):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        failure = classify_failure(raised(post, f"http://127.0.0.1:{unheard.getsockname()[1]}/", 20))
    assert (failure.cause, failure.transient, failure.reach) == ("connection_refused", True, Reach.REJECTED)


@pytest.mark.skipif(sys.platform != "linux", reason="relies on Linux ignoring connections once the backlog is full")
@pytest.mark.parametrize("post", [with_httpx, with_async_httpx, with_requests, with_aiohttp])
def test_a_connect_timeout_was_rejected(post):
    with socket.create_server(("127.0.0.1", 0), backlog=0) as full, socket.create_connection(full.getsockname()):
        failure = classify_failure(raised(post, f"http://127.0.0.1:{full.getsockname()[1]}/", 0.2))
    assert (failure.cause, failure.reach) == ("timeout", Reach.REJECTED)


def test_a_pool_timeout_was_rejected(url):
    with httpx.Client(limits=httpx.Limits(max_connections=1)) as client, client.stream("GET", f"{url}/200"):
        error = raised(client.post, f"{url}/200", timeout=0.05)
    assert classify_failure(error).reach is Reach.REJECTED


@every_client
def test_a_rejection_after_a_redirected_post_is_unknown(post, url):
    assert classify_failure(raised(post, f"{url}/redirect", 20)).reach is Reach.UNKNOWN


@every_client
def test_a_refused_connection_after_a_redirected_post_is_unknown(post, url):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        failure = classify_failure(raised(post, f"{url}/moved/{unheard.getsockname()[1]}", 20))
    assert (failure.cause, failure.reach, failure.method) == ("connection_refused", Reach.UNKNOWN, "POST")


@every_client
def test_one_status_is_one_signature_whatever_the_url(post, url):
    first, second, other = (
        classify_failure(raised(post, f"{url}/{path}", 20)).signature
        for path in ("401/abc", "401/xyz?page=2", "403/abc")
    )
    assert first == second != other


@pytest.mark.parametrize("post", [with_httpx, with_requests])
def test_the_body_states_the_cause(post, url):
    error = raised(post, f"{url}/quota", 20)
    failure = classify_failure(error)
    assert (failure.cause, failure.transient, failure.method) == ("quota_exhausted", False, "POST")
    assert "exceeded your current quota" in output_of(error)


@pytest.mark.parametrize("library", [httpx, requests])
def test_returned_responses(library, url):
    assert not is_failure(library.get(f"{url}/200"))
    response = library.post(f"{url}/429")
    assert is_failure(response)
    failure = classify_failure(response)
    assert (failure.cause, failure.retry_after, failure.method) == ("rate_limit", 3, "POST")
    assert is_failure(repr(response))
    assert classify_failure(repr(response)).cause == "rate_limit"


@pytest.mark.parametrize("library", [httpx, requests])
def test_an_unparsable_answer_got_through(library, url):
    assert classify_failure(raised(library.post(f"{url}/200").json)).reach is Reach.OTHER


def test_streams_are_left_unread(url):
    with requests.get(f"{url}/404", stream=True) as response:
        assert classify_failure(response).cause == "not_found"
        assert response.raw.read() == b"no"
    with httpx.stream("GET", f"{url}/404") as response:
        assert classify_failure(response).cause == "not_found"
        assert b"".join(response.iter_raw()) == b"no"
    with raised(with_urllib, f"{url}/404", 20) as error:
        assert classify_failure(error).cause == "not_found"
        assert error.read() == b"no"


def test_processes():
    command = [sys.executable, "-c", "import acc_no_such_module"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert is_failure(result)
    for failed in (result, repr(result), raised(subprocess.run, command, capture_output=True, check=True)):
        assert classify_failure(failed).cause == "missing_module"
        assert "acc_no_such_module" in output_of(failed)
    slow = raised(subprocess.run, [sys.executable, "-c", "import time; time.sleep(60)"], timeout=0.05)
    assert (classify_failure(slow).cause, classify_failure(slow).reach) == ("command_timeout", Reach.UNKNOWN)


def test_sqlite(tmp_path):
    with closing(sqlite3.connect(tmp_path / "db")) as one, closing(sqlite3.connect(tmp_path / "db", timeout=0)) as two:
        assert classify_failure(raised(one.execute, "select * from captcha")).cause == "not_found"
        one.execute("begin exclusive")
        assert classify_failure(raised(two.execute, "create table t (a)")).cause == "locked"
