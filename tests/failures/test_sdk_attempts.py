"""Real SDKs against loopback servers: an error is a rejection only if none of the SDK's requests can have landed."""

import asyncio
import json
import smtplib
import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from acc_guard import classify
from acc_guard._failures.classify import classify_failure
from acc_guard._records.failure import Reach
from tests.failures.test_real_errors import raised

pytestmark = pytest.mark.slow

REJECTED, UNKNOWN, OTHER = Reach
LOST = None
LIMITED = (429, {"retry-after-ms": "1"}, {"ok": False, "error": {"message": "Rate limit reached"}})
BROKEN = (500, {"retry-after-ms": "1"}, {})


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
def start():
    with ExitStack() as stack:

        def start(server):
            stack.enter_context(server)
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return server.server_address[1]

        yield start


@pytest.fixture
def serve(start):
    """Starts a server that gives these replies in turn and repeats the last, and returns its URL."""

    def serve(*replies):
        script = list(replies)

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                self.rfile.read(int(self.headers.get("content-length") or 0))
                if reply := script.pop(0) if len(script) > 1 else script[0]:
                    status, headers, body = reply
                    data = json.dumps(body).encode()
                    self.send_response(status)
                    for pair in {"content-type": "application/json", "content-length": len(data), **headers}.items():
                        self.send_header(*pair)
                    self.end_headers()
                    self.wfile.write(data)

            do_GET = do_POST

            def log_message(self, *args):
                pass

        return f"http://127.0.0.1:{start(ThreadingHTTPServer(('127.0.0.1', 0), Handler))}"

    return serve


@pytest.fixture
def unheard():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound.getsockname()[1]}"


def judged(function, *args, **options):
    failure = classify(raised(function, *args, **options))
    return failure.reach, failure.method


@pytest.mark.parametrize(("retries", "reach"), [(0, REJECTED), (1, UNKNOWN)])
def test_stainless_clients(serve, retries, reach):
    options = {"base_url": serve(LIMITED), "api_key": "x", "max_retries": retries}
    with pytest.importorskip("openai").OpenAI(**options) as client:
        assert judged(client.batches.cancel, "b") == (reach, "POST")


@pytest.mark.parametrize(("retries", "reach"), [(0, REJECTED), (1, UNKNOWN)])
def test_boto3(serve, unheard, retries, reach):
    boto3, config = (
        pytest.importorskip("boto3"),
        pytest.importorskip("botocore.config").Config(retries={"max_attempts": retries}),
    )
    keys = {"region_name": "us-east-1", "aws_access_key_id": "a", "aws_secret_access_key": "b", "config": config}
    for url in (serve((400, {}, {"__type": "ThrottlingException", "message": "Rate exceeded"})), f"http://{unheard}"):
        sqs = boto3.client("sqs", endpoint_url=url, **keys)
        assert judged(sqs.send_message, QueueUrl=f"{url}/q", MessageBody="x") == (reach, "POST")
        assert judged(sqs.list_queues)[1] == "GET"
        sqs.close()


def test_slack(serve, unheard):
    client = pytest.importorskip("slack_sdk").WebClient
    limited = (429, {"retry-after": "1"}, {"ok": False, "error": "ratelimited"})

    def post(url, **options):
        return judged(client("x", base_url=f"{url}/", **options).chat_postMessage, channel="c", text="t")

    assert post(serve(LOST, limited)) == (OTHER, "POST")
    assert post(serve(limited), retry_handlers=[]) == (REJECTED, "POST")
    assert post(f"http://{unheard}") == (UNKNOWN, "POST")
    assert post(serve((200, {}, {"ok": False, "error": "fatal_error"}))) == (UNKNOWN, "POST")
    assert judged(client("x", base_url=f"{serve(limited)}/").conversations_list)[1] == "GET"


def test_stripe(serve, unheard):
    stripe = pytest.importorskip("stripe")

    def create(url, retries):
        client = stripe.StripeClient("x", base_addresses={"api": url}, max_network_retries=retries)
        return judged(client.v1.customers.create)

    assert create(serve(LIMITED), 0) == (REJECTED, "POST")
    assert create(serve(LOST, LIMITED), 1) == (OTHER, "POST")
    assert create(f"http://{unheard}", 1) == (UNKNOWN, "POST")


@pytest.mark.parametrize(("first", "reach"), [(LIMITED, REJECTED), (LOST, UNKNOWN), (BROKEN, UNKNOWN)])
@pytest.mark.parametrize("raise_on_status", [True, False])
def test_requests_with_retries(serve, first, reach, raise_on_status):
    requests, urllib3 = pytest.importorskip("requests"), pytest.importorskip("urllib3")
    retry = urllib3.Retry(2, allowed_methods=None, status_forcelist=[429, 500], raise_on_status=raise_on_status)
    with requests.Session() as session:
        session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retry))
        assert judged(lambda: session.post(serve(first, LIMITED)).raise_for_status()) == (reach, "POST")


def test_pygithub(serve):
    client, url = pytest.importorskip("github").Github, serve((401, {}, {"message": "Bad credentials"}))
    for options, reach in (({"retry": None}, REJECTED), ({}, OTHER)):
        with client(base_url=url, **options) as github:
            assert judged(github.get_user().create_repo, "x") == (reach, "POST")


def test_urllib3(serve, unheard):
    with pytest.importorskip("urllib3").PoolManager() as pool:
        assert judged(pool.request, "POST", f"http://{unheard}") == (REJECTED, "POST")
        assert judged(pool.request, "POST", serve((303, {"location": f"http://{unheard}"}, {}))) == (UNKNOWN, "POST")
        assert classify_failure(pool.request("POST", serve((303, {"location": "/x"}, {}), LIMITED))).reach is UNKNOWN


@pytest.mark.parametrize("library", ["httpx", "httpx2"])
@pytest.mark.parametrize(("status", "reach"), [(302, UNKNOWN), (303, UNKNOWN), (307, REJECTED)])
def test_redirects(serve, unheard, library, status, reach):
    url = serve((status, {"location": f"http://{unheard}"}, {}))
    assert judged(pytest.importorskip(library).post, url, follow_redirects=True) == (reach, "POST")


def test_a_post_answered_with_see_other_may_have_landed(serve):
    response = pytest.importorskip("httpx").post(serve((303, {"location": "/receipt"}, {})))
    assert judged(response.raise_for_status) == (UNKNOWN, "POST")


@pytest.mark.parametrize("reraise", [True, False])
@pytest.mark.parametrize(("attempts", "reach"), [(1, REJECTED), (2, UNKNOWN)])
def test_tenacity(serve, reraise, attempts, reach):
    tenacity, httpx, url = pytest.importorskip("tenacity"), pytest.importorskip("httpx"), serve(LIMITED)
    retry = tenacity.retry(stop=tenacity.stop_after_attempt(attempts), reraise=reraise)

    def post():
        httpx.post(url).raise_for_status()

    async def post_async():
        post()

    assert judged(retry(post)) == (reach, "POST")
    assert judged(asyncio.run, retry(post_async)()) == (reach, "POST")


def test_gql(serve):
    gql, transport = pytest.importorskip("gql"), pytest.importorskip("gql.transport.requests").RequestsHTTPTransport
    errors = [{"message": "API rate limit exceeded"}]
    for data, reach in ((None, REJECTED), ({"a": 1, "b": None}, UNKNOWN)):
        client = gql.Client(transport=transport(serve((200, {}, {"data": data, "errors": errors}))))
        assert judged(client.execute, gql.gql("mutation { a b }")) == (reach, "POST")


@pytest.mark.parametrize(
    ("code", "reach"),
    [
        *((code, UNKNOWN) for code in ("INTERNAL", "UNKNOWN", "CANCELLED", "DATA_LOSS", "DEADLINE_EXCEEDED")),
        *((code, REJECTED) for code in ("UNAUTHENTICATED", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED")),
        ("INVALID_ARGUMENT", REJECTED),
        ("UNAVAILABLE", UNKNOWN),
        ("ALREADY_EXISTS", OTHER),
    ],
)
def test_grpc(code, reach):
    grpc, google = pytest.importorskip("grpc"), pytest.importorskip("google.api_core.exceptions")
    handler = grpc.unary_unary_rpc_method_handler(lambda _, context: context.abort(grpc.StatusCode[code], "sorry"))
    server = grpc.server(ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("s", {"m": handler})])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
        error = raised(channel.unary_unary("/s/m"), b"", timeout=20)
    server.stop(0)
    assert [classify(form).reach for form in (error, str(error), google.from_grpc_error(error))] == [reach] * 3


def test_grpc_without_a_connection(unheard):
    grpc, google = pytest.importorskip("grpc"), pytest.importorskip("google.api_core.exceptions")
    with grpc.insecure_channel(unheard) as channel:
        error = raised(channel.unary_unary("/s/m"), b"", timeout=20)
    assert [classify(form).reach for form in (error, google.from_grpc_error(error))] == [REJECTED] * 2


@pytest.mark.parametrize(("first", "reach"), [("TooManyRequests", REJECTED), ("ServiceUnavailable", UNKNOWN)])
def test_google_retries(first, reach):
    google, retry = pytest.importorskip("google.api_core.exceptions"), pytest.importorskip("google.api_core.retry")
    errors = [getattr(google, first)("sorry"), google.PermissionDenied("sorry")]

    @retry.Retry(initial=0.001)
    def call():
        raise errors.pop(0)

    assert judged(call)[0] is reach


@pytest.mark.parametrize(
    ("step", "reply", "transient", "reach"),
    [
        ("MAIL", "421 4.7.0 Service not available, closing connection", True, REJECTED),
        ("RCPT", "450 4.2.0 Greylisted", True, REJECTED),
        ("RCPT", "550 No such user", False, REJECTED),
        (".", "451 Try again later", True, REJECTED),
        (".", "554 5.7.1 Refused as spam", False, REJECTED),
        (".", None, True, UNKNOWN),
        ("QUIT", "421 4.7.0 Rate limit reached", True, UNKNOWN),
    ],
)
def test_smtp(start, step, reply, transient, reach):
    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 hello\r\n")
            replies = {"DATA": "354 go on", "QUIT": "221 bye", step: reply}
            for line in self.rfile:
                command = line.decode().strip()[:4].upper()
                if (answer := replies.get(command, "250 ok")) is None:
                    return
                if command != "BODY":
                    self.wfile.write(f"{answer}\r\n".encode())

    def send():
        port = start(socketserver.TCPServer(("127.0.0.1", 0), Handler))
        with smtplib.SMTP("127.0.0.1", port, local_hostname="me", timeout=20) as smtp:
            smtp.sendmail("a@x.test", ["b@x.test"], "body")

    failure = classify(raised(send))
    assert (failure.transient, failure.reach, failure.method) == (transient, reach, "POST")
