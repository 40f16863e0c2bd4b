"""A delivery's record travels with the others."""

import json

from acc_guard import Text, guard_delivery
from acc_guard._cli import main


def test_export_and_import_carry_deliveries(box, tmp_path, capsys):
    guard_delivery(lambda report: "sent")(Text("The figures are steady."))
    backup = str(tmp_path / "backup.jsonl")
    assert main(["export", backup, "--store", str(box.store)]) == 0
    assert "1 delivery" in capsys.readouterr().out
    assert main(["import", backup, "--store", str(tmp_path / "new"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["added"]["deliveries"] == 1
