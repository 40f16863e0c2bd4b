"""The pages as Chromium shows them."""

import re
from contextlib import suppress
from dataclasses import replace

import pytest

from acc_guard import Fix, Guard, Text, self_heal
from tests.cli.audit.logs import Log
from tests.cli.audit.test_command import SAMPLE
from tests.cli.bank import Bank

pytestmark = pytest.mark.slow

PHONE = 340
OUR_TAGS = """
    html head meta title style body header main footer section div span p b bdi code h1 h2 h3 dl dt dd ul li details
    summary table tbody tr th td svg rect
"""
OUR_ATTRIBUTES = """
    lang charset http-equiv content name class tabindex open aria-hidden width height x y
"""


def hostile(url):
    return (
        f"\"'><img src={url}/a onerror=print></style></title><script src={url}/b></script>"
        f"&amp; \u202eevil\u2066 <link rel=stylesheet href={url}/c> {'W' * 500}"
    )


def without_policy(page):
    bare, removed = re.subn('<meta http-equiv="Content-Security-Policy"[^>]*>', "", page)
    assert removed == 1
    return bare


def hostile_report(cli, text):
    guard = Guard(agent=text[:60])

    @self_heal(guard=guard, name=text, effect="read", fixes=[Fix.set("mode", text, when="broken")])
    def tool(mode=""):
        raise RuntimeError(f"broken {text}")

    with guard.task(text), suppress(RuntimeError):
        tool()
    [pattern] = guard.patterns()
    assert cli("rules", "harden", pattern.id, "--text", text).code == 0
    guard.record(text, mitigation=text)
    guard.check_delivery(f"{text[:30]}.md")
    guard.check_delivery(Text(""))
    guard.memory.add(text, tags=[text[:40]])
    return cli("report", "-", "--agent", text[:60]).out


def hostile_audit(cli, text):
    log = Log().user().fail(text, {"a": text}, f"Error: {text}", times=3).say("Done.").user(f"No, that's wrong. {text}")
    return cli("audit", log.save("'&.jsonl"), "--html", "-").out


@pytest.mark.parametrize("make", [hostile_report, hostile_audit])
def test_hostile_text_stays_text_even_without_the_policy(cli, browser, listener, make):
    seen = browser.open(without_policy(make(cli, hostile(listener.url))), width=PHONE)
    assert listener.hits == []
    assert set(seen["tags"]) <= set(OUR_TAGS.split())
    assert set(seen["attributes"]) <= set(OUR_ATTRIBUTES.split())
    assert f"\"'><img src={listener.url}/a onerror=print>" in seen["text"]
    assert "WWWWWWWWWW" in seen["text"]
    assert not {"\u202e", "\u2066"} & set(seen["text"])
    assert seen["overflow"] == 0


def test_the_policy_alone_stops_requests_and_scripts(cli, browser, listener):
    slipped = f"<img src={listener.url}/a><script>document.body.append('it ' + 'ran')</script><main>"
    page = cli("report", "-").out.replace("<main>", slipped)
    assert ("it ran" in browser.open(page)["text"], listener.hits) == (False, [])
    assert ("it ran" in browser.open(without_policy(page))["text"], listener.hits) == (True, ["/a"])


@pytest.mark.parametrize("words", [("report", "-"), ("audit", SAMPLE, "--html", "-")], ids=["report", "audit"])
def test_light_on_a_desk_and_dark_on_a_phone(cli, tools, browser, words):
    page = cli(*words).out
    light, dark = browser.open(page), browser.open(page, dark=True, width=PHONE)
    assert min(light["background"]) > 230 > 50 > max(light["ink"])
    assert min(dark["ink"]) > 220 > 50 > max(dark["background"]) > 0
    assert (light["overflow"], dark["overflow"]) == (0, 0)


def test_each_part_is_on_the_page(cli, tools, browser):
    tools.guard.check_delivery(Text("Sales: {{total}}"))
    cli("rules", "harden", cli.id("pattern", "get_invoices"), "--text", "Ask for the key first.")
    seen = browser.open(cli("report", "-").out)
    text = " ".join(seen["text"].split())
    expected = [
        "Too early to tell 7 failures in the last 7 days",
        "Healed 3 (33%) Escalated 4 (44%) Refused 2 (22%)",
        "First of its kind 5 (62%) Repeat 3 (38%)",
        "Syntax or args 2 Auth or config 2 Resource limit 3",
        "and retry worked",
        "rename file_path to path applied 1 win, 0 losses",
        "Ask for the key first. active",
        "1 time placeholder",
        "technical get_orders",
        "Needs review",
        "Metacognition",
    ]
    assert [part for part in expected if part not in text] == []
    assert seen["bars"] >= 5


def test_an_empty_page_says_how_to_start(cli, browser):
    seen = browser.open(cli("report", "-").out, width=PHONE)
    assert [part for part in ("No failure is recorded", "@self_heal", "--store") if part not in seen["text"]] == []
    assert (seen["bars"], seen["overflow"]) == (0, 0)


def test_ten_thousand_patterns_make_a_small_page(cli, tools, browser):
    repository, model = tools.guard._repository, tools.guard.patterns()[0]
    for n in range(9_996):
        tool = "check:delivery" if n % 2 else f"tool_{n}"
        pattern = replace(model, id=f"{n:012x}", tool=tool, signature=f"s{n}", count=n + 1, example="long " * 200)
        repository.amend(pattern.id, lambda _, pattern=pattern: pattern)
    page = cli("report", "-").out
    seen = browser.open(page)
    assert len(page) < 60_000
    assert (seen["height"] < 6_000, seen["overflow"]) == (True, 0)
    assert [part for part in ("9,996", "And 9,990 more", "And 4,988 more") if part not in seen["text"]] == []


def test_unknown_writes_lead_the_page_as_text_with_their_commands(cli, browser, listener):
    bank = Bank(Guard())
    id_ = bank.lose(f"<img src={listener.url}/a>", thread=hostile(listener.url))
    seen = browser.open(without_policy(cli("report", "-").out), width=PHONE)
    inbox = seen["text"].partition("Are our agents getting better?")[0]
    expected = ["<img src=", f"acc-guard writes settle {id_} --happened", f"{id_} --not-happened"]
    assert [part for part in expected if part not in inbox] == []
    assert (listener.hits, seen["overflow"], set(seen["tags"]) - set(OUR_TAGS.split())) == ([], 0, set())
    bank.guard.settle(id_, happened=True)
    assert "settle" not in cli("report", "-").out
