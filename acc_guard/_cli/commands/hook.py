"""Defines ``acc-guard hook``, which answers one event of a host.

It stands alone, since every call of an agent loads it.
"""

import importlib
import json
import os
import stat
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from acc_guard._cli.commands import ProtocolCommand
from acc_guard._records.errors import ConfigError, InputError, StoreError
from acc_guard.integrations._hooks import HookPaths

MAX_BYTES = 64_000_000


class Hook(ProtocolCommand):
    example = "acc-guard hook claude-code < event.json"
    details = "A fault exits with 1 and never with 2, which Claude Code takes for a refusal."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("host", choices=("claude-code", "openclaw"), help="its event comes on standard input")

    def main(self, arguments: Namespace) -> int:
        host = importlib.import_module(f"acc_guard.integrations.{arguments.host.replace('-', '_')}._hook")
        if reply := host.reply_to(_read_event(), paths := _paths(arguments)):
            print(json.dumps(reply))
        if paths.url:
            from acc_guard.integrations._hooks import sharing

            sharing.sync_later(paths)
        return 0


def _read_event() -> object:
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("standard input: give the host's event there, as JSON")
    data = sys.stdin.buffer.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"standard input: larger than {MAX_BYTES:,} bytes")
    try:
        event = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"standard input: not JSON: {getattr(error, 'msg', 'it cannot be read')}") from None
    if not isinstance(event, dict):
        raise InputError("standard input: not a JSON object")
    return event


def _paths(arguments: Namespace) -> HookPaths:
    """Return the hook's paths. An unusable store raises nothing, since the host would then run the call unguarded."""
    try:
        paths = _named_paths(arguments)
        if paths.url:
            return _with_rules(paths)
        if not (cause := _folder_fault(paths)):
            return paths
    except ConfigError as error:
        from acc_guard._config.server import without_passwords

        cause = without_passwords(str(error), sys.argv)
    from acc_guard._config.places import locate

    places = locate(os.curdir, arguments.workspace, arguments.agent)
    return _unusable(HookPaths(places.workspace, places.workspace / ".acc-guard", places.named, []), cause)


def _unusable(paths: HookPaths, cause: str) -> HookPaths:
    paths.report(f"The store cannot be used: {cause}. Only reads run, and nothing is learned, until that is mended.")
    return paths._replace(unusable=cause)


def _with_rules(paths: HookPaths) -> HookPaths:
    from acc_guard.integrations._hooks import sharing

    try:
        sharing.insist_on_rules(paths)
    except StoreError as error:
        return _unusable(paths, f"this machine has never had the rules of {error}")
    return paths


def _folder_fault(paths: HookPaths) -> str:
    """Return why a folder's rules cannot be known. One that does not exist yet is a new store, which has none."""
    try:
        if stat.S_ISDIR(paths.store.stat().st_mode):
            return ""
        cause = "a store is a folder, and a file is in its way"
    except FileNotFoundError:
        nearest = next(filter(os.path.lexists, (paths.store, *paths.store.parents)), None)
        return f"{nearest} is a link to a folder that is gone" if nearest and not nearest.exists() else ""
    except OSError as error:
        cause = str(error.strerror)
    # The workspace's own folder cannot be misnamed. If it is unusable, that is a store which cannot be written.
    return "" if paths.store == paths.workspace / ".acc-guard" else f"{paths.store}: {cause}"


def _named_paths(arguments: Namespace) -> HookPaths:
    """Return the places that the arguments name. An installed hook names both in full, and is spared the search."""
    workspace, store = Path(arguments.workspace or ""), Path(arguments.store or "")
    if workspace.is_absolute() and store.is_absolute():
        return HookPaths(workspace, store, arguments.agent, [])
    name = arguments.store or os.environ.get("ACC_GUARD_STORE", "").strip().strip("\"'")
    if name.startswith("$"):
        option = "--store" if arguments.store else "ACC_GUARD_STORE"
        raise ConfigError(f"{option} begins with `$`, so a variable in it has not been expanded")
    from acc_guard._config.places import locate, plugins_store

    places = locate(arguments.store, arguments.workspace, arguments.agent)
    url = (name or plugins_store(places.workspace)) if places.server else None
    return HookPaths(places.workspace, places.store, places.named, [], url=url)
