import io
import json
import sys
from dataclasses import fields
from enum import Enum
from pathlib import Path

import pytest
from jsonschema import validate

from acc_guard import ConfigError
from acc_guard._checks.delivery.inspection import inspect_file
from acc_guard._checks.delivery.policy import PRESETS, Policy, load_policy
from acc_guard._cli import main
from tests.checks.delivery.samples import SECTIONS, TOKEN, png, report

ROOT = Path(__file__).parents[3]


def schema(name):
    return json.loads((ROOT / "schemas" / f"{name}.schema.json").read_text(encoding="utf-8"))


def test_the_schema_and_the_manual_have_every_key_and_preset():
    keys, manual = schema("delivery-policy")["properties"], (ROOT / "docs/checks.md").read_text(encoding="utf-8")
    assert keys.keys() - {"$schema", "preset"} == {field.name for field in fields(Policy)}
    assert keys["preset"]["enum"] == list(PRESETS)
    assert [key for key in keys if f"`{key}`" not in manual] == ["$schema"]


def test_a_dict_a_file_and_a_preset_agree(desk, tmp_path):
    given = {"preset": "daily-report", "min_sections": 3}
    desk.write("p.json", json.dumps(given).encode("utf-16"))
    desk.write("p.toml", '\ufeffpreset = "daily-report"\r\nmin_sections = 3\r\n')
    path = Path(desk.write("a.md", report("Report", SECTIONS[:3])))
    for each in (given, "p.json", tmp_path / "p.toml"):
        assert load_policy(each, tmp_path).min_width == 3600
        assert inspect_file(path, load_policy(each, tmp_path)) == []
    assert [each.code for each in inspect_file(path, load_policy("daily-report", tmp_path))] == ["too_few_sections"]


def test_a_schema_file_is_beside_its_policy(desk):
    Path("rules").mkdir()
    desk.write("rules/s.json", '{"$ref": "#/$defs/a", "$defs": {"a": {"required": ["total"]}}}')
    verdict = desk.guard.check_delivery(b"{}", desk.write("rules/p.toml", 'schema = "s.json"'))
    assert [finding.code for finding in verdict.findings] == ["schema_mismatch"]


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        ({"min_section": 5}, "min_section"),
        ({"min_width": "wide"}, "min_width"),
        ({"sections": "Summary"}, "sections"),
        ({"fresh": "yesterday"}, "fresh"),
        ({"fresh": float("inf")}, "fresh"),
        ({"fresh": 0}, "fresh"),
        ({"timezone": "Mars/Olympus"}, "timezone"),
        ({"preset": "weekly"}, "preset"),
        ({"schema": {"type": "thing"}}, "schema"),
        ({"schema": "gone.json"}, "schema: gone.json"),
        ("daily_report", "daily-report"),
        (".", "folder"),
        (5, "int"),
    ],
)
def test_a_wrong_policy_names_the_cause(desk, policy, cause):
    with pytest.raises(ConfigError, match=cause):
        desk.guard.check_delivery(b"Fine.", policy)


def test_a_remote_reference_is_never_fetched(desk, service):
    with pytest.raises(ConfigError, match="nothing is fetched"):
        desk.check(b"{}", schema={"properties": {"a": {"$ref": f"{service.url}/s.json"}}})
    assert desk.codes(b"{}", schema={"$dynamicRef": f"{service.url}/s.json"}) == ["schema_mismatch"]
    assert not service.hits


def test_methods(desk):
    for method in ("direct_img", "Direct-Img", Enum("Way", {"RAW": "direct_img"}).RAW):
        [finding] = desk.check(png(3600), method, preset="daily-report").findings
        assert (finding.code, "send a link" in finding.remedy) == ("method_forbidden", True)
    assert desk.codes(png(3600), method="link", preset="daily-report") == []
    assert desk.codes(b"Fine.", method="link", methods=["link"]) == []
    assert desk.codes(b"Fine.", method="mail", methods=["link"]) == ["method_not_allowed"]
    assert desk.codes(b"Fine.", methods=["link"]) == ["method_unknown"]


def test_the_command_lists_every_failed_checkpoint(desk, capsys):
    path = desk.write("a.md", report("2031-03-01", SECTIONS[:3], body=f"{{{{ x }}}} {TOKEN}"), days=3)
    assert (
        main(["check", "delivery", path, "gone.md", "--policy", "daily-report", "--method", "direct_img", "--json"])
        == 1
    )
    result = json.loads(capsys.readouterr().out)
    validate(result, schema("verdict"))
    expected = "method_forbidden stale_file stale_date too_few_sections placeholder secret file_missing"
    assert {finding["code"] for finding in result["findings"]} == set(expected.split())


@pytest.mark.parametrize(
    ("piped", "options", "status", "said"),
    [
        (b"Fine.", [], 0, "Fit to send"),
        (png(9)[:-4], [], 1, "cut_short"),
        (b"Fine.", ["--policy", "p.toml"], 2, "p.toml"),
    ],
)
def test_the_command_reads_standard_input(desk, capsys, monkeypatch, piped, options, status, said):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped)))
    assert main(["check", "delivery", "-", *options]) == status
    assert said in "".join(capsys.readouterr())
