"""Writing other systems' files for `acc-guard import`, and reading back what it stored."""

from pathlib import Path

SECRET = "ghp_" + "a1B2" * 9


def entry(id_="ERR-20260601-001", title="build_site", *, logged="2026-06-01T10:30:00Z", status="pending", **sections):
    """An entry in the template's shape. ``Suggested_Fix="x"`` is a section, and None leaves one out."""
    priority = sections.pop("priority", "medium")
    sections = {"Summary": "The build stops."} | sections
    body = "".join(f"### {name.replace('_', ' ')}\n{text}\n\n" for name, text in sections.items() if text is not None)
    return (
        f"## [{id_}] {title}\n\n**Logged**: {logged}\n**Priority**: {priority}\n**Status**: {status}\n\n{body}---\n\n"
    )


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def stored(cli, kind, *argv):
    found = [record for record in cli.records(*argv) if record["record"] == kind]
    return sorted(found, key=lambda record: (record.get("first_seen") or record.get("at"), record.get("signature")))


def outcomes(result):
    """Only what is not zero, such as {"added patterns": 2}."""
    kinds = ("added", "merged", "unchanged", "skipped")
    return {f"{outcome} {name}": count for outcome in kinds for name, count in result[outcome].items() if count}
