"""URLs, passwords and TLS."""

import pickle
import subprocess
from urllib.parse import quote

import pytest

from acc_guard import ConfigError, Guard
from tests.shared.conftest import counts, sync
from tests.support.redis_server import PASSWORD, RedisServer, free_port


def test_every_spelling_of_the_url_is_one_store(server, machine, tmp_path, monkeypatch):
    (secret := tmp_path / "secret").write_text(f"{PASSWORD}\r\n", "utf-8-sig")
    host = f"127.0.0.1:{server.port}"
    urls = [
        f"redis://default:{quote(PASSWORD, safe='')}@{host}/0",
        f"valkey://{PASSWORD}@{host}/",
        f"redis://{host}?password={quote(PASSWORD, safe='@')}",
        f"REDIS://{host}?password_file={secret}",
    ]
    for number, url in enumerate(urls):
        (guard := machine(str(number), url=url)).record("seen")
        sync(guard)
    monkeypatch.setenv("ACC_GUARD_STORE", f'"{server.url}"')
    guard = Guard(workspace=tmp_path)
    assert counts(guard) == counts(pickle.loads(pickle.dumps(guard))) == {"seen": 4}
    assert counts(machine("apart", url=f"{server.url}/1")) == {}


def test_a_password_is_never_shown_or_stored(server, cli, tmp_path, caplog):
    wrong = server.url.replace("hunter2", "hunter2-wrong")
    runs = [
        cli(*words, "--store", url)
        for url in (
            server.url,
            wrong,
            "redis://:hunter2@host:port",
            "redis://:hunter2",
            "redis://h/hunter2",
            "rediz://:hunter2@h",
        )
        for words in (
            ["init"],
            ["status"],
            ["doctor", "--json"],
            ["schedule"],
            ["install", "claude-code"],
            ["report", "-"],
        )
    ]
    guard = Guard(wrong, workspace=tmp_path)
    guard.record("offline")
    guard._ledger.replica.catch_up()
    stored = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file() and server.folder not in path.parents]
    assert "hunter2" not in f"{runs} {guard!r} {guard._places!r} {caplog.text} {stored}"
    assert f"redis://127.0.0.1:{server.port}/0" in runs[1].out
    assert "password_file" in runs[4].err
    runs[7].refused("invalid username-password pair")


def test_an_installed_hook_reads_its_password_from_a_file(server, cli, tmp_path):
    (secret := tmp_path / "secret").write_text(PASSWORD)
    url = f"redis://127.0.0.1:{server.port}/0?password_file={secret}"
    assert f"--store={url}" in cli.json("install", "claude-code", "--store", url)["files"][0]["diff"]
    secret.unlink()
    cli("status", "--store", url).refused(secret, "No such file")


def test_tls(tmp_path, cli):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(
        ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *names], check=True, capture_output=True
    )
    options = ["--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no"]
    with RedisServer(tmp_path / "server", *map(str, options)) as server:
        url = f"rediss://:{PASSWORD}@127.0.0.1:{port}"
        cli("status", "--store", url).refused("CERTIFICATE_VERIFY_FAILED")
        cli.json("log", "--pattern", "safe", "--store", f"{url}?ssl_ca_certs={certificate}")
        assert server.client.hlen("{acc-guard}:records") == 1


def test_the_doctor_warns_of_a_server_that_evicts_or_forgets(server, cli):
    server.client.config_set("maxmemory-policy", "volatile-lru")
    assert cli.json("doctor", "--store", server.url)["findings"] == []
    server.client.config_set("maxmemory-policy", "allkeys-lru", "appendonly", "no")
    assert cli.json("doctor", "--store", server.url)["counts"] == {"server_evicts": 1, "server_forgets": 1}


def test_without_the_extra_the_error_names_it(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(ConfigError, match=r"acc-guard\[redis\]"):
        Guard("redis://127.0.0.1")
