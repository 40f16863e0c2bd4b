"""The rules, in a marked block of the files that OpenClaw puts into each prompt."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from acc_guard._errors import InputError
from acc_guard._failures import inert
from acc_guard._failures.redact import redact
from acc_guard._patterns.ledger import Ledger
from acc_guard._records.rule import Rule
from acc_guard._workspace import blocks, limits, ownership
from acc_guard._workspace.editing import Lines, content, edit_file
from acc_guard._workspace.writing import Spelling, Written, back_up

NAMES = ("AGENTS.md", "MEMORY.md")
"""In their order of claim on the total: only the first reaches isolated cron runs and sub-agents."""
MAX_BLOCK = 12_000
_SHARE_OF_FREE_ROOM = 0.8
"""The rest is for what the agent adds before the next sync."""
# No heading, which would claim the user's text below the block.
_TITLE = "**Rules from earlier mistakes. Follow them.**"


def write(workspace: Path, ledger: Ledger, name: str) -> Written:
    path, rules = workspace / name, ledger.rulebook.all()
    if name != NAMES[0] and path.exists() and (first := workspace / NAMES[0]).exists() and path.samefile(first):
        return Written(path, False)
    is_known, others = ownership.has_written(ledger, name), _others(workspace, name)
    notes: list[str] = []

    def change(data: bytes) -> bytes:
        notes.clear()
        lines = Lines.of(data)
        try:
            start, stop = blocks.find(lines)
        except ValueError as error:
            raise InputError(f"{path}: {error}; mend the markers, or delete the block") from None
        if not rules and not is_known:
            notes.extend(["Its block is from another store, and stays until this one has a rule."] * (stop > start))
            return data
        own = limits.size(lines.spliced(start, stop))
        free = min(limits.PER_FILE, limits.IN_ALL - others) - own
        room = min(int(free * _SHARE_OF_FREE_ROOM), MAX_BLOCK)
        block, left_out = _block(rules, room, lines.spelling)
        if left_out:
            notes.append(f"{left_out:,} of {len(rules):,} rules did not fit. {_why(room, own, others)}")
        if block and lines.spelling.codec != "utf-8":
            notes.append("OpenClaw reads only UTF-8; save the file as that.")
        # Front matter can be the whole file, and lack its line end.
        lead = "\n" if block and start and not lines.has_end(start - 1) else ""
        new = lines.spliced(start, stop, lead + block)
        if new != data and stop > start and not (is_known and ownership.is_intact(lines.text[start + 1 : stop - 1])):
            notes.append(f"Its block held text that this store did not write; see {back_up(path, data).name}.")
        return new

    written = edit_file(path, change)
    if rules:
        ownership.note_written(ledger, name)
    return replace(written, notes=(*written.notes, *notes))


def _others(workspace: Path, name: str) -> int:
    """The characters of the other files. A block that is still to be fitted does not count."""
    later = NAMES[NAMES.index(name) + 1 :]
    sizes = {other: limits.loaded_size(workspace / other) for other in limits.LOADED if other != name}
    for other in later:
        try:
            lines = Lines.of(content(workspace / other))
            sizes[other] = min(limits.size(lines.spliced(*blocks.find(lines))), limits.PER_FILE)
        except (InputError, OSError, ValueError):
            continue  # It is reported in its turn, and stays as it is.
    return sum(sizes.values())


def _block(rules: Sequence[Rule], room: int, spelling: Spelling) -> tuple[str, int]:
    """With whole rules, oldest first, and the number that it leaves out."""
    bullets = {rule.id: _bullet(rule) for rule in rules}

    def size(text: str) -> int:
        return limits.size(spelling.encode(text))

    def framed(chosen: set[str], left_out: int) -> str:
        shown = dict.fromkeys(bullet for bullet in bullets.values() if bullet in chosen)
        more = [f"- ({left_out:,} more did not fit here: run `acc-guard rules`.)"] if left_out else []
        return "\n".join([blocks.BEGIN, *ownership.sealed([_TITLE, *shown, *more]), blocks.END, ""])

    chosen = set(bullets.values())
    if size(framed(chosen, 0)) > room:
        chosen, room = set(), room - size(framed(set(), len(rules)))
        for bullet in dict.fromkeys(bullets[rule.id] for rule in sorted(rules, key=_need, reverse=True)):
            if (cost := size(bullet + "\n")) <= room:
                chosen.add(bullet)
                room -= cost
    left_out = sum(bullet not in chosen for bullet in bullets.values())
    return framed(chosen, left_out) if chosen else "", left_out


def _need(rule: Rule) -> tuple[object, ...]:
    """A rule that is being broken comes first, and one that the guard enforces by itself last."""
    is_enforced = rule.condition is not None and rule.condition.action == "block"
    return rule.status == "flagged", not is_enforced, rule.created_at


def _bullet(rule: Rule) -> str:
    tool = rule.condition.tool if rule.condition else rule.tool
    about = f" (tool: {tool})" if tool and tool != "*" and tool not in rule.text else ""
    return f"- {inert.markdown(redact(rule.text + about))}"


def _why(room: int, own: int, others: int) -> str:
    if room == MAX_BLOCK:
        return f"The block holds at most {MAX_BLOCK:,} characters; forget rules that are no longer needed."
    if limits.IN_ALL - others < limits.PER_FILE:
        return f"OpenClaw shows {limits.IN_ALL:,} characters in all, and the files have {own + others:,}; shorten them."
    return f"OpenClaw shows {limits.PER_FILE:,} characters of a file, and its own text has {own:,}; shorten it."
