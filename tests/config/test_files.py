"""Files as editors and shells save them."""

import pytest

TEXT = '[tool.acc-guard]\n[[tool.acc-guard.failures.rules]]\nmatch = "配额 épuisé"\ncategory = "resource_limit"\n'


@pytest.mark.parametrize("name", ["acc-guard.toml", "pyproject.toml"])
@pytest.mark.parametrize(
    ("mark", "encoding", "line_end"),
    [
        ("", "utf-8", "\n"),
        ("", "utf-8", "\r"),
        ("\ufeff", "utf-8", "\r\n"),
        ("\ufeff", "utf-16-le", "\r\n"),
        ("\ufeff", "utf-16-be", "\n"),
        ("", "utf-16-le", "\r\n"),
        ("", "utf-16-be", "\n"),
        ("\ufeff", "utf-32-le", "\n"),
    ],
)
def test_encodings_and_line_ends(save, settings, name, mark, encoding, line_end):
    text = TEXT if name == "pyproject.toml" else TEXT.partition("\n")[2].replace("tool.acc-guard.", "")
    save((mark + text.replace("\n", line_end)).encode(encoding), name)
    assert [rule.match for rule in settings().failure_rules] == ["配额 épuisé"]
