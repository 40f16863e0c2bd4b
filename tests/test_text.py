"""Short texts, which give a detector the least to go on, are read as they were written."""

import subprocess
import sys

import pytest

from acc_guard._text import decode, decode_prose

WESTERN = ["café", "£5", "°C", "São Paulo", "ação", "it’s “ok”", "½ ©", "•••• 1234", "año,niño\n1,2\n"]
CHINESE = ["你好", "名字：小明", "姓名,城市\n张三,北京\n", "- **Name:** 小龙\n"]
TRADITIONAL = [
    "備份資料庫",
    "## 部署\n週五不要發佈。\n",
    "Plain words.\n" * 20_000 + "許先生的會議在下午。",
]
JAPANESE = ["こんにちは", "## 予定\n金曜日はデプロイしない。\n", "表示ソフトの設定"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_unicode_is_never_misread(encoding):
    for text in [*WESTERN, *CHINESE, "", "😀", "# coding: cp1252\né"]:
        assert decode(text.encode(encoding)) == decode_prose(text.encode(encoding)) == text


@pytest.mark.parametrize(
    ("encoding", "texts"), [("cp1252", WESTERN), ("gb18030", CHINESE), ("big5", TRADITIONAL), ("shift_jis", JAPANESE)]
)
def test_prose_may_be_in_a_windows_code_page(encoding, texts):
    assert [decode_prose(text.encode(encoding)) for text in texts] == texts


def test_a_stray_byte_or_a_cut_character_spoils_nothing_else():
    data = "部署之前必须先运行测试".encode()
    assert decode_prose(data + b" caf\xe9") == "部署之前必须先运行测试 café"
    assert decode_prose(data[:-1]).startswith("部署之前必须先运行测")


@pytest.mark.slow
def test_unicode_needs_no_library():
    code = "import sys, acc_guard._text as t; t.decode_prose('你好'.encode()); print('chardet' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-X", "utf8", "-c", code], text=True) == "False\n"
