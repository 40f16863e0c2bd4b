"""The settings file as hooks know it: its last good tables, and what is wrong with it now.

A hook cannot stop its host to complain, so it goes on with what was last good. The file is parsed and checked only when
it has changed, since that takes as long as the rest of an event.
"""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from acc_guard._hooks.site import Site, short_digest
from acc_guard._store import last_good
from acc_guard._textfile import encoding_of

_MAX_BYTES = 1_000_001
_UNREADABLE = "\0"


class Declared(NamedTuple):
    tables: dict[str, Any]
    fault: str = ""
    broken_text: str = ""

    def names(self, tool: str) -> bool:
        """Return whether a good table declares something of this tool, for any agent."""
        return any(tool in each.get("tools", ()) for each in (self.tables, *self.tables.get("agents", {}).values()))

    def mentions(self, key: str) -> bool:
        """Return whether the broken file has this key, or a table of this name."""
        if not self.fault:
            return False
        lines = (line for line in self.broken_text.split("\n") if not line.lstrip().startswith("#"))
        return bool(re.search(rf"""(?m)(^|[.{{,])[ \t]*["']?{re.escape(key)}["']?[ \t]*([].=:]|$)""", "\n".join(lines)))

    @property
    def is_unknown(self) -> bool:
        """The file cannot be opened, and no good state of it is known."""
        return self.broken_text == _UNREADABLE and not self.tables


def read(site: Site) -> Declared:
    name, text = f"settings-{short_digest(str(site.workspace))}", _text_in(site.workspace)
    kept = last_good.read(site.store, name)
    if kept.pop("checksum", None) != short_digest(repr(kept)):
        kept = {}
    if not text:
        if kept:
            last_good.remove(site.store, name)
        return Declared({})
    if kept.get("digest") != short_digest(text):
        kept, storable = _checked(site.workspace, kept.get("good", {}), short_digest(text))
        last_good.write(site.store, name, {**storable, "checksum": short_digest(repr(storable))})
    if fault := kept["fault"]:
        site.report(f"The settings are broken: {fault}. The last good ones apply until that is mended.")
    return Declared(kept["tables"], fault, text if fault else "")


def holds_a_secret(value: object) -> bool:
    from acc_guard._failures.redact import REDACTED, redact

    if isinstance(value, dict | list):
        return any(map(holds_a_secret, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and REDACTED in redact(value, limit=_MAX_BYTES)


def _checked(workspace: Path, good: dict[str, Any], digest: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return what is known of the file, and as much of that as may be stored."""
    from acc_guard._config.sources import settings_file, sound_tables
    from acc_guard._failures.redact import redact

    file = settings_file(workspace)
    tables, fault = sound_tables(file, good) if file else ({}, "")
    safe = {name: table for name, table in tables.items() if not holds_a_secret(table)}
    known = {"digest": digest, "fault": redact(fault), "tables": tables, "good": good if fault else safe}
    # With no digest, the file is read again at each event.
    return known, known if safe == tables else {**known, "digest": "", "tables": safe}


def _text_in(workspace: Path) -> str:
    """Return the text of the file that may hold the settings, which is empty if there is none."""
    own = workspace / "acc-guard.toml"
    path = own if os.path.lexists(own) else workspace / "pyproject.toml"
    try:
        if not path.is_file():  # To open a pipe would wait for ever.
            raise FileNotFoundError
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES)
    except OSError:
        return _UNREADABLE if path is own else ""
    text = data.decode(encoding_of(data), "replace")
    return text if path is own or "acc-guard" in text or "acc_guard" in text else ""
