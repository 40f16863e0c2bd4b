"""Limits of docs/limits.md past which input is quietly left unread. Each probe says whether its input was read."""

import asyncio
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from langchain_core.embeddings import Embeddings

from acc_guard import Guard, classify, detect_correction, self_heal
from acc_guard._config.identity import name_in
from acc_guard._failures.classify import output_of
from acc_guard._failures.returned import is_failure
from acc_guard._failures.signature import signature_of
from acc_guard._healing.effects import infer
from acc_guard._healing.parameters import conversions
from acc_guard._healing.tool import fingerprint
from acc_guard.integrations.claude_code._transcript import ending_with_answer
from acc_guard.integrations.mcp._wire import Catalogue, Reply
from tests.transcripts.readers.logs import entries, pairs, session, write

pytestmark = pytest.mark.usefixtures("cli")
_PROBES = []


def reads(within, *, but_not):
    def register(probe):
        _PROBES.append(pytest.param(probe, within, but_not, id=probe.__name__))
        return probe

    return register


def filler(size):
    return ("so it goes " * (size // 11 + 1))[:size]


def amid(words, size):
    """A text of that size, with the words in its middle."""
    return f" {words} ".center(size, "\0").replace("\0" * 11, "so it goes ").replace("\0", " ")


def wrapped(value, levels):
    return wrapped([value], levels - 1) if levels else value


def codes(answer):
    return [finding.code for finding in Guard().check_done(answer).findings]


@reads(16_384, but_not=16_400)
def the_agents_name(size):
    Path("IDENTITY.md").write_text("- Name: ops\n".rjust(size, "\n"))
    return name_in(Path.cwd()) == "ops"


@reads(199_000, but_not=210_000)
def an_errors_text(size):
    return "needle" in output_of(RuntimeError(amid("needle", size)), limit=10**6)


@reads(7900, but_not=12_000)
def an_errors_class(size):
    return classify(RuntimeError(amid("Connection refused", size))).category == "network_or_reachability"


@reads(7900, but_not=12_000)
def an_errors_signature(size):
    one, other = (signature_of(f"Stopped{cause.center(size)}here") for cause in ("disk broke", "lock stuck"))
    return one != other


@reads(16, but_not=17)
def a_chain_of_causes(size):
    error = ConnectionRefusedError("Connection refused")
    for _ in range(size - 1):
        error, cause = ConnectionRefusedError("Connection refused"), error
        error.__cause__ = cause
    return classify(error).reach != "other"


@reads(8, but_not=12)
def hosts_wrappings(size):
    text = "The ledger of this branch is closed for the night"
    return classify("MCP error -32603: " * size + text).signature == classify(text).signature


@reads(1900, but_not=2100)
def values_of_an_error(size):
    return "needle" in output_of({"error": [[0] * 99] * (size // 100) + [["needle"]]}, limit=10**6)


@reads(200, but_not=201)
def items_of_an_error(size):
    return "needle" in output_of({"error": [0] * (size - 1) + ["needle"]}, limit=10**6)


@reads(12, but_not=13)
def levels_of_an_error(size):
    return "needle" in output_of({"error": wrapped("needle", size - 1)}, limit=10**6)


@reads(65_000, but_not=66_000)
def returned_json(size):
    half = ["a" * (size // 2)]
    return is_failure(json.dumps({"before": half, "error": "No such order", "after": half}))


@reads(100_000, but_not=100_001)
def returned_html(size):
    page = '<html><head><title>Sign in</title></head><body><form><input type="password"></form>'
    return is_failure(page + "</body></html>".rjust(size - len(page)))


@reads(1990, but_not=2001)
def values_for_an_effect(size):
    return infer("get_orders", {"ids": ["a"] * size}) == "read"


@reads(256, but_not=257)
def a_tools_name(size):
    return infer("__get_orders".rjust(size, "a"), {}) == "read"


def tells_apart(arguments_for):
    one, other = arguments_for("one"), arguments_for("other")
    assert fingerprint("pay", one) != fingerprint("pay", other)
    return fingerprint("pay", one) == fingerprint("pay", arguments_for("one"))


@reads(12, but_not=13)
def levels_of_a_repeat(size):
    # The call and its arguments are two of them.
    return tells_apart(lambda word: {"items": wrapped(word, size - 2)})


@reads(199_990, but_not=200_001)
def values_of_a_repeat(size):
    return tells_apart(lambda word: {"items": [None] * size + [[word]]})


@reads(1_000_000, but_not=1_000_001)
def json_in_an_argument(size):
    return [1, 2] in conversions("[1, 2]".ljust(size))


@reads(1000, but_not=1200)
def a_context(size):
    return "needle" in Guard().record("slip", context=amid("needle", size)).contexts[-1]


@reads(1000, but_not=1200)
def a_mitigation(size):
    return "needle" in Guard().record("slip", mitigation=amid("needle", size)).mitigation


@reads(49_900, but_not=50_001)
def characters_of_an_answer(size):
    return "file_missing" in codes(f"{filler(size)}\n\nI wrote report.csv.\n\n{filler(size)}")


@reads(299, but_not=300)
def sentences_of_an_answer(size):
    return "file_missing" in codes("So it goes. " * size + "I wrote report.csv. " + "So it goes. " * 300)


@reads(950, but_not=1000)
def a_sentence(size):
    return "file_missing" in codes(f"{filler(size)}, and I wrote report.csv.")


@reads(100, but_not=101)
def claims_of_one_kind(size):
    for number in range(size - 1):
        Path(f"part{number}.csv").write_text("a,b\n")
    return "file_missing" in codes(" ".join(f"I wrote part{number}.csv." for number in range(size)))


@reads(60, but_not=61)
def a_checklist(size):
    lines = ["DONE_CHECKLIST", "- Objective met: yes", *["- Artifact: a.csv"] * (size - 4)]
    lines += ["- Remaining blocker: none", "- Validation: read it"]
    return "checklist_incomplete" not in codes("\n".join(lines))


@reads(2000, but_not=2001)
def calls_as_evidence(size):
    guard = Guard()
    upload, look = (self_heal(lambda page: page, guard=guard, effect="read", name=name) for name in ("upload", "look"))
    with guard.task(expects=[{"tool": "upload"}]):
        upload(0)
        for page in range(size - 1):
            look(page)
        return guard.check_done("Here you are.").ok


@reads(200_000, but_not=200_100)
def a_value_as_evidence(size):
    guard, url = Guard(), " https://docs.example/report "
    publish = self_heal(lambda: [url.rjust(size - 4)], guard=guard, effect="write", name="publish")
    with guard.task():
        publish()
        return guard.check_done(f"I published the report at{url}").ok


@reads(3900, but_not=5000)
def characters_of_a_query(size):
    Guard().memory.add("The needle is in the drawer.")
    return bool(Guard().memory.search(amid("needle", size)))


@reads(32, but_not=33)
def words_of_a_query(size):
    memory, rare = Guard().memory, " ".join(f"w{size}x{number}" for number in range(size - 1))
    # Days apart, since neighbours lend each other their words.
    for day, text in enumerate([rare, "The needle is in the drawer.", "Mother lost a needle."], 1):
        memory.add(text, at=datetime(2020, 1, day, tzinfo=UTC))
    return any("needle" in hit.text for hit in memory.search(f"needle {rare}"))


@reads(4000, but_not=4010)
def text_for_an_embedder(size):
    seen = []

    class Embedder(Embeddings):
        def embed_documents(self, texts):
            seen.extend(texts)
            return [[1.0, 0.0] for _ in texts]

        def embed_query(self, text):
            return [1.0, 0.0]

    memory = Guard(embeddings=Embedder()).memory
    memory.add(f"{filler(size - 8)}, needle")
    memory.search("goes")
    return any(len(text) == size for text in seen)


@reads(8000, but_not=9000)
def text_in_an_exchange(size):
    [(said, _)] = pairs(write(Path("s1.jsonl"), *session("Go on.", amid("needle", size), "No.")))
    return "needle" in said


_COMPLAINT = "No, that's wrong. I meant euros."


@reads(19_000, but_not=25_000)
def a_message_with_a_paste(size):
    before, after = (f"```\n{filler(size * share // 3)}\n```" for share in (2, 1))
    return bool(detect_correction("The total is 40 dollars.", f"{before}\n{_COMPLAINT}\n{after}"))


@reads(1100, but_not=3000)
def the_users_own_words(size):
    around = "Add the tax. " * (size // 26)
    return bool(detect_correction("The total is 40 dollars.", f"{around}{_COMPLAINT} {around}"))


@reads(16_000_000, but_not=16_000_001)
def openclaws_index(size):
    index = Path(f"{size}/sessions.json").absolute()
    index.parent.mkdir()
    index.write_text(json.dumps({"agent:main:cron:1": {"sessionId": "s1"}}).ljust(size))
    return not entries(write(index.with_name("s1.jsonl"), *session("Get the orders.", "Done.")), "human")


@reads(16_000_000, but_not=16_000_001)
def claude_codes_transcript(size):
    first, last = (
        json.dumps({"type": role, "uuid": role, "sessionId": "s", "message": {"role": role, "content": text}})
        for role, text in (("user", "Get the orders."), ("assistant", [{"type": "text", "text": "Done."}]))
    )
    Path("talk.jsonl").write_bytes(f"{first}\n".encode() + f"\n{last}".encode().rjust(size - len(first) - 1))
    return ending_with_answer("talk.jsonl", "Done.")[0].kind == "human"


@reads(50, but_not=51)
def pages_of_mcp_tools(size):
    async def list_tools(params):
        page = int(params.get("cursor", 1))
        more = {"nextCursor": str(page + 1)} if page < size else {}
        return Reply({"tools": [{"name": f"tool{page}", "title": "Listed"}], **more})

    return asyncio.run(Catalogue().find({"name": f"tool{size}"}, list_tools)).get("title") == "Listed"


@pytest.mark.parametrize(("probe", "within", "past"), _PROBES)
def test_input_is_read_up_to_its_limit_and_no_further(probe, within, past):
    assert (probe(within), probe(past)) == (True, False)
