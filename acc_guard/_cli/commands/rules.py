"""Defines the commands that list and make rules."""

import difflib
import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from acc_guard import _clock
from acc_guard._cli import wording
from acc_guard._cli.commands import Command
from acc_guard._cli.context import Context
from acc_guard._cli.options import add_scope
from acc_guard._cli.rule_options import add_condition_options, checked_condition, condition_from, has_test
from acc_guard._cli.screen import Screen
from acc_guard._failures.redact import printable
from acc_guard._guard import views
from acc_guard._memory import hardening, instructions, tables
from acc_guard._memory.hardening import as_wording
from acc_guard._memory.repository import Repository
from acc_guard._records.codec import OWNER, Json, digest, to_json
from acc_guard._records.episode import Fact
from acc_guard._records.errors import InputError, StoreError
from acc_guard._records.instruction import Instruction
from acc_guard._records.pattern import EVERY_TOOL, Condition, Pattern, Problem, Rule


class ListRules(Command):
    example = "acc-guard rules"
    json_fields = """
        total, rules [<rule>], proposed [<proposal>], instructions [{id, text, scope, file, corrections, draft (null,
        or what its rule would do)}]
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_scope(parser, "whose instructions and draft rules to list; default: all instructions, the owner's drafts")

    def run(self, context: Context, arguments: Namespace) -> Json | None:
        context.mention_missing_store()
        if not (context.store_exists or arguments.json):
            return None
        rules = [views.of_rule(rule) for rule in context.repository.rule_table.all()]
        return {
            "total": len(rules),
            "rules": rules,
            "proposed": proposals(context.repository, context.agent_records.facts()),
            "instructions": _instructions(context),
        }

    def show(self, screen: Screen, result: Json) -> None:
        if not result["rules"]:
            screen.say("No rules yet. `acc-guard rules harden PATTERN` makes one.")
        else:
            screen.rules(result["rules"])
        if any(rule["status"] == "flagged" for rule in result["rules"]):
            screen.remark("A flagged rule's mistake has come back. Amend it with `acc-guard rules harden`.")
        show_proposals(screen, result["proposed"])
        if result["instructions"]:
            screen.heading("Standing instructions")
            for each in result["instructions"]:
                screen.say(f"{each['id']}  {each['text']}")
                screen.field("Scope", None if each["scope"] == OWNER else each["scope"], indent=2)
                screen.field("From", each["file"], indent=2, whole=True)
                screen.field("Draft", each["draft"], indent=2)
            screen.remark("`acc-guard rules harden ID` makes one a rule, and `acc-guard forget ID` removes it.")


def _instructions(context: Context) -> list[Json]:
    """Return the instructions that are in force, and have not become rules."""
    scopes = {each.scope for each in instructions.stored(context.repository)}
    if context.repository.scope:
        scopes = {context.repository.scope}
    return [
        {
            "id": group.said.id,
            "text": group.said.text,
            "scope": view.scope,
            "file": group.said.file,
            "corrections": group.corrections,
            "draft": (draft := hardening.drafted_condition(group.said.text, limited=group.said.limited)) and str(draft),
        }
        for view in map(context.repository.within, sorted(scopes, key=lambda scope: (scope != OWNER, scope)))
        for group in instructions.in_force(view, context.places.agent)
        if not instructions.rules_of(view, group.tellings)
    ]


class Harden(Command):
    example = "acc-guard rules harden wrong_timezone --dry-run"
    json_fields = """
        rule <rule>, amended, dry_run, unseen_tool (null, or the name of a tool that the store has never seen, and the
        nearest known one)
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        kinds = "a pattern's name or id; the id of an instruction or a draft rule; or a notebook entry's number"
        add("pattern", metavar="PATTERN", help=kinds)
        add("--text", metavar="TEXT", help="the rule's wording; default: the pattern's lesson or best fix")
        add("--dry-run", action="store_true", help="show the rule, and store nothing")
        add_condition_options(parser)

    def run(self, context: Context, arguments: Namespace) -> Json:
        repository, meant = context.repository, _meant(context, arguments.pattern)
        linked = repository.pattern(meant.pattern) if isinstance(meant, Problem) and meant.pattern else None
        pattern = meant if isinstance(meant, Pattern) else linked
        earlier = repository.rule_table.of_pattern((pattern or meant).id)
        text = arguments.text if arguments.text is not None else _words_of(meant, None if pattern else earlier)
        known = (earlier and earlier.condition) or _drafted(meant, text, arguments)
        # A person's own test takes the place of a drafted one, even if that is in force.
        draft = _drafted(meant, text, arguments) if has_test(arguments) else None
        if known and draft and known == replace(draft, tool=known.tool, action=known.action):
            known = Condition(tool=known.tool, action=known.action)
        is_a_tool = pattern and pattern.tool and not pattern.tool.startswith(("check:", "model:"))
        tool = pattern.tool if pattern and is_a_tool else None if meant is pattern else EVERY_TOOL
        condition = condition_from(arguments, tool, known)
        if pattern:
            rule = hardening.hardened(pattern, repository, text, condition)
        else:
            rule = hardening.rule_from(meant.id, text or "", condition)
        if not arguments.dry_run:
            rule = repository.rule_table.put(rule)
        if pattern and not arguments.dry_run:
            repository.update_views(repository.pattern(pattern.id) or pattern)
            repository.add_event_about("rule_hardened", pattern, agent=context.places.agent, rule=rule.id)
        return {"dry_run": arguments.dry_run, "amended": earlier is not None, **_rule_json(rule, context)}

    def show(self, screen: Screen, result: Json) -> None:
        _show_rule(screen, result)


def _meant(context: Context, wanted: str) -> Pattern | Instruction | Problem:
    """Return what is to be hardened. A number is a notebook entry's, if one has it."""
    repository, number = context.repository, wanted.strip().lstrip("#0")
    entries = repository.notebook.all()
    if entry := next((each for each in entries if wanted == each.id or number == str(each.number)), None):
        return entry
    records: list[Pattern | Instruction] = [*repository.patterns(), *instructions.stored(repository)]
    draft = context.agent_records.fact(wanted) if wanted.isascii() and wanted.isalnum() else None
    if draft and not draft.pattern:
        raise InputError(f"{wanted} comes from no pattern; `acc-guard rules add TEXT` makes a rule of its text")
    return context.find((draft and draft.pattern) or wanted, records, "pattern")


def _words_of(meant: Pattern | Instruction | Problem, earlier: Rule | None) -> str | None:
    """Return the rule's wording, or None for a pattern, whose lesson or fix gives it."""
    if earlier:
        return earlier.text
    if isinstance(meant, Problem):
        if not meant.prevention:
            raise InputError(f"problem {meant.number} has no prevention yet; give the rule's wording with --text")
        return meant.prevention
    return meant.text if isinstance(meant, Instruction) else None


def _drafted(meant: Pattern | Instruction | Problem, text: str | None, arguments: Namespace) -> Condition | None:
    """Return the condition that a pattern's fix or the rule's words suggest."""
    if isinstance(meant, Pattern):
        return hardening.mistake_of(meant, arguments.action) if arguments.action and not has_test(arguments) else None
    limited = isinstance(meant, Instruction) and meant.limited
    return hardening.drafted_condition(text or "", limited=limited)


class AddRule(Command):
    example = 'acc-guard rules add "Never drop a table." --block --tool run_sql --contains "drop table"'
    json_fields = """
        rule <rule>, unseen_tool (null, or the name of a tool that the store has never seen, and the nearest known
        one)
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("text", metavar="TEXT", help="the sentence that the agent reads")
        add_condition_options(parser)

    def run(self, context: Context, arguments: Namespace) -> Json:
        text, tool = as_wording(arguments.text), (arguments.tool or "").strip() or None
        condition = condition_from(arguments, None) if arguments.action or has_test(arguments) else None
        id_ = digest("rule", text, tool, condition and _identity(condition))
        about = None if tool == EVERY_TOOL else tool
        rule = Rule(id=id_, text=text, tool=about, condition=condition, created_at=_clock.current.now())
        return _rule_json(context.repository.rule_table.put(rule), context)

    def show(self, screen: Screen, result: Json) -> None:
        _show_rule(screen, result)


def _identity(condition: Condition) -> Json:
    """Return what a rule's id is made from, which is a stored format.

    It leaves out the action, so that adding the rule again with --block amends the one that warns.
    """
    fields: Json = to_json(replace(condition, action=""))
    if condition.command is None:
        del fields["command"]
    return fields


class Library(Command):
    example = "acc-guard rules library --install"
    json_fields = "rules [{name, installed, <rule>}]"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("names", metavar="NAME", nargs="*", help="a built-in rule; default: all")
        parser.add_argument("--install", action="store_true", help="add them to the store's rules")
        help_text = f"with --install, the tool that saves scheduled jobs; default: {hardening.CRON_TOOL}"
        parser.add_argument("--cron-tool", metavar="NAME", help=help_text)

    def run(self, context: Context, arguments: Namespace) -> Json:
        known, rule_table = {entry.name: entry for entry in hardening.BUILT_IN_RULES}, context.repository.rule_table
        if unknown := [name for name in arguments.names if name not in known]:
            raise InputError(f"{unknown[0]!r} is not a built-in rule; choose from {', '.join(known)}")
        if arguments.cron_tool is not None and not arguments.install:
            raise InputError("--cron-tool needs --install")
        tool = hardening.CRON_TOOL if arguments.cron_tool is None else arguments.cron_tool
        rules = {name: known[name].rule(_clock.current.now(), tool) for name in arguments.names or known}
        for rule in rules.values():
            if rule.condition:
                checked_condition(rule.condition)
        listed = []
        for name, rule in rules.items():
            stored = rule_table.get(rule.id)
            # One that is there keeps its wording and its record, which a person may have amended.
            if arguments.install and stored is None:
                stored = rule_table.put(rule)
            elif stored and rule.condition and arguments.cron_tool and stored.condition != rule.condition:
                stored = rule_table.put(replace(rule, text=stored.text))
            listed.append({"name": name, "installed": stored is not None, **views.of_rule(stored or rule)})
        return {"rules": listed}

    def show(self, screen: Screen, result: Json) -> None:
        for rule in result["rules"]:
            screen.say(rule["name"] + (f" (installed as {rule['id']}, {rule['status']})" if rule["installed"] else ""))
            screen.say(rule["text"], indent=4)
            if condition := rule["condition"]:
                screen.say(f"Enforced on `{condition['tool']}`: {condition['action']}.", indent=4)
        if all(rule["installed"] for rule in result["rules"]):
            screen.remark(_in_force(result["rules"]))
        else:
            screen.remark("`acc-guard rules library --install [NAME ...]` turns them on.")


def _rule_json(rule: Rule, context: Context) -> Json:
    return {"rule": views.of_rule(rule), "unseen_tool": _unseen_tool(rule, context)}


def _show_rule(screen: Screen, result: Json) -> None:
    rule = result["rule"]
    screen.field("Rule", rule["id"])
    screen.field("Text", rule["text"])
    screen.field("Pattern", rule["pattern"])
    screen.field("Condition", rule["condition"]["description"] if rule["condition"] else "none, so it is only read")
    screen.remark(wording.DRY_RUN if result.get("dry_run") else _in_force([rule]))
    if tool := result["unseen_tool"]:
        nearest = f" The nearest name that it knows is `{tool['nearest']}`." if tool["nearest"] else ""
        screen.say(
            f"The store has never seen a tool named `{tool['name']}`.{nearest} Check the spelling, since the rule "
            "applies to that name alone. A tool that has never failed or written is not in the store."
        )


def _in_force(rules: Sequence[Json]) -> str:
    """Return the sentences that tell where new rules take effect."""
    it = "it" if len(rules) == 1 else "them"
    enforced = f", and running agents are held to {it} within seconds" * any(rule["condition"] for rule in rules)
    return f"Briefings include {it}{enforced}. `acc-guard sync` writes {it} to AGENTS.md and MEMORY.md."


def _unseen_tool(rule: Rule, context: Context) -> Json | None:
    """Return the rule's tool with the nearest known name, or None if it is known or the rule is for all tools."""
    name = rule.condition.tool if rule.condition else rule.tool
    if name is None or name == EVERY_TOOL:
        return None
    known = set()
    for tool in _known_tools(context):
        if tool == name:
            return None
        known.add(tool)
    folded = {each.lower(): each for each in sorted(known)}
    # A host may put a server's name before the tool's, as in `mcp__shop__refund`.
    nearest = [each for each in folded if each.endswith(f"__{name.lower()}")]
    nearest += difflib.get_close_matches(name.lower(), folded, 1, 0.7)
    return {"name": name, "nearest": folded[nearest[0]] if nearest else None}


def _known_tools(context: Context) -> Iterator[str]:
    """Yield the tools that the store has seen. Patterns can be many, so they are read lazily and are not decoded."""
    repository = context.repository
    yield from (rule.condition.tool for rule in repository.rule_table.all() if rule.condition and rule.matched_at)
    stored = (pattern.get("tool") for _, pattern in repository.records.scan(tables.PATTERNS))
    yield from (tool for tool in stored if tool and isinstance(tool, str))
    # A rule can be added while the ledger's server is away.
    with suppress(StoreError):
        yield from (write.tool for write in context.ledger.all(context.damaged))


def proposals(repository: Repository, facts: Iterable[Fact]) -> list[Json]:
    """Return the draft rules that wait to be hardened, each with the command that does it.

    Wording that the pattern lacks stands in the command, so that a person reads it first.
    """
    from acc_guard._memory.pyramid import advice_for

    found = []
    for draft in (fact for fact in facts if fact.level == "draft_rule" and fact.pattern):
        if (pattern := repository.pattern(draft.pattern or "")) is None or pattern.rules:
            continue
        command = f"acc-guard rules harden {pattern.id}"
        try:
            hardening.hardened(pattern, repository, None, None)
        except InputError:
            advice = advice_for(pattern)
            text = advice if draft.text.startswith(advice) else printable(draft.text)[: hardening.MAX_TEXT]
            command += f" --text {shlex.quote(text)}"
        found.append({"id": draft.id, "pattern": pattern.id, "text": draft.text, "command": command})
    return found


def show_proposals(screen: Screen, drafts: Sequence[Json]) -> None:
    if drafts:
        screen.heading("Proposed for hardening")
    for draft in drafts:
        screen.say(draft["text"])
        screen.field("Harden", draft["command"], indent=2, whole=True)
