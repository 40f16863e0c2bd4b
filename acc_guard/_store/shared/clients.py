"""Makes redis-py's client for a single server, for the primary that sentinels name, or for a cluster."""

from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode
from redis.connection import parse_url
from redis.exceptions import NoPermissionError, RedisClusterException
from redis.retry import Retry

from acc_guard._config.server import Server

FAULTS = (redis.RedisError, RedisClusterException, OSError, ValueError, TypeError)
_DENIED = (redis.AuthenticationError, NoPermissionError)


def is_lasting(fault: Exception) -> bool:
    """Return whether waiting will not help, since the login, the certificate or an option of the URL is wrong."""
    is_denied = isinstance(fault, (*_DENIED, ValueError, TypeError)) or isinstance(fault.__cause__, _DENIED)
    return is_denied or "CERTIFICATE_VERIFY_FAILED" in str(fault)


def client_for(server: Server, timeout: float, retries: int) -> Any:
    """Return a client. Only a cluster's talks to its servers at once."""
    # One more try covers a connection that a restart has closed. Only a commit without receipts must not have it.
    timing = {"socket_timeout": timeout, "socket_connect_timeout": timeout, "retry": Retry(NoBackoff(), retries)}
    # Each thread that makes a write needs a connection, and redis-py would fail all but a hundred of them.
    options: dict[str, Any] = {"max_connections": 100_000, "decode_responses": True, "encoding_errors": "replace"}
    options |= timing | server.credentials()
    if not server.kind:
        return redis.Redis.from_url(server.client_url, **options)
    options |= parse_url(server.client_url)  # type: ignore[no-untyped-call]
    del options["host"], options["port"]
    if options.pop("connection_class", None):
        options["ssl"] = True
    if server.kind == "cluster":
        del options["db"]
        nodes = [ClusterNode(*address) for address in server.addresses]  # type: ignore[no-untyped-call]
        return redis.RedisCluster(startup_nodes=nodes, require_full_coverage=False, **options)
    # The next sentinel is the retry. A silent one must leave time to ask it.
    asking = dict.fromkeys(("socket_timeout", "socket_connect_timeout"), timeout / len(server.addresses))
    tls = {name: value for name, value in options.items() if name.startswith("ssl")}
    own = {**asking, **tls, **server.credentials("sentinel_"), "retry": Retry(NoBackoff(), 0)}
    sentinels: Any = redis.Sentinel(server.addresses, sentinel_kwargs=own)  # type: ignore[no-untyped-call, unused-ignore]
    return sentinels.master_for(server.service, **options)


def primary_of(client: Any, key: str) -> Any:
    """Return a client of the one server that has this key, for commands that name no key."""
    if isinstance(client, redis.RedisCluster):
        cluster: Any = client
        return cluster.get_redis_connection(cluster.get_node_from_key(key))
    return client
