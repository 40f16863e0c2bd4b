"""Reads the URL of a shared store. Its password is kept apart from all that is printed, stored or installed."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from acc_guard._records.errors import ConfigError

_SCHEMES = {"redis": "redis", "rediss": "rediss", "valkey": "redis", "valkeys": "rediss", "unix": "unix"}
_SECRET_OPTIONS = ("password", "ssl_password")
_FILE_OPTION = "password_file"


@dataclass(frozen=True)
class Server:
    place: str
    """The scheme, the host, the port and the database."""
    user: str = ""
    options: tuple[tuple[str, str], ...] = ()
    secrets: tuple[tuple[str, str], ...] = field(default=(), repr=False)

    def __str__(self) -> str:
        return self.place

    @property
    def url(self) -> str:
        """Return the URL without its secrets."""
        query = urlencode([*self.options, *([("username", self.user)] if self.user else [])], safe="/")
        return f"{self.place}?{query}" if query else self.place

    @property
    def client_url(self) -> str:
        return f"{self.place}?{urlencode([pair for pair in self.options if pair[0] != _FILE_OPTION])}"

    def credentials(self) -> dict[str, str]:
        given = {**({"username": self.user} if self.user else {}), **dict(self.secrets)}
        if name := dict(self.options).get(_FILE_OPTION):
            try:
                given["password"] = Path(name).expanduser().read_text("utf-8-sig").strip()
            except (OSError, ValueError) as error:
                raise ConfigError(f"{_FILE_OPTION} {name}: {getattr(error, 'strerror', 'not UTF-8 text')}") from None
        return given

    def without_secrets(self, text: str) -> str:
        for _, secret in self.secrets:
            text = text.replace(secret, "[redacted]")
        return text


def is_url(given: object) -> bool:
    return isinstance(given, str) and given.strip().partition("://")[0].lower() in _SCHEMES and "://" in given


def without_passwords(text: str, words: Iterable[str]) -> str:
    """Redact the passwords of any URLs among the words, also where the text has turned a URL into a path."""
    for word in words:
        if found := re.search(r"://?(.+)@", word):
            text = re.sub("/+".join(map(re.escape, re.split("/+", found[1]))), "[redacted]", text)
        for secret in re.findall(r"password=([^&]+)", word):
            text = text.replace(secret, "[redacted]")
    return text


def server_at(option: str, url: str) -> Server:
    """Parse a store's URL. No error quotes it, since a mistyped one may have its password anywhere."""
    scheme, _, rest = url.strip().partition("://")
    scheme = _SCHEMES[scheme.lower()]
    # Split by hand: people paste passwords that hold "/", "#" or "?", which a parser would take for the path.
    credentials, _, rest = ("", "", rest) if re.match(r"[^@?]*\?(?:\w+=[^&]*&)*\w+=", rest) else rest.rpartition("@")
    user, has_password, password = credentials.partition(":")
    if credentials and not has_password and not re.search(r"[?&]password(?:_file)?=", rest):
        user, password = "", user
    try:
        parts = urlsplit(f"{scheme}://{rest}")
        options, port = dict(parse_qsl(parts.query.replace("+", "%2B"))), parts.port or 6379
    except ValueError:
        raise ConfigError(
            f"{option}: the URL's host or port cannot be read; percent-encode a password's signs"
        ) from None
    if scheme == "unix":
        place = f"unix://{parts.path}"
    elif parts.hostname and re.fullmatch(r"/?\d{0,9}/?", parts.path):
        host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
        place = f"{scheme}://{host}:{port}/{int(parts.path.strip('/') or 0)}"
    else:
        raise ConfigError(f"{option}: give the URL as {scheme}://[USER:PASSWORD@]HOST[:PORT][/DATABASE_NUMBER]")
    secrets = {"password": unquote(password)} | {name: options.pop(name) for name in _SECRET_OPTIONS if name in options}
    user = options.pop("username", unquote(user))
    return Server(place, user, tuple(options.items()), tuple(pair for pair in secrets.items() if pair[1]))
