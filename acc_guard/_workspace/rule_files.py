"""Writes the rules into a marked block of the files that OpenClaw puts into each prompt.

The block stays within OpenClaw's limits, since past one of them a file loses its middle.
"""

from collections.abc import Container, Sequence
from contextlib import suppress
from pathlib import Path

from acc_guard._failures import escape
from acc_guard._failures.redact import redact
from acc_guard._memory.repository import Repository
from acc_guard._records.codec import digest
from acc_guard._records.errors import InputError
from acc_guard._records.pattern import Rule, is_blocking
from acc_guard._workspace import markdown, writing
from acc_guard._workspace.writing import Backups, Edit, FileEncoding, Lines, Written, edit_file, has_file, read_bytes

PER_FILE = 20_000
_IN_ALL = 60_000
# Releases that also load TOOLS.md and HEARTBEAT.md have a total that these cannot reach.
_LOADED = {
    **dict.fromkeys(("AGENTS.md", "SOUL.md", "IDENTITY.md", "BOOTSTRAP.md", "MEMORY.md"), PER_FILE),
    "USER.md": 4000,
}


def prompt_size(data: bytes | str) -> int:
    """Count characters as JavaScript does in a file that it has read as UTF-8, where an emoji is two."""
    text = data if isinstance(data, str) else data.decode("utf-8", "replace")
    return len(text.encode("utf-16-le", "replace")) // 2


def _loaded_size(path: Path) -> int:
    limit = _LOADED[path.name]
    with suppress(OSError):  # What we cannot read, OpenClaw does not load.
        if has_file(path):
            with path.open("rb") as file:
                return min(prompt_size(file.read(4 * limit)), limit)
    return 0


NAMES = ("AGENTS.md", "MEMORY.md")
"""The files in the order in which they get room. Only the first reaches isolated cron runs and sub-agents."""
_MAX_BLOCK = 12_000
_SHARE_OF_FREE_ROOM = 0.8
"""The block takes this share, and leaves the rest for what the agent adds before the next sync."""
# No heading, which would claim the user's text below the block.
_TITLE = "**Rules from earlier mistakes. Follow them.**"
_MORE = " more did not fit here: run `acc-guard rules`.)"
_OWN, _INHERITED = "bullets/own", "bullets/inherited"


def write(workspace: Path, repository: Repository, name: str, backups: Backups) -> Written:
    path, rules = workspace / name, repository.rule_table.all()
    if name != NAMES[0] and path.exists() and (first := workspace / NAMES[0]).exists() and path.samefile(first):
        return Written(False)
    if name != NAMES[0] and not path.exists() and (workspace / name.lower()).exists():
        # On macOS and Windows the two are one file, so a clone of the workspace would lose one of them.
        return Written(False, (f"It is not made beside {name.lower()}; rename that file.",) * bool(rules))
    is_known, others = writing.has_written(repository, name), _size_of_others(workspace, name)
    # Every bullet that this store has ever had, or a forgotten rule would pass for another store's.
    mine = writing.note_lines(repository, _OWN, map(_bullet, rules))

    def change(data: bytes) -> Edit:
        lines = Lines.of(data)
        try:
            start, stop = markdown.find_block(lines)
        except ValueError as error:
            raise InputError(f"{path}: {error}; mend the markers, or delete the block") from None
        if not rules and not is_known:
            return Edit(data, ["Its block is from another store, and stays."] * (stop > start))
        inside = lines.text[start + 1 : stop - 1] if stop > start else []
        found = [text for line in inside if (text := line.strip()) and not _is_frame(text)]
        foreign = [line for line in found if digest(line) not in mine]
        theirs = _inherited(inside, foreign, writing.note_lines(repository, _INHERITED) if is_known else None)
        writing.note_lines(repository, _INHERITED, theirs)
        notes = []
        own = prompt_size(lines.spliced(start, stop))
        free = min(PER_FILE, _IN_ALL - others) - own
        room = min(int(free * _SHARE_OF_FREE_ROOM), _MAX_BLOCK)
        block, left_out = _block(rules, theirs, found, room, lines.encoding)
        if left_out:
            notes.append(f"{left_out:,} of {len(rules):,} rules did not fit. {_reason_for_no_room(room, own, others)}")
        if block and lines.encoding.codec != "utf-8":
            notes.append("OpenClaw reads only UTF-8; save the file as that.")
        # Front matter can be the whole file, and lack its line end.
        lead = "\n" if block and start and not lines.has_end(start - 1) else ""
        new = lines.spliced(start, stop, lead + block)
        if theirs and new != data:
            notes.append(f"Rules of another store stay in its block: {len(theirs):,}. To drop one, delete its line.")
        if has_lost := not set(foreign) <= set(theirs):
            notes.append("Its block held text that this store did not write.")
        return Edit(new, notes, backs_up=has_lost)

    written = edit_file(path, change, backups, appendable=True)
    if rules:
        writing.note_written(repository, name)
    return written


def _is_frame(line: str) -> bool:
    return line == _TITLE or markdown.has_checksum(line) or (line.startswith("- (") and line.endswith(_MORE))


def _inherited(block: list[str], foreign: list[str], seen: Container[str] | None) -> list[str]:
    """Return another store's bullets. Once we have written a block, a person's edit may drop some, but add none."""
    if not any(markdown.has_checksum(line.strip()) for line in block):
        seen = seen or ()
    elif markdown.is_intact(block):
        seen = None
    return [line for line in foreign if line.startswith("- ") and (seen is None or digest(line) in seen)]


def _size_of_others(workspace: Path, name: str) -> int:
    """Return the characters of the other files. A block that is still to be fitted does not count."""
    later = NAMES[NAMES.index(name) + 1 :]
    sizes = {other: _loaded_size(workspace / other) for other in _LOADED if other != name}
    for other in later:
        try:
            lines = Lines.of(read_bytes(workspace / other))
            sizes[other] = min(prompt_size(lines.spliced(*markdown.find_block(lines))), PER_FILE)
        except (InputError, OSError, ValueError):
            continue  # It is reported in its turn, and stays as it is.
    return sum(sizes.values())


def _block(
    rules: Sequence[Rule], theirs: list[str], order: list[str], room: int, encoding: FileEncoding
) -> tuple[str, int]:
    """Return the block, with whole rules and the oldest first, and the number of rules that it leaves out.

    ``theirs`` always stay, since we have no other copy. With them the old ``order`` stays too, or two stores would
    shuffle a shared file for ever.
    """
    kept = set(theirs)
    bullets = {rule.id: _bullet(rule) for rule in rules}

    def size(text: str) -> int:
        return prompt_size(encoding.encode(text))

    def framed(chosen: set[str], left_out: int) -> str:
        every = [*(order if theirs else ()), *bullets.values()]
        shown = dict.fromkeys(bullet for bullet in every if bullet in chosen or bullet in kept)
        more = [f"- ({left_out:,}{_MORE}"] if left_out else []
        return "\n".join([markdown.BEGIN, *markdown.with_checksum([_TITLE, *shown, *more]), markdown.END, ""])

    chosen = set(bullets.values())
    if size(framed(chosen, 0)) > room:
        chosen, room = set(), room - size(framed(set(), len(rules)))
        for bullet in dict.fromkeys(bullets[rule.id] for rule in sorted(rules, key=_priority, reverse=True)):
            if (cost := size(bullet + "\n")) <= room:
                chosen.add(bullet)
                room -= cost
    left_out = sum(bullet not in chosen for bullet in bullets.values())
    return framed(chosen, left_out) if chosen or theirs else "", left_out


def _priority(rule: Rule) -> tuple[object, ...]:
    """Return a rule's priority: one that is being broken comes first, and one that the guard enforces itself last."""
    is_enforced = is_blocking(rule)
    return rule.status == "flagged", not is_enforced, rule.created_at


def _bullet(rule: Rule) -> str:
    tool = rule.condition.tool if rule.condition else rule.tool
    about = f" (tool: {tool})" if tool and tool != "*" and tool not in rule.text else ""
    return f"- {escape.markdown(redact(rule.text + about))}"


def _reason_for_no_room(room: int, own: int, others: int) -> str:
    if room == _MAX_BLOCK:
        return f"The block holds at most {_MAX_BLOCK:,} characters; forget rules that are no longer needed."
    if _IN_ALL - others < PER_FILE:
        return f"OpenClaw shows {_IN_ALL:,} characters in all, and the files have {own + others:,}; shorten them."
    return f"OpenClaw shows {PER_FILE:,} characters of a file, and its own text has {own:,}; shorten it."
