"""``acc-guard recall``."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from acc_guard import _text
from acc_guard._cli import options
from acc_guard._guard import views
from acc_guard._records.errors import InputError

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json

MAX_BYTES = 1_000_000
_MAX_HITS = 1000
_SKIPS_SHOWN = 5


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("error", metavar="TEXT", nargs="+", help="the error's text; - for standard input")
    parser.add_argument("--limit", metavar="N", type=options.whole, default=5, help="only the first N hits; default: 5")
    options.add_agents_scope(parser, "only what this scope may read; default: all scopes")


def run(context: Context, arguments: Namespace) -> Json:
    from acc_guard._config.settings import load_settings
    from acc_guard._failures.classify import classify_failure
    from acc_guard._guard.views import known_about
    from acc_guard._workspace import evidence

    places, scope = context.places, context.repository.scope
    failure = classify_failure(_error(arguments.error))
    refreshed = evidence.refresh(places.workspace, places.store, load_settings(places.workspace, places.name, None))
    hits = evidence.recall(places.workspace, places.store, failure, min(arguments.limit, _MAX_HITS), scope)
    return {
        **known_about(failure, context.repository, arguments.limit),
        "files_indexed": refreshed.files,
        "hits": views.of_recalled(hits),
        "passed_over": [skip._asdict() for skip in refreshed.skipped],
    }


def show(screen: Screen, result: Json) -> None:
    from acc_guard._failures import escape

    hits, files, skipped = result["hits"], result["files_indexed"], result["passed_over"]
    if is_known := result["fixes"] or result["lessons"]:
        screen.heading("In the store")
    for fix in result["fixes"]:
        screen.say(f"Fix {fix['id']} for `{fix['tool']}` ({fix['status']}): {fix['description']}", indent=2)
    for lesson in result["lessons"]:
        screen.say(f"Lesson: {lesson}", indent=2)
    if not (files or is_known):
        screen.say("There is nothing to search: no text file lies under the setting evidence.roots.")
    elif not (is_known or any(hit["best"] for hit in hits)):
        screen.say(f"No earlier fix found in {_text.number(files, 'file')}.")
    for hit in hits:
        kind = "best fix" if hit["best"] else "fix" if hit["has_fix"] else "related"
        screen.heading(f"{escape.line(hit['file'])}:{hit['line']} ({kind})")
        screen.say(escape.line(hit["text"]), indent=2)
    if skipped:
        screen.heading("Not searched")
    for skip in skipped[:_SKIPS_SHOWN]:
        screen.say(escape.line(f"{skip['place']}: {skip['reason']}"), indent=2)
    if len(skipped) > _SKIPS_SHOWN:
        screen.say(f"and {len(skipped) - _SKIPS_SHOWN} more, which --json lists", indent=2)


def _error(words: list[str]) -> str:
    from acc_guard._text import decode_prose

    text = " ".join(words)
    if words == ["-"]:
        data = sys.stdin.buffer.read(MAX_BYTES + 1) if sys.stdin else b""
        if len(data) > MAX_BYTES:
            raise InputError(f"standard input: larger than {MAX_BYTES:,} bytes; give only the error")
        text = decode_prose(data)
    if not text.strip():
        raise InputError(f"{'standard input' if words == ['-'] else 'TEXT'}: empty; give the error's text")
    return text
