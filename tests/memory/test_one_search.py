"""One search over notes, facts and files, in which the newer word comes first."""

import sys
from datetime import UTC, datetime

import pytest

from acc_guard import Guard
from acc_guard._cli import main

OTHERS = ["The printer is on the second floor.", "Lunch is at noon.", "The build takes nine minutes."]


def memory_of(tmp_path, *notes, **config):
    memory = Guard(workspace=tmp_path, config={"memory": config}).memory
    for day, text in enumerate([*OTHERS, *notes], 1):
        memory.add(text, at=datetime(2026, 3, day, tzinfo=UTC))
    return memory


@pytest.mark.parametrize(
    ("question", "old", "new"),
    [
        ("What does a day pass cost?", "A day pass costs $12.", "We raised the pass to $15."),
        ("When is the release train?", "The release train leaves on Monday.", "Releases moved to Thursday."),
        ("Who reviews schema changes?", "Ana reviews schema changes.", "Ben takes over schema work from Ana."),
        ("How much is a haircut?", "Tariff\nA haircut is $22.", "Tariff\nA trim and dry has gone up to $25."),
        ("When do we shut on Sundays?", "On Sundays we shut at 13:00.", "Sunday trading now goes on until four."),
        ("How long is a loan?", "A loan is 14 days long.", "We changed the terms: a loan runs for a full month."),
        ("测试服务器的端口是多少？", "测试服务器的端口是 8080", "测试服务器改为 9090"),
    ],
)
def test_a_later_change_comes_before_what_it_changes(tmp_path, question, old, new):
    assert [hit.text for hit in memory_of(tmp_path, old, new).search(question, limit=2)] == [new, old]


def test_another_things_value_does_not_come_first(tmp_path):
    mail, wiki = "The mail server listens on port 2525.", "The wiki server listens on port 8080."
    assert memory_of(tmp_path, mail, wiki).search("Which port does the mail server use?")[0].text == mail


@pytest.mark.parametrize(
    "later",
    [
        ["A locker now costs $3."],
        ["A week pass costs $40.", "The week pass now costs $45."],
        ["The day pass is now sold from 09:00."],
    ],
)
def test_a_change_to_something_else_does_not_come_first(tmp_path, later):
    stands = "A day pass costs $12."
    assert memory_of(tmp_path, stands, *later).search("What does a day pass cost?")[0].text == stands


def test_an_entry_is_one_hit_as_passage_note_and_fact_until_it_is_forgotten(tmp_path):
    (tmp_path / "memory").mkdir()
    (tmp_path / "memory/2026-03-02.md").write_text("## Keys\n\n- Always keep the spare key in the blue drawer.\n")
    memory, where = Guard(workspace=tmp_path).memory, ["--workspace", str(tmp_path)]
    assert main(["sync", *where]) == 0
    assert [(hit.kind, hit.id) for hit in memory.search("spare key")] == [("passage", "memory/2026-03-02.md:1")]
    assert (main(["import", str(tmp_path), *where]), main(["upkeep", *where])) == (0, 0)
    [hit] = memory.search("spare key")
    assert memory.forget(hit.id)
    assert memory.search("spare key") == []


@pytest.mark.parametrize("name", ["MEMORY.md", "memory/2026-03-02.md"])
@pytest.mark.parametrize("imported", ["", "file"])
def test_an_archived_note_does_not_come_back_as_a_passage(tmp_path, name, imported):
    (tmp_path / "memory").mkdir()
    (tmp_path / name).write_text("## Keys\n\n- The spare key is in the drawer.\n- The van is in the yard.\n")
    memory, where = Guard(workspace=tmp_path).memory, ["--workspace", str(tmp_path)]
    assert (main(["import", str(tmp_path / (imported and name)), *where]), main(["upkeep", *where])) == (0, 0)
    [hit] = memory.search("spare drawer")
    assert main(["memory", "archive", hit.id, *where]) == 0
    assert (memory.search("spare drawer"), len(memory.search("van yard"))) == ([], 1)
    assert main(["memory", "restore", hit.id, *where]) == 0
    assert [each.id for each in memory.search("spare drawer")] == [hit.id]


def test_the_embeddings_get_the_files_of_notes_and_no_log(tmp_path):
    seen = []

    class Embeddings:
        def embed_query(self, text):
            return [1.0]

        def embed_documents(self, texts):
            seen.extend(texts)
            return [[1.0] for _ in texts]

    for name in ("memory/mail.md", "logs/a.txt", "logs/b.md", "logs/c.log"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"The upload failed in {name}\n")
    assert main(["sync", "--workspace", str(tmp_path)]) == 0
    assert len(Guard(workspace=tmp_path, embeddings=Embeddings()).memory.search("upload")) == 4
    assert seen == ["The upload failed in memory/mail.md"]


def test_a_missing_extra_is_named_and_words_still_find(tmp_path, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    memory = memory_of(tmp_path, embeddings="nobody/nothing")
    assert [hit.text for hit in memory.search("printer")] == OTHERS[:1]
    assert caplog.text.count('pip install ".[embeddings]"') == 1


@pytest.mark.slow
def test_the_local_model_finds_by_meaning_from_the_hub_or_a_folder(tmp_path, capsys):
    hub = pytest.importorskip("huggingface_hub")
    memory = memory_of(tmp_path, "The car needs new tyres.", embeddings="local")
    assert memory.search("automobile wheels")[0].text == "The car needs new tyres."
    files = ["tokenizer.json", "onnx/model_quantized.onnx"]
    hub.snapshot_download("Xenova/all-MiniLM-L6-v2", allow_patterns=files, local_dir=tmp_path / "model")
    (tmp_path / "acc-guard.toml").write_text('[memory]\nembeddings = "model"\n')
    assert main(["recall", "automobile wheels", "--limit", "1", "--workspace", str(tmp_path)]) == 0
    assert "tyres" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("question", "short", "answer"),
    [
        (
            "Which fruit does Tom like?",
            "Tom likes chess.",
            "Tom, who runs the night shift at the depot, likes mangoes.",
        ),
        (
            "Who is Anna's physician?",
            "Anna is on leave.",
            "We talked about the budget, the roof and the new desks, and Anna named Weber as her doctor.",
        ),
    ],
)
def test_the_local_model_finds_a_detail_that_the_vector_of_the_whole_note_blurs(tmp_path, question, short, answer):
    pytest.importorskip("huggingface_hub")
    memory = memory_of(tmp_path, short, answer, embeddings="local")
    assert [hit.text for hit in memory.search(question, limit=2)] == [answer, short]
