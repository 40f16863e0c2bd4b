import json

from benchmarks import audit
from tests.cli.audit.logs import chat


def test_precision_and_recall_come_from_the_labels(tmp_path):
    runs = [("Error: order not found", True), ("Error: order not found", False), ("Nothing doing", True), ("ok", True)]
    rows = ({"source": "own", "messages": chat([text], is_error=label)} for text, label in runs)
    (path := tmp_path / "runs.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert audit.accuracy(path).rows[0][1:] == ["0.500 (1 of 2) (missed)", "0.333 (1 of 3) (missed)"]
