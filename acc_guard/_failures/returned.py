"""Tells a returned error from a result."""

import json


def is_failure(result: object) -> bool:
    if isinstance(result, str):
        if result.startswith("{"):
            try:
                return is_failure(json.loads(result))
            except ValueError:
                return False
        return len(result) < 500 and result.startswith("Error")
    if isinstance(result, dict):
        get = result.get
        return bool(get("error") or get("isError") or get("exit_code")) or False in (get("ok"), get("success"))
    status = getattr(result, "status_code", None)
    return (isinstance(status, int) and status >= 400) or bool(getattr(result, "returncode", 0))
