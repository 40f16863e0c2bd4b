from concurrent.futures import Future

import pytest

from acc_guard._failures.classify import classify_failure, output_of
from acc_guard._failures.control_flow import is_control_flow
from acc_guard._failures.returned import is_failure
from acc_guard._records.failure import Reach


def explode(*args):
    raise RuntimeError("do not look")


class HostileError(Exception):
    __str__ = __repr__ = __getattr__ = explode
    response = status_code = property(explode)


class Hostile:
    __str__ = __repr__ = __getattr__ = __bool__ = __len__ = __eq__ = explode


class HostileDict(dict):
    items = keys = get = __iter__ = explode


def cyclic_error():
    one, two = ValueError("one"), ValueError("two")
    one.__cause__, two.__cause__ = two, one
    return one


def cyclic_dict():
    value = {"error": "bad", (1, 2): {3}, "big": 10**5000, "nan": float("nan")}
    value["cause"] = value["data"] = [value, value]
    return value


ODD = {
    "hostile error": HostileError,
    "hostile object": Hostile,
    "hostile dict": lambda: HostileDict(error="x"),
    "hostile field": lambda: {"error": Hostile(), "status": Hostile()},
    "cyclic error": cyclic_error,
    "cyclic dict": cyclic_dict,
    "huge": lambda: ValueError("a" * 10_000_000),
    "huge lines": lambda: "error: x\n" * 1_000_000,
    "wide": lambda: {str(number): number for number in range(100_000)},
    "deep": lambda: "[" * 50_000 + "]" * 50_000,
    "surrogate": lambda: ValueError("bad \ud800 half"),
    "escaped surrogate": lambda: '{"error": "bad \\ud800 half"}',
    "bytes": lambda: b"\xff\x00error",
    "empty": str,
    "none": lambda: None,
}


@pytest.mark.parametrize("make", ODD.values(), ids=ODD)
def test_anything_can_be_read_as_a_failure_or_an_argument(make):
    value = make()
    for failure in (classify_failure(value), classify_failure("failed", arguments={"x": value, "token": value})):
        assert len(failure.signature) == 16
        assert len(failure.message) <= 500
        assert failure.message.isprintable()
        assert failure.reach is not Reach.REJECTED
    assert len(output_of(value).encode()) <= 3 * 16000
    assert isinstance(is_failure(value), bool)


def test_a_retry_error_is_read_through_its_last_attempt():
    error = type("RetryError", (Exception,), {})("RetryError[<Future>]")
    error.last_attempt = Future()
    assert classify_failure(error).cause == "unknown"
    error.last_attempt.set_exception(ConnectionRefusedError("Connection refused"))
    # Its earlier attempts are lost, and one of them may have landed.
    assert (classify_failure(error).cause, classify_failure(error).reach) == ("connection_refused", Reach.UNKNOWN)


def test_a_hostile_exception_is_not_control_flow():
    assert not is_control_flow(HostileError())
