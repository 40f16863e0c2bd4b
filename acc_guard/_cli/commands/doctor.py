"""``acc-guard doctor``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections import Counter
from functools import partial
from typing import TYPE_CHECKING

from acc_guard._cli.wording import FIRST_FAILURE, number

if TYPE_CHECKING:
    from acc_guard._cli.context import Context
    from acc_guard._cli.screen import Screen
    from acc_guard._records.codec import Json
    from acc_guard._records.verdict import Finding

_LISTED = 10
"""Of each code, and of a file's lost keys."""

is_offline = True  # It asks the server itself, and reports what it finds.


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--fix", action="store_true", help="back the store up, then repair it")


def run(context: Context, arguments: Namespace) -> Json:
    from acc_guard._doctor import server
    from acc_guard._doctor.checkup import Doctor
    from acc_guard._patterns.keys import LOCAL

    doctor = Doctor(context.bank, partial(server.findings, context.replica) if context.replica else None)
    checkup = doctor.repair() if arguments.fix else doctor.examine()
    return {
        "ok": all(finding.level != "error" for finding in checkup.findings),
        "store": context.places.store_name,
        "exists": context.store_exists,
        "records": checkup.records,
        "findings": _listed(checkup.findings),
        "counts": Counter(finding.code for finding in checkup.findings),
        "repaired": Counter(finding.code for finding in checkup.repaired),
        "backup": checkup.backup and str(checkup.backup),
        "salvaged": [
            {
                "path": str(file),
                "saved": sum(not key.startswith(LOCAL) for key in found.records),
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
        screen.field("", "To undo the repair, stop the agents and put its folders in the place of the store's.")
    for each in result["salvaged"]:
        _show_salvage(screen, each)
    screen.field("Repaired", ", ".join(f"{code} {count:,}" for code, count in result["repaired"].items()))
    show_findings(screen, result)
    more = (f"{code} {count - _LISTED:,}" for code, count in result["counts"].items() if count > _LISTED)
    screen.field("Not listed", ", ".join(more))
    found = number(total, "finding") if (total := sum(result["counts"].values())) else "nothing is wrong"
    screen.say(f"Checked {number(result['records'], 'record')}: {found}.")


def _show_salvage(screen: Screen, salvage: Json) -> None:
    screen.field("Salvaged", salvage["path"], whole=True)
    screen.field("", f"{number(salvage['saved'], 'record')} saved, {salvage['lost_total']:,} known to be lost.")
    screen.field("Lost", " ".join(salvage["lost"]) + " ..." * (salvage["lost_total"] > _LISTED))
    if salvage["carved"]:
        screen.field("", f"{salvage['carved']:,} came from damaged pages, and may be earlier versions.")
    if not salvage["accounted"]:
        screen.field("", "The file no longer tells all that it held: more may be lost, or recent changes undone.")
