import os

import pytest

from acc_guard._failures.redact import redact


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("Fix: log in as admin, password is {}", "Tr0ub4dor&3"),
        ("My password is {}, thanks", "swordfish"),
        ("the wifi password's {}.", "hunter2"),
        ("The password for the staging db is {} until Friday", "s3cr3t!"),
        ("password for root@db.example.org: {}", "hunter2"),
        ("I changed the password to {} today", "Blue#Sky"),
        ("Log in with password {} and retry", "hunter2"),
        ('The password is "{}".', "open sesame"),
        ("the password is\n{} for now", "Zx9kkLm22"),
        ("**Password:** {}", "Tr0ub4dor&3"),
        ("**Password**: `{}`", "swordfish"),
        ("password: {}", "Tr0ub4dor&3"),
        ("pw {}", "hunter2"),
        ("The password's been reset to {}", "abc123x"),
        ("the password is {} for all of them", "letmein"),
        ("api key: {}", "ab12cd34ef"),
        ("here is my token {}", "ab12cd34ef"),
        ("use key {}", "9f8e7d6c5b4a39281706"),
        ("密码是{}吧", "ilovecats"),
        ("the password is {}", "pässw0rd"),
        ('password: "{}"', "it's \\\" open"),
        ("password: '{}'", "a1 " * 100),
        ("my token is {} now", "a1." * 100 + "z"),
        ("Use {} as the password.", "hunter2"),
        ("{} is my new password", "Zx9kkLm22"),
        ("log in with admin / {}", "hunter2"),
        ("app password {}", "abcd efgh ijkl mnop"),
        ("App password: {} for mail", "abcd efgh ijkl mnop"),
        ("The passphrase is {}.", "purple horse battery staple"),
        ("my PIN is {}", "4821"),
        ("card PIN {}.", "4821"),
        ("The verification code is {}", "482 193"),
        ("the API key for Acme is {}", "ab12cd34"),
        ("my token is {}", "a1b2.c3d4"),
        ("The key is {}", "9f8e7d6c5b4a39281706"),
        ("the API key is {}", "abcd-1234-efgh-5678"),
        ("Das Passwort ist {}.", "tulpe77"),
        ("Mot de passe : {}", "tulipe77"),
        ("Пароль: {}", "tulip77"),
        ("密码是 {}", "Zx9kkLm22"),
        ("数据库密码为{}，请保密", "swordfish"),
        ("密码已经改成了{}。", "88886666"),
        ("账号admin密码{}登录", "abc123"),
        ("密码是“{}”", "芝麻开门"),
        ("验证码是{}", "482193"),
        ("PIN码 {}", "4821"),
        ("我的token是{}", "ab12cd34"),
        ("授权码是 {}", "qwhzkdlrmvbxtpna"),
    ],
)
def test_a_secret_in_a_sentence_goes_and_nothing_else(template, secret):
    once = redact(template.format(secret))
    assert once == template.format("[REDACTED]")
    assert redact(once) == once


@pytest.mark.parametrize(
    "text",
    [
        "password is required",
        "the token is invalid",
        "API key is missing",
        "Password is too short.",
        "Your password is incorrect!",
        "The password is case-sensitive.",
        "password is SHA-256",
        "Pass to CaptureStateBeforePrompt",
        "The password is 1024 characters long",
        "The password for user 'app1' is wrong",
        'password authentication failed for user "app1"',
        "Enter your password to continue.",
        "The password is in ~/.netrc",
        "The password is $DB_PASSWORD",
        "the app password must have been revoked",
        "password reset link sent",
        "API key is v2-only",
        "A password is required for this host",
        "pwd is /srv/app2",
        "The API key is OPENAI_API_KEY",
        "token is 3600 seconds old",
        "The page token is abc123",
        "The primary key is 9f8e7d6c5b4a39281706",
        "The key is patience.",
        "Unexpected token 'a1b2c3'",
        "pin numpy to 1.26.4, and pin 2024 builds",
        "exit code is 1234",
        "The SSH key is id_ed25519.",
        "The token is BEP-20.",
        "The secret is billing-db-v2 in the cluster.",
        "The clock pin is GPIO22.",
        "Ask for the password to staging2.",
        "Mot de passe : obligatoire",
        "Log in with https://example.org/a1",
        "密码是必填项，密码错误，密码为空",
        "密码是 8 位，密码为 null",
        "令牌是 JWT 格式",
    ],
)
def test_what_is_said_of_a_secret_stays(text):
    assert redact(text) == text


def test_the_environment_is_read_again_only_after_a_change(monkeypatch):
    copies, copy = [], type(os.environ).copy
    monkeypatch.setattr(type(os.environ), "copy", lambda self: copies.append(1) or copy(self))
    for value, expected in (("first-value", "[REDACTED] other-value"), ("other-value", "first-value [REDACTED]")):
        monkeypatch.setenv("ACME_KEY", value)
        assert {redact("first-value other-value") for _ in range(5)} == {expected}
    assert len(copies) == 2
    monkeypatch.delenv("ACME_KEY")
    assert redact("other-value") == "other-value"
    monkeypatch.setattr(os, "environ", {"ACME_KEY": "other-value"})
    assert redact("other-value") == "[REDACTED]"
