"""Finds a redirect that an HTTP client followed and then forgot.

When a POST is answered with a redirect and the next request fails, the exception describes a refused GET, although the
POST has landed. Only the client's own frame in the traceback still knows.
"""

import traceback
from itertools import islice

from acc_guard._failures.foreign import attempt, attribute

# The package and function that follow redirects, and the variable that holds what came before.
_FOLLOWERS = {
    ("httpx", "_send_handling_redirects"): "history",
    ("requests", "resolve_redirects"): "hist",
    ("aiohttp", "_request"): "history",
    ("urllib", "http_error_302"): "req",
}


def redirected(error: BaseException) -> list[object]:
    """The responses, or for urllib the requests, that were redirected before this exception."""
    found: list[object] = []
    for frame, _ in islice(traceback.walk_tb(attribute(error, "__traceback__")), 500):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if variable := _FOLLOWERS.get((package, frame.f_code.co_name)):
            earlier = frame.f_locals.get(variable)
            found += earlier if isinstance(earlier, list) else [earlier]
    return [earlier for earlier in found if earlier is not None]


def method_of(source: object) -> object:
    """The HTTP method of a request, or of the request behind a response or an exception."""
    if callable(get_method := attribute(source, "get_method")):
        return attempt(get_method, None)
    return attribute(attribute(source, "request", "request_info"), "method") or attribute(source, "method")
