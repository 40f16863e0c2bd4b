"""What Anima leaves behind, and was itself harmed by, does no harm here."""

import json
from pathlib import Path

from acc_guard import Guard
from tests.support.service import Service
from tests.workspace.test_anima import NOTE, WATCHED, write


def test_no_key_goes_to_a_configured_base_url(cli, tmp_path, monkeypatch):
    with Service() as service:
        config = json.dumps({"llm": {"provider": "openai", "base_url": service.url, "default_model": "small"}})
        home = write(tmp_path / "home", {".anima/config/config.json": config, ".anima/anima_config.json": config})
        folder = write(tmp_path / "ada", {"facts/episodic/a.md": WATCHED})
        monkeypatch.setenv("HOME", str(home))
        monkeypatch.setenv("ANIMA_CONFIG", str(home / ".anima/config/config.json"))
        monkeypatch.setenv("OPENAI_BASE_URL", service.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-" + "Test1234" * 4)
        cli.json("import", folder)
        Guard().memory.add("Lesson: always drain the queue")
        assert cli.json("upkeep")["evolved"]["facts"] > 0
        assert Guard().memory.search("queue")
        assert not service.hits


def test_quest_files_of_either_shape_neither_break_nor_change_the_quests(cli, tmp_path):
    before = cli.json("memory", "quests")
    name = f"daily_quests/{before['day']}.json"
    quest = {"id": "search", "completed": True, "exp": 10}
    for number, shape in enumerate(([quest], {"date": before["day"], "quests": {"search": quest}})):
        folder = write(tmp_path / f"agent{number}", {f"facts/episodic/{NOTE}.md": WATCHED, name: json.dumps(shape)})
        cli.json("import", folder)
        after = cli.json("memory", "quests")
        assert (after["earned"], [each["id"] for each in after["quests"]]) == (0, [q["id"] for q in before["quests"]])
        assert json.loads(Path(folder, name).read_text()) == shape
