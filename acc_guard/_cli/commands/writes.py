"""Defines the commands that list the ledger's writes and settle the unknown ones.

``status`` and the report show those too.
"""

from argparse import ArgumentParser, Namespace

from acc_guard._cli.commands import Command
from acc_guard._cli.context import Context
from acc_guard._cli.options import add_limit, add_scope
from acc_guard._cli.screen import Screen
from acc_guard._cli.streams import tell
from acc_guard._cli.wording import HOW_TO_SETTLE
from acc_guard._records.call import STATES, WriteRecord, digest_of_scope
from acc_guard._records.codec import Json, to_json
from acc_guard._records.errors import StoreError
from acc_guard._text import counted

_CLOSED_LISTED = 20
_UNKNOWN_LISTED = 10


class ListWrites(Command):
    example = "acc-guard writes --state unknown"
    details = """
        The list covers every agent on the store. It has all unknown and running writes, and then the latest others.
        On a shared store it asks the server, and exits with 2 while that is away.
    """
    json_fields = "total (before --limit), writes [<write>]"
    is_offline = True  # The ledger is read on the server itself, and not in this machine's copy.

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--state", choices=STATES, help="only these; the unknown ones wait to be settled")
        add_limit(parser, "how many done or rejected writes to list after the open ones", _CLOSED_LISTED)
        add_scope(parser, "only this scope's writes; default: all")

    def run(self, context: Context, arguments: Namespace) -> Json:
        writes = [write for write in _stored_writes(context) if arguments.state in (None, write.state)]
        shown = writes[: sum(write.is_open for write in writes) + arguments.limit]
        if not (writes or context.store_exists or context.places.server):
            tell(f"There is no store at {context.places.store_name} yet.")
        return {"total": len(writes), "writes": list(map(_write_json, shown))}

    def show(self, screen: Screen, result: Json) -> None:
        if not (writes := result["writes"]):
            screen.say("No writes found.")
            return
        screen.writes(writes)
        if hidden := result["total"] - len(writes):
            screen.remark(f"Not shown: {counted(hidden, 'earlier write')}. Raise `--limit` to see more.")
        if unknown := [write for write in writes if write["state"] == "unknown"]:
            screen.remark(f"{HOW_TO_SETTLE}, then run:")
            for flag in ("--happened", "--not-happened"):
                screen.command(f"acc-guard writes settle {'ID' if unknown[1:] else unknown[0]['id']} {flag}")


class SettleWrite(Command):
    example = "acc-guard writes settle w-3f9a1c07be42 --not-happened"
    details = """
        A write is unknown when nobody can tell whether it took effect, as after a timeout or a crash. Look it up in
        the service that it went to, and then say what you found.

        Settling sends nothing, and running agents see it at once. To correct a mistake, settle the write again. A
        write whose process is still running it cannot be settled.
    """
    json_fields = "write <write>, was (its state before)"
    is_offline = True  # The ledger is changed on the server itself, and not in this machine's copy.

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("id", metavar="ID", help="a write's id, or the start of it")
        add = parser.add_mutually_exclusive_group(required=True).add_argument
        add("--happened", action="store_true", help="it took effect, so a repeat is told that it is done")
        add("--not-happened", action="store_true", help="it did not, so a repeat runs")

    def run(self, context: Context, arguments: Namespace) -> Json:
        before = context.find(arguments.id, _stored_writes(context), "write")
        settled = context.ledger.settle(before.id, happened=arguments.happened)
        return {"write": _write_json(settled), "was": before.state}

    def show(self, screen: Screen, result: Json) -> None:
        write = result["write"]
        screen.writes([write])
        outcome = (
            "happened. An agent that repeats it is told that it is done."
            if write["state"] == "done"
            else "not happened. It is not sent now, but an agent that repeats it may run it."
        )
        screen.remark(f"It was {result['was']}, and is settled as {outcome}")


def _stored_writes(context: Context) -> list[WriteRecord]:
    """Return the unknown writes, the running ones and then the rest, each with the latest first."""
    try:
        found = context.ledger.all(context.damaged)
    except StoreError as error:
        raise StoreError(f"the ledger of writes cannot be read: {error}") from None
    if (scope := context.repository.scope) is not None:
        found = [write for write in found if write.scope == digest_of_scope(scope)]
    return sorted(found, key=lambda write: (write.state != "unknown", not write.is_open))


def _write_json(record: WriteRecord) -> Json:
    write = record.public()
    return {name: to_json(getattr(write, name)) for name in ("id", "tool", "summary", "state", "at", "conversation")}


def unknown_writes(context: Context) -> Json:
    """Return the latest unknown writes. An unreadable ledger has no total, so that it cannot pass for empty."""
    try:
        unknown = [write for write in _stored_writes(context) if write.state == "unknown"]
    except StoreError as error:
        return {"total": None, "writes": [], "error": str(error)}
    return {"total": len(unknown), "writes": list(map(_write_json, unknown[:_UNKNOWN_LISTED])), "error": None}
