"""Write docs/cli.md from the table of commands. Run it after changing a command; a test fails while the page is old."""

from pathlib import Path

from acc_guard._cli import Parser
from acc_guard._cli.commands import Entry
from acc_guard._cli.help import groups

PAGE = Path(__file__).parents[1] / "docs" / "cli.md"

_OPENING = """\
# The command line

<!-- This page is written by `python .ci/cli_page.py`. Edit that script or the commands, and not the page. -->

Use `acc-guard` to see what has failed, to settle a write that is held, to run the checks, and to manage what the guard
remembers. `python -m acc_guard` is the same program. Run it in your agent's workspace:

```sh
acc-guard status                   # What has failed, healed and been learned.
acc-guard writes --state unknown   # The writes that wait for you.
acc-guard writes settle --help     # One command's flags, example and JSON fields.
```

It is safe to run beside live agents, which see a change to a fix or a rule within 5 seconds. [Concepts](concepts.md)
explains the words on this page.

## Options of every command

These may stand before or after the command.

- `--store DIR|URL` names the store's folder, or the URL of a shared store. The default is `ACC_GUARD_STORE`, or else
  `.acc-guard` in the workspace.
- `--workspace DIR` names the agent's folder. The default is `ACC_GUARD_WORKSPACE`, or else the nearest folder upward
  that has a store or settings, or else the working directory.
- `--agent NAME` names the agent whose settings and memory are used. By default it is [detected](configuration.md).
- `--json` prints the result as one JSON object.

A command that only reads creates no store, except that `recall` makes its search index there. With the setting
`team_mode` and no agent named, `status`, `report`, `patterns show`, `mine review` and `sync` cover every agent.
`export` and `import` always do.

A flag means the same wherever it appears:

- `--dry-run` shows what the command would change, and changes nothing.
- `--remove` takes out what `install` or `schedule` has added. Unless you ask for a dry run, both act at once.
- `--limit N` stops after N items, but `writes` always lists every open write.
- `--scope SCOPE` names one [scope](privacy.md), such as one of your customers. Without it, most lists show every
  scope. Counts and rules are the same in all scopes.
- `--fix` repairs what a check finds.

You may shorten an `ID` to any unique beginning. A `PATTERN` is a pattern's id, name or signature. In place of a file,
`-` means standard input or standard output.

## Exit codes

| Code | Meaning |
|---|---|
| 0 | All is well. This includes a store that does not exist yet, and a reader that closes the pipe. |
| 1 | A check has failed, or `doctor` has found an error. |
| 2 | The usage is wrong, the input cannot be read, or the store cannot be used. One line on standard error says why. |
| 130 | You pressed Ctrl-C. |

`hook` exits with 1 on any fault, because Claude Code takes 2 for a refusal. A damaged record causes a warning on
standard error, and the command goes on without it.

## JSON output

`acc-guard COMMAND --help` lists the fields that `--json` prints. There, `{...}` is an object, `[...]` is a list, and
`<name>` stands for fields that are listed below it. The fields are stable, though a later release may add fields and
values. Times are in UTC, in ISO 8601. An `export` to standard output stays JSON Lines, and `hook` and `mcp` keep their
protocols.
"""

_GROUPS = {
    "Daily": (
        "Daily work",
        "See [writes](writes.md), [checks](checks.md) and [audit](audit.md). A command that has subcommands runs the "
        "first of them\nwhen you name none, so `acc-guard writes` is `acc-guard writes list`.",
    ),
    "Records": (
        "Patterns, rules and memory",
        "See [patterns](patterns.md), [memory](memory.md), [privacy](privacy.md) and [moving](moving.md).",
    ),
    "Care": ("Caring for a store", "See [corrections](corrections.md) and [operations](operations.md)."),
    "Hosts": ("Hosts", "See [other hosts](other-hosts.md)."),
}


def page() -> str:
    parts = [_OPENING]
    for group, entries in groups().items():
        title, introduction = _GROUPS[group]
        parts += [f"## {title}\n\n{introduction}\n", *map(_item, entries)]
    return "\n".join(parts)


def _item(entry: Entry) -> str:
    command, parser = entry.load(), Parser(entry.words)
    command.add_arguments(parser)
    usage = " ".join(parser.format_usage().split()).removeprefix("usage: acc-guard ")
    return f"- **`{usage}`**\\\n  {entry.summary}.\\\n  Example: `{command.example}`\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
