"""URLs, passwords and TLS."""

import os
import pickle
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

import pytest

from acc_guard import ConfigError, Guard
from acc_guard._config import places
from tests.store.shared.conftest import counts, sync
from tests.support.redis_server import PASSWORD, RedisServer, free_port

pytestmark = pytest.mark.slow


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
            "redis:/:hunter2@h:6379",
            ":hunter2@h:6379",
            "my.user:hunter2@h:6379",
            "hunter2@h:6379",
            "redis//:hunter2@h",
            "h:6379,password=hunter2",
        )
        for words in (
            ["init"],
            ["status"],
            ["doctor", "--json"],
            ["schedule", "upkeep", "--dry-run"],
            ["install", "claude-code"],
            ["report", "-"],
        )
    ]
    runs += [cli(command, server.url) for command in ("import", "export", "status", "report", "audit")]
    with pytest.raises(ConfigError, match="a URL as text"):
        Guard(Path(server.url))
    guard = Guard(wrong, workspace=tmp_path)
    guard.record("offline")
    guard._repository.replica.catch_up()
    stored = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file() and server.folder not in path.parents]
    assert "hunter2" not in f"{runs} {guard!r} {guard._places!r} {caplog.text} {stored} {[*tmp_path.rglob('*')]}"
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


def test_a_user_with_the_rights_that_the_docs_name(server, machine, cli, tmp_path):
    page = (Path(__file__).parents[3] / "docs" / "operations.md").read_text("utf-8")
    rights = page.partition("restricted rights needs `")[2].partition("`")[0].split()
    server.client.execute_command("ACL", "SETUSER", "agents", "on", ">their-own", *rights)
    (secret := tmp_path / "secret").write_text("their-own\n")
    url = f"redis://agents@127.0.0.1:{server.port}?password_file={secret}"
    for words in (["log", "--pattern", "late"], ["sync"], ["doctor"]):
        assert cli(*words, "--store", url).code == 0
    assert counts(machine("other")) == {"late": 1}


def test_the_doctor_finds_what_waits_for_an_earlier_address(server, cli, tmp_path):
    cli.json("status", "--store", server.url)
    server.kill()
    cli("log", "--pattern", "late", "--store", server.url)
    server.start()
    moved = server.url.replace("127.0.0.1", "localhost")
    assert [finding["code"] for finding in cli.json("doctor", "--store", moved)["findings"]] == ["copy_stranded"]
    old, new = (places.locate(url, None, None).store for url in (server.url, moved))
    new.rename(tmp_path / "unused")
    old.rename(new)
    assert cli.json("doctor", "--store", moved)["findings"] == []
    assert cli.json("patterns", "--store", moved, "--workspace", tmp_path / "unused")["patterns"][0]["count"] == 1


@pytest.mark.parametrize("mode", [0o700, 0o777])
def test_the_processes_of_a_read_only_workspace_share_a_private_copy(tmp_path, monkeypatch, mode):
    monkeypatch.setattr(os, "access", lambda *_: False)  # File modes do not bind root.
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(places, "_temporary_home", places._temporary_home.__wrapped__)
    (home := tmp_path / f"acc-guard-{os.getuid()}").mkdir()
    home.chmod(mode)
    one, again, other = (places.locate("redis://localhost", tmp_path / name, None).store for name in "aab")
    assert (one == again, one.is_relative_to(home), one == other) == (mode == 0o700, mode == 0o700, False)


@pytest.mark.parametrize("name", ["2026-12-29T04:29", "run:42", "./host:6379", "/srv/password=1/s", "me@work", "redis"])
def test_a_folder_may_look_a_little_like_an_address(name):
    assert places.locate(name, None, None).store == Path(name).absolute()
