"""Reads the URL of a shared store. Its password is kept apart from all that is printed, stored or installed."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from acc_guard._records.errors import ConfigError

_SCHEMES = {"redis": "redis", "rediss": "rediss", "valkey": "redis", "valkeys": "rediss", "unix": "unix"}
_START = r"(?:(?:rediss?|valkeys?)(?:\+sentinel|\+cluster)?|unix)://"
_SECRET_OPTIONS = ("password", "ssl_password", "sentinel_password")
_OWN_OPTIONS = ("password_file", "sentinel_password_file", "sentinel_username", "replicas")
"""These options are not for redis-py."""
_FORMS = {
    "": (r"()(\d{0,9})", "HOST[:PORT][/DATABASE_NUMBER]"),
    "sentinel": (r"([^/]+)/?(\d{0,9})", "HOST[:PORT][,HOST[:PORT]]/PRIMARY_NAME[/DATABASE_NUMBER]"),
    "cluster": (r"()(0?)", "HOST[:PORT][,HOST[:PORT]]"),
}
"""For each kind of server, the pattern of its URL's path and the form that an error shows."""


@dataclass(frozen=True)
class Server:
    place: str
    """The scheme, the hosts with their ports, the name that sentinels know the primary by, and the database."""
    user: str = ""
    options: tuple[tuple[str, str], ...] = ()
    secrets: tuple[tuple[str, str], ...] = field(default=(), repr=False)

    def __str__(self) -> str:
        return self.place

    @property
    def kind(self) -> str:
        """Return "sentinel" or "cluster", or nothing for a single server."""
        return self.place.partition("://")[0].partition("+")[2]

    @property
    def addresses(self) -> list[tuple[str, int]]:
        pairs = (each.rpartition(":") for each in self.place.split("/")[2].split(","))
        return [(host.strip("[]"), int(port)) for host, _, port in pairs]

    @property
    def service(self) -> str:
        return unquote(self.place.split("/")[3])

    @property
    def replicas(self) -> int:
        """Return how many replicas must have a change before it counts as stored."""
        return int(dict(self.options).get("replicas", bool(self.kind)))

    @property
    def url(self) -> str:
        """Return the URL without its secrets."""
        query = urlencode([*self.options, *([("username", self.user)] if self.user else [])], safe="/")
        return f"{self.place}?{query}" if query else self.place

    @property
    def client_url(self) -> str:
        """Return a URL that redis-py reads. Of several hosts it has the first."""
        place = re.sub(r"\+\w+(://[^,/]+).*(/\d+)$", r"\1\2", self.place) if self.kind else self.place
        return f"{place}?{urlencode([pair for pair in self.options if pair[0] not in _OWN_OPTIONS])}"

    def credentials(self, prefix: str = "") -> dict[str, str]:
        """Return the server's user and passwords, or with the prefix "sentinel_" those of its sentinels."""
        known = {"username": self.user, **dict(self.options), **dict(self.secrets)}
        given = {name: known[prefix + name] for name in ("username", *_SECRET_OPTIONS[:2]) if known.get(prefix + name)}
        if name := known.get(option := f"{prefix}password_file"):
            try:
                given["password"] = Path(name).expanduser().read_text("utf-8-sig").strip()
            except (OSError, ValueError) as error:
                raise ConfigError(f"{option} {name}: {getattr(error, 'strerror', 'not UTF-8 text')}") from None
        return given

    def without_secrets(self, text: str) -> str:
        for _, secret in self.secrets:
            text = text.replace(secret, "[redacted]")
        return text


def is_url(given: object) -> bool:
    return isinstance(given, str) and bool(re.match(_START, given.strip().lower()))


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
    scheme, _, kind = scheme.lower().partition("+")
    scheme = _SCHEMES[scheme]
    # Split by hand: people paste passwords that hold "/", "#" or "?", which a parser would take for the path.
    credentials, _, rest = ("", "", rest) if re.match(r"[^@?]*\?(?:\w+=[^&]*&)*\w+=", rest) else rest.rpartition("@")
    user, has_password, password = credentials.partition(":")
    if credentials and not has_password and not re.search(r"[?&]password(?:_file)?=", rest):
        user, password = "", user
    hosts, rest = re.split(r"(?=[/?#]|$)", rest, maxsplit=1)
    try:
        parts = urlsplit(f"{scheme}://host{rest}")
        options = dict(parse_qsl(parts.query.replace("+", "%2B")))
        addresses = sorted({_address(each, 26379 if kind == "sentinel" else 6379) for each in hosts.split(",")})
    except ValueError:
        raise ConfigError(
            f"{option}: the URL's host or port cannot be read; percent-encode a password's signs"
        ) from None
    pattern, form = _FORMS[kind]
    scheme += f"+{kind}" if kind else ""
    if scheme == "unix":
        place = f"unix://{parts.path}"
    elif all(addresses) and (kind or len(addresses) == 1) and (path := re.fullmatch(pattern, parts.path.strip("/"))):
        place = "/".join(filter(None, [f"{scheme}://{','.join(addresses)}", path[1], str(int(path[2] or 0))]))
    else:
        raise ConfigError(f"{option}: give the URL as {scheme}://[USER:PASSWORD@]{form}")
    if not re.fullmatch(r"[0-9]{1,3}", options.get("replicas", "0")):
        raise ConfigError(f"{option}: the URL's `replicas` must be a whole number")
    secrets = {"password": unquote(password)} | {name: options.pop(name) for name in _SECRET_OPTIONS if name in options}
    user = options.pop("username", unquote(user))
    return Server(place, user, tuple(options.items()), tuple(pair for pair in secrets.items() if pair[1]))


def _address(text: str, default_port: int) -> str:
    """Return HOST:PORT, or nothing if there is no host. Raises ValueError."""
    parts = urlsplit(f"//{text}")
    host, port = parts.hostname or "", parts.port or default_port
    return host and (f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
