"""The six classic failures, each stopped for its own reason."""

import pytest

from acc_guard import CheckFailed
from examples.six_failures import cases, main


@pytest.mark.parametrize(
    ("title", "code"),
    [
        ("A systemEvent job, which produces nothing", "strict_payload"),
        ("An agentTurn in the main session", "main_agent_turn"),
        ("A raw image attachment", "method_forbidden"),
        ("A report from two days ago", "stale_file"),
        ("A blurry 1x image", "image_too_narrow"),
        ("A report with 3 of 5 sections", "too_few_sections"),
    ],
)
def test_each_is_stopped_and_recorded(title, code, tmp_path, box):
    with pytest.raises(CheckFailed) as stopped:
        cases(tmp_path)[title]()
    assert stopped.value.verdict.findings[0].code == code
    assert code in [pattern.signature for pattern in box.guard.patterns()]


def test_the_example_stops_six_and_passes_the_sound_ones(capsys):
    main()
    endings = [line.rpartition(": ")[2] for line in capsys.readouterr().out.splitlines() if not line.startswith(" ")]
    assert endings == ["stopped"] * 6 + ["saved", "sent", "sent"]
