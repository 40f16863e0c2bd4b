"""The schema, the defaults in code and the manual say the same."""

import dataclasses
import json
import re
import runpy
from pathlib import Path

import pytest

from acc_guard._config.settings import SECTIONS
from acc_guard._failures.phrases import UserRule
from acc_guard._records.effect import Effect
from acc_guard._records.failure import Category, Reach

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads((ROOT / "schemas" / "config.schema.json").read_text("utf-8"))
TABLES = SCHEMA["$defs"]
TOOL = TABLES["tools"]["additionalProperties"]["properties"]
RULE = TABLES["failures"]["properties"]["rules"]["items"]["properties"]
MANUAL = (ROOT / "docs" / "configuration.md").read_text("utf-8")


@pytest.mark.parametrize("section", SECTIONS)
def test_schema_has_the_defaults_and_types_of_the_code(section):
    kinds = {"integer": int, "number": float, "boolean": bool, "array": tuple[str, ...], "string": str, None: str}
    described = {
        name: (setting["default"], kinds[setting.get("type")])
        for name, setting in TABLES[section]["properties"].items()
    }
    defaults, types = SECTIONS[section]._field_defaults, SECTIONS[section].__annotations__
    assert described == {name: (json.loads(json.dumps(defaults[name])), types[name]) for name in types}


def test_schema_has_the_tables_and_choices_of_the_code():
    per_agent = SCHEMA["properties"]["agents"]["additionalProperties"]["properties"]
    assert (
        set(per_agent)
        == set(SCHEMA["properties"]) - {"agents"}
        == {*SECTIONS, "rooms", "team_mode", "scope", "mode", "tools", "failures"}
    )
    assert set(RULE) == {field.name for field in dataclasses.fields(UserRule)}
    assert TOOL["effect"]["enum"] == TABLES["recovery"]["properties"]["default_effect"]["enum"] == list(Effect)
    assert (RULE["category"]["enum"], RULE["reach"]["enum"]) == (list(Category), list(Reach))


def test_the_manual_is_not_stale():
    page = runpy.run_path(str(ROOT / ".ci" / "settings_page.py"))["page"]
    assert page() == MANUAL, "run: python .ci/settings_page.py"


def test_the_manuals_example_loads(save, settings):
    save(re.search(r"(?s)```toml\n(.*?)```", MANUAL)[1])
    assert settings(agent="nightly").recovery.max_wait_seconds == 120
