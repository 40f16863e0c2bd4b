"""Tells at a glance whether a pipe may have hidden a mistake, so that a hook seldom has to load the shell's parser."""

_OPENING = 300
_AT_EACH_END = 1500
_SHORT = 3
_COMPLAINTS = ("error", "not ", "unknown", "unrecogni", "usage:")
_BLAMES = (
    *("not found", "not recognized", "not defined", "is not a", "does not contain", "cannot be found", "no such"),
    *("no module", "no rule", "no task", "permission denied", "unknown", "unrecogni", "invalid", "illegal"),
    *("unexpected", "unsupported", "bad ", "missing script", "fatal: "),
)


def may_hide_mistake(command: str, output: str) -> bool:
    if "|" not in command:
        return False
    opening = output[:_OPENING].lstrip().lower()
    if not (opening.partition(" ")[0].endswith(":") or any(word in opening for word in _COMPLAINTS)):
        return False
    ends = f"{output[:_AT_EACH_END]}\n{output[-_AT_EACH_END:]}".lower()
    return output.strip().count("\n") < _SHORT or any(word in ends for word in _BLAMES)
