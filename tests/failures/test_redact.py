from urllib.parse import quote

import pytest
from pydantic import SecretStr

from acc_guard._failures.classify import classify_failure, output_of
from acc_guard._failures.redact import printable, redact
from acc_guard._failures.secret_names import is_secret_name

BODY = "Zq7" + "Xw9Kp2Lm4Nv6Rt8Yb1Cd3Fg5Hj0SaUeIoWx"
PEM = "-----BEGIN " + "PRIVATE KEY-----\n{}\n-----END " + "PRIVATE KEY-----"


@pytest.mark.parametrize(
    "template",
    [
        *(prefix + "{}" for prefix in ("sk-", "sk-ant-api03-", "sk_live_", "ghp_", "xoxb-", "AIza", "hf_", "glpat-")),
        *(prefix + "{}" for prefix in ("dp.st.prd.", "pcsk_AbC123_", "tskey-auth-", "abc8Q~", "gloas-", "newco_live_")),
        "https://rpc.example.org/v2/{}",
        "with url: /trigger/ping/with/key/{}",
        "Authorization: SSWS {}",
        "aws configure set aws_secret_access_key {}",
        "Incorrect API key provided: v7.{0}.{0}",
        "Authentication failed with key {}",
        "密钥sk-{}无效",
        "eyJ" + "hbGciOiJIUzI1NiJ9.e30.{}",
        "https://api.telegram.org/bot123456789:{}/sendMessage",
        "https://hooks.slack.com/services/T0001/B0001/{}",
        "with url: /api/webhooks/1234/{}",
        "https://{}@github.com/a/b",
        "https://x.org/a?page=1&key={}&b=2",
        "https://x.org/a?X-Amz-Signature={}",
        "https://x.org/?next=%2Fa%3Ftoken%3D{}",
        "Authorization: Bearer {}",
        "Authorization: Basic {}",
        "Cookie: theme=dark; s={}",
        "invalid token {}",
        "sk-\x1b[1m{}",
        PEM,
    ],
)
def test_shapes(template):
    once = redact(f"failed: {template.format(BODY)}\nnext line")
    assert BODY[3:20] not in once
    assert once.startswith("failed: ")
    assert once.endswith("next line")
    assert redact(once) == once


@pytest.mark.parametrize(
    "template",
    [
        "postgres://app:{}@db/shop",
        "redis://:{}@cache",
        "postgres://app:p@{}@db/shop",
        "password={} user=app",
        "Server=db;Pwd={};",
        "DB_PASSWORD: {}",
        '{{"client_secret": "a {} b"}}',
        '"{{\\"apiKey\\": \\"{}\\"}}"',
        "{{'x-api-key': '{}'}}",
        "[(b'authorization', b'{}')]",
        "login --password {} --verbose",
        "['tool', '--token', '{}']",
        "curl -u app:{} x",
        "mysql -uroot -p{} shop",
        "error: url=https://x.org/?access_token={}",
        "密码：{}",
        '{{"name": "DB_PASSWORD", "value": "{}"}}',
        '{{"value": "{}", "name": "DB_PASSWORD"}}',
        "- name: DB_PASSWORD\n  value: {}",
        '<add key="Password" value="{}" />',
        '<s:Password Type="text">{}</s:Password>',
        "get(url, auth=('app', '{}'))",
        'smtp.login(user, "{}")',
        'db.setPassword("{}")',
        'password: str = "{}"',
        'password := "{}"',
        "jdbc:oracle:thin:app/{}@db:1521/shop",
        "proxy app:{}@gate.example.org:3128",
        "sqlcmd -U sa -P {}",
        "echo {} | docker login --password-stdin",
        "password\n  Too short [type=too_short, input_value='{}', input_type=str]",
        "Passwort={}",
        '{{"passwords": ["first", "{}"]}}',
    ],
)
def test_values_known_by_their_place(template):
    once = redact(template.format("swordfish"))
    assert "swordfish" not in once
    assert redact(once) == once


COMMANDS = [
    "gh secret set DEPLOY --body {} --repo a/b",
    "gh secret set DEPLOY -R a/b -b {}",
    "vault login {}",
    "vault login -no-print {}",
    "vault operator unseal {}",
    "htpasswd -b users ann {}",
    "htpasswd -nbB -C 10 ann {}",
    "htpasswd -c -b users ann {}",
    "zip -r -P {} a.zip src",
    "openssl enc -aes-256-cbc -k {} -in a",
    "ssh-keygen -t ed25519 -N {} -f id",
    "ssh-keygen -p -P {0} -N {0} -f id",
    "http -A bearer -a {} shop.example",
    "net user ann {}",
    "redis-cli CONFIG SET requirepass {}",
    "redis-server --masterauth {}",
    "dotnet nuget push a.nupkg -k {}",
    "sshpass -p {} ssh web",
]


@pytest.mark.parametrize("template", COMMANDS)
def test_a_secret_in_a_command_goes_however_it_is_quoted(template):
    for value, left in [("sw0rdfish", "[REDACTED]"), ("'open sesame'", "'[REDACTED]'"), ('"a b"', '"[REDACTED]"')]:
        assert redact(f"{template.format(value)} failed") == f"{template.format(left)} failed"
    words = str(template.split())
    assert redact(words.replace("{0}", "{}").replace("{}", "sw0rdfish")) == words.format(*["[REDACTED]"] * 2)


@pytest.mark.parametrize(
    "template",
    [
        "echo 'ann:{}' | sudo chpasswd",
        "chpasswd <<< ann:{}",
        "chpasswd <<EOF\nann:{0}\nbob:{0}\nEOF",
        "echo {} | sudo -S ls",
        "printf '%s' {} | gh secret set DEPLOY",
        "gh secret set DEPLOY --body={}",
        "mongosh --eval 'a && b' -p {}",
        "7z a -p{} a.7z src",
        "7z x a.7z -p'open {}'",
        "openssl passwd -6 {}",
        "openssl enc \\\n  -k {}",
        "http -a ann:{} shop.example",
        "curl -b 'theme=dark; s={}' shop.example",
        "curl -sb s={} shop.example",
        "curl -su ann:{} shop.example",
        "net user ann {} /add",
        "net user ann {}",
        "vault login {}",
        "cd ops && vault login -no-print {} && vault kv list secret",
        "bash(command='vault login {}')",
        "$ vault operator unseal {}\nError: sealed",
        "net use Z: share /user:ann {}",
        "port 6379\nrequirepass {}\n",
        "echo 'requirepass {}' >> redis.conf",
        "db:\n  password: |\n    {0}\n    {0}\n  host: db",
        "- token: >-\n    {}\n",
        "- name: DB_PASSWORD\n  value: |\n    {}",
        '"password: |\\n  {}\\nhost: db"',
    ],
)
def test_a_plain_word_goes_where_only_a_secret_can_stand(template):
    once = redact(template.format("swordfish"))
    assert "swordfish" not in once
    assert once.endswith(template.rpartition("}")[2])
    assert redact(once) == once


@pytest.mark.parametrize(
    "text",
    [
        "vault login failed; try vault login -method=oidc role=dev1",
        "Our net user growth slowed. Run net user ann /delete or net user ann * /add",
        "vault login failed",
        "vault login succeeded\nnet user growth slowed",
        "We talked about net user growth today",
        "Use vault login instead",
        'The "net user growth rate" fell.',
        "vault login needs a token",
        "requirepass is not set, so set requirepass in redis.conf",
        "ssh-keygen -N '' -f id and ['ssh-keygen', '-N', '', '-f', 'id']",
        "curl -b cookies.txt shop.example",
        'gh secret set DEPLOY --body "$DEPLOY_KEY"',
        "zip -r a.zip src && cp -P a.zip out",
        "['mysql', '-p', 'shop']",
        "htpasswd -c users ann failed",
        "Start the http server, then run ls -a public",
        "script: |\n  make test",
        "max_tokens=4096, sort_key: name, author: Ada",
        "password: Field required",
        "Unexpected token: punc",
        "usage: cli [--api-key API_KEY]",
        "commit 85cc84976fad417f9da6702d696190026cf49ec1 at 1700000000000",
        "https://example.org:8443/a?page=2 and git@github.com:a/b",
        "pip install sk-learn-extras; task-0123456789",
        "Bearer authentication is required",
        "order 4242424242424241",
        "KeyError: 'OPENAI_API_KEY'",
        "GITHUB_TOKEN: unbound variable",
        "--- PASS: TestLogin (0.01s)\nPASS: 1e200 is printed whole",
        "All tests pass: `make test`",
        "password: ${DB_PASSWORD}, token=$CI_TOKEN, private_key: ~/.ssh/deploy",
        "password = getpass.getpass(); call(auth=auth, api_key=settings.api_key)",
        '{"name": "REGION", "value": "eu-north-1"}',
        "salt: 2 teaspoons, pepper: freshly-ground-2, ADD_SALT=true, SALT_ROUNDS=12, salt minion20240101",
        "Spacing token: space-large-2",
        "git switch sk-learn-upgrade-2",
        "https://example.org/browse?key=OPS-12",
        "After login run mkdir -p build",
        "Invoice " + "4242" * 4 + " is late",
        f"https://example.org/v1/files/{BODY} and cs_test_{BODY} and sha512-{BODY}",
        f"page token {BODY}, cache key {BODY}",
    ],
)
def test_ordinary_text_stays(text):
    assert redact(text) == text


@pytest.mark.parametrize("template", ["APP_SALT={}", "export HASH_PEPPER='{}'", '{{"hashSalt": "{}"}}', "salt: {}"])
@pytest.mark.parametrize("value", ["9f8e7d6c5b4a39281706f5e4", "Qx7vK2mP9zLw4RtB+/8n"])
def test_a_random_salt_goes(template, value):
    assert redact(template.format(value)) == template.format("[REDACTED]")


def test_card_numbers():
    assert redact("card " + " ".join(["4242"] * 4) + " declined") == "card [REDACTED] declined"


@pytest.mark.parametrize(
    "hold",
    [
        lambda value: {"password": value},
        lambda value: {"a": [{"headers": {"Authorization": value}}]},
        lambda value: {"auth": ("app", value)},
        lambda value: {"headers": [("X-Api-Key", value)]},
        lambda value: {"anything": SecretStr(value)},
    ],
)
def test_secret_arguments(hold):
    value = "open sesame/é"
    assert redact(f"no {value} or {quote(value)}", arguments=hold(value)) == "no [REDACTED] or [REDACTED]"


def test_secret_variables(monkeypatch):
    monkeypatch.setenv("ACME_KEY", "plain-looking")
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    assert redact("postgres refused plain-looking") == "postgres refused [REDACTED]"


@pytest.mark.parametrize(
    ("name", "value", "echo"),
    [
        ("DB_PASSWORD", "swordfish", "swordfish"),
        ("DOOR_PIN", "4821", "4821"),
        ("DATABASE_URL", "postgres://app:" + quote("open sesame") + "@db/shop", "open sesame"),
    ],
)
def test_a_secret_variable_needs_no_shape(monkeypatch, name, value, echo):
    monkeypatch.setenv(name, value)
    assert redact(f"{echo} was refused for order 148210") == "[REDACTED] was refused for order 148210"


@pytest.mark.parametrize("name", ["pwd", "pat", "psk", "cvv", "otp", "dsn", "jwt", "sessid", "card_number", "senha"])
def test_a_short_text_with_only_a_secret_name_is_searched(name):
    assert redact(f"{name}=x1y2") == f"{name}=[REDACTED]"


def test_no_cut_leaves_part_of_a_secret():
    text = " ".join(["ghp_" + BODY, "token=x"] * 200)
    for limit in range(0, 200, 3):
        once = redact(text, limit=limit)
        assert len(once) <= limit
        assert BODY[:4] not in once
        assert BODY[-4:] not in once
        assert redact(once, limit=limit) == once


def test_nothing_that_is_handed_out_holds_a_secret():
    arguments = {"token": "open-sesame"}
    error = ImportError("No module named 'open-sesame'")
    result = {"error": "denied", "config": {"password": "swordfish"}, "echo": "open-sesame"}
    handed_out = [
        read(failed, arguments=arguments) for read in (classify_failure, output_of) for failed in (error, result)
    ]
    assert "sesame" not in repr(handed_out)
    assert "swordfish" not in repr(handed_out)
    assert BODY[:8] not in classify_failure("x " * 245 + "ghp_" + BODY).message


def test_secret_names():
    secret = ["api_key", "apiKey", "X-API-Key", "password", "token", "accessToken", "STRIPE_KEY", "Set-Cookie", "密码"]
    plain = ["max_tokens", "sort_key", "author", "key", "page_token", "token_count", "keyword", "PWD", "secret_name"]
    assert [name for name in secret + plain if is_secret_name(name)] == secret


def test_printable():
    assert printable("a\x1b[31m\r\nb\x1b]0;title\x07\u202e\x00\u2028c\ud800") == "a b c\ufffd"
