"""``acc-guard doctor``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections import Counter
from functools import partial
from typing import TYPE_CHECKING

from acc_guard._cli.wording import FIRST_FAILURE
from acc_guard._text import number

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json
    from acc_guard._records.verdict import Finding

_LISTED = 10
"""Of each code, and of a file's lost keys."""
_HOLD_LOST = (
    "A hold may have been lost, so a write that has already happened could run again. Before the agents go on, "
    "compare their latest writes with the services, and settle those that `acc-guard writes --state unknown` lists."
)

is_offline = True  # It asks the server itself, and reports what it finds.


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--fix", action="store_true", help="back the store up, then repair it")


def run(context: Context, arguments: Namespace) -> Json:
    from acc_guard._cli.doctor.checkup import Doctor, findings
    from acc_guard._cli.doctor.files import is_ledger
    from acc_guard._cli.doctor.records import WRITE
    from acc_guard._memory.tables import LOCAL

    if replica := context.replica:
        from acc_guard._store.shared.writes import SharedWrites

        seconds = context.repository.settings.storage.timeout_seconds
        ledger = SharedWrites(context.places.store, replica.server, timeout=seconds)
        doctor = Doctor(context.bank, partial(findings, replica), ledger)
    else:
        doctor = Doctor(context.bank)
    checkup = doctor.repair() if arguments.fix else doctor.examine()
    return {
        "ok": all(finding.level != "error" for finding in checkup.findings),
        "store": context.places.store_name,
        "exists": context.store_exists,
        "records": checkup.records,
        "writes": checkup.writes,
        "findings": _listed(checkup.findings),
        "counts": Counter(finding.code for finding in checkup.findings),
        "repaired": Counter(finding.code for finding in checkup.repaired),
        "backup": checkup.backup and str(checkup.backup),
        "hold_may_be_lost": checkup.may_have_lost_a_hold,
        "salvaged": [
            {
                "path": str(file),
                "saved": sum(
                    key.startswith(WRITE) if is_ledger(file) else not key.startswith(LOCAL) for key in found.records
                ),
                "carved": found.carved,
                "lost": found.lost[:_LISTED],
                "lost_total": len(found.lost),
                "accounted": found.is_accounted,
            }
            for file, found in checkup.salvaged.items()
        ],
    }


def _listed(findings: list[Finding]) -> list[Json]:
    seen, listed = Counter[str](), []
    for each in sorted(findings, key=lambda each: (each.level, each.code)):
        seen[each.code] += 1
        if seen[each.code] <= _LISTED:
            listed.append({"level": each.level, "code": each.code, "message": each.message, "remedy": each.remedy})
    return listed


def show(screen: Screen, result: Json) -> None:
    from acc_guard._cli.verdicts import show_findings

    if not result["exists"] and not result["findings"]:
        screen.say(f"There is no store at {result['store']} yet, so nothing is wrong; {FIRST_FAILURE}.")
        return
    screen.field("Store", result["store"], whole=True)
    if result["backup"]:
        screen.field("Backup", result["backup"], whole=True)
    if result["backup"] and "://" not in result["store"]:  # An old copy would send its changes again.
        screen.field("", "To undo the repair, stop the agents and put its records/ and episodes/ in the store.")
    for each in result["salvaged"]:
        _show_salvage(screen, each)
    screen.field("Repaired", ", ".join(f"{code} {count:,}" for code, count in result["repaired"].items()))
    if result["hold_may_be_lost"]:
        screen.field("Warning", _HOLD_LOST)
    show_findings(screen, result)
    more = (f"{code} {count - _LISTED:,}" for code, count in result["counts"].items() if count > _LISTED)
    screen.field("Not listed", ", ".join(more))
    found = number(total, "finding") if (total := sum(result["counts"].values())) else "nothing is wrong"
    writes = f" and {number(result['writes'], 'write')}" if result["writes"] else ""
    screen.say(f"Checked {number(result['records'], 'record')}{writes}: {found}.")


def _show_salvage(screen: Screen, salvage: Json) -> None:
    screen.field("Salvaged", salvage["path"], whole=True)
    screen.field("", f"{number(salvage['saved'], 'record')} saved, {salvage['lost_total']:,} known to be lost.")
    screen.field("Lost", " ".join(salvage["lost"]) + " ..." * (salvage["lost_total"] > _LISTED))
    if salvage["carved"]:
        screen.field("", f"{salvage['carved']:,} came from damaged pages, and may be earlier versions.")
    if not salvage["accounted"]:
        screen.field("", "The file no longer tells all that it held: more may be lost, or recent changes undone.")
