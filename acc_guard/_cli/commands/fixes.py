"""Defines the commands with which a person lists, approves and revokes fixes."""

from argparse import ArgumentParser, Namespace

from acc_guard._cli.commands import Command
from acc_guard._cli.context import Context
from acc_guard._cli.options import add_scope
from acc_guard._cli.screen import Screen
from acc_guard._guard import views
from acc_guard._records.codec import Json
from acc_guard._records.errors import InputError
from acc_guard._records.fix import revoked_duplicate


class ListFixes(Command):
    example = "acc-guard fixes --tool send_message"
    json_fields = "total, fixes [<fix>]"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--tool", metavar="NAME", help="only this tool's")
        add_scope(parser)

    def run(self, context: Context, arguments: Namespace) -> Json | None:
        context.mention_missing_store()
        if not (context.store_exists or arguments.json):
            return None
        fixes = views.of_fixes(fix for fix in context.repository.fix_table.all() if arguments.tool in (None, fix.tool))
        return {"total": len(fixes), "fixes": fixes}

    def show(self, screen: Screen, result: Json) -> None:
        if result["fixes"]:
            screen.fixes(result["fixes"])
        else:
            screen.say("No fixes found.")


class _Decision(Command):
    json_fields = "fix <fix>"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("id", metavar="ID", help="a fix's id, or the start of it")


class ApproveFix(_Decision):
    example = "acc-guard fixes approve 4be1c0"
    details = """
        A corrected value is only a hint until a person approves it. After that, the guard applies it when the tool
        fails in the same way with exactly the old value, if the tool may run again. Approving also lifts a suspension
        or a revocation.

        A fix cannot be approved if it holds a redacted or shortened value, calls another tool first, or has lapsed.
    """

    def run(self, context: Context, arguments: Namespace) -> Json:
        fix_table = context.repository.fix_table
        fix = context.find(arguments.id, fix_table.all(), "fix")
        others = [other for other in fix_table.of_tool(fix.tool) if other.id != fix.id]
        if not fix.revoked and (twin := revoked_duplicate(fix, others)):
            raise InputError(
                f"fix {fix.id} is off because fix {twin.id}, the same change, is revoked; approve that one"
            )
        return {"fix": views.of_fix(fix_table.approve(fix), others)}

    def show(self, screen: Screen, result: Json) -> None:
        fix = result["fix"]
        screen.say(f"Approved {fix['id']} for `{fix['tool']}`: {fix['description']}.")
        if fix["status"] == "revoked":
            screen.say("It stays off while another fix with the same change is revoked; `acc-guard fixes` lists them.")
        else:
            screen.say("The guard now applies it by itself when the tool fails in this way.")


class RevokeFix(_Decision):
    example = "acc-guard fixes revoke 4be1c0"
    details = """
        A learned rename or conversion holds for the whole tool, so revoking one also revokes its copies under other
        signatures.
    """

    def run(self, context: Context, arguments: Namespace) -> Json:
        fix_table = context.repository.fix_table
        return {"fix": views.of_fix(fix_table.revoke(context.find(arguments.id, fix_table.all(), "fix")), ())}

    def show(self, screen: Screen, result: Json) -> None:
        fix = result["fix"]
        screen.say(f"Revoked {fix['id']} for `{fix['tool']}`: {fix['description']}.")
        screen.say("It is no longer applied, offered or learned again.")
