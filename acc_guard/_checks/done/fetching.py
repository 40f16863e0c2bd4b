"""Asking whether a claimed URL answers. Only when the user has turned that on: a model chose the address."""

import http.client
import urllib.request

_TIMEOUT = 5


def answers(url: str) -> bool:
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT) as response:
            return bool(response.status < 400)
    except (OSError, ValueError, http.client.HTTPException):
        return False
