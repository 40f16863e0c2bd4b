"""A real Redis or Valkey on loopback, which a test may kill, freeze and start again."""

import shutil
import signal
import socket
import subprocess
import time

import redis

from tests.support.optional import missing

PASSWORD = "p@ss/w0rd#hunter2"


def program():
    found = shutil.which("valkey-server") or shutil.which("redis-server")
    if not found:
        missing("neither valkey-server nor redis-server is on PATH")
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class RedisServer:
    def __init__(self, folder, *options, config_file=()):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.port = folder, free_port()
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}"
        self.client = redis.Redis("127.0.0.1", self.port, password=PASSWORD, decode_responses=True, retry=None)
        settings = {"port": self.port, "bind": "127.0.0.1", "dir": folder, "requirepass": PASSWORD, "appendonly": "yes"}
        self._command = [
            program(),
            *config_file,
            *(str(word) for name in settings for word in (f"--{name}", settings[name])),
            *options,
        ]

    def start(self):
        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        deadline = time.monotonic() + 60
        while True:
            try:
                return self.client.ping()
            except redis.ConnectionError:
                if time.monotonic() > deadline or self._process.poll() is not None:
                    raise
                time.sleep(0.02)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def freeze(self):
        """It accepts connections and never answers, as one behind a broken network."""
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self.client.close()
