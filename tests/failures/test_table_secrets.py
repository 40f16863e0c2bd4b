import pytest

from acc_guard._failures.redact import REDACTED, redact

SECRET = "hunter2Xyz9"


@pytest.mark.parametrize(
    "text",
    [
        "| Host | User | Password |\n|--|--|--|\n| db | bob2000 | {0} |\n| mail | | `{0}` |\n\n| a | b | v2beta1 |",
        "Service | API key (live)\n:--|--:\ndb | {0}\n",
        "| Key | Value |\n|---|---|\n| api_key | {0} |\n| region | oslo123 |",
        "> | **Password:** | **{0}** |",
        "| 服务 | 数据库密码 |\n|---|---|\n| 主库 | {0} |",
        "## Wifi password\n\n{0}\n\nrouter2000",
        "### Tokens\n- `{0}`",
    ],
)
def test_a_table_or_a_heading_names_the_secret(text):
    assert redact(text.format(SECRET)) == text.format(REDACTED)


@pytest.mark.parametrize(
    "text",
    [
        "| password | string | required |\n| api_key | $STRIPE_KEY |\n| token | sha256 |",
        "| Model | Tokens |\n|---|---|\n| small | 128000 |\n| large | 1,200.5k |",
        "| Password | Changed |\n|---|---|\n| see the vault | 2026-01-05 |",
        "| max_tokens | 4096abc |\n| sort key | created2at |",
        "## Password\nIt has 12 characters.\n## Password policy\nnist800x",
    ],
)
def test_what_is_said_of_a_secret_stays(text):
    assert redact(text) == text
