"""Sentinel and Cluster URLs, on real servers whose primary is killed or replaced while agents work."""

import gc
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from urllib.parse import quote

import pytest
import redis

from acc_guard import Guard, GuardError
from tests.healing.writes.fleet import Fleet, time_out
from tests.store.shared.conftest import counts, eventually, sync
from tests.support.redis_server import PASSWORD, RedisServer, free_port

pytestmark = pytest.mark.slow


def replication_of(server):
    with suppress(redis.ConnectionError):  # A sentinel closes the connections of a server that it promotes.
        return server.client.info("replication")
    return {}


class Group(ExitStack):
    """A primary with one replica. Only a test starts a failover, so a busy machine cannot set one off."""

    def __init__(self, folder):
        super().__init__()
        self._folders = (folder / f"server-{number}" for number in itertools.count())

    def start(self, *options):
        copying = ("--masterauth", PASSWORD, "--repl-diskless-sync-delay", "0", "--repl-diskless-sync", "no")
        return self.enter_context(RedisServer(next(self._folders), *copying, *options))

    def add_replica(self):
        self.replica = self.follower()
        eventually(lambda: replication_of(self.primary).get("slave0", {}).get("state") == "online")

    def fail_over(self):
        self.promote()
        eventually(lambda: replication_of(self.replica).get("role") == "master")
        self.primary = self.replica

    def cut_replica_off(self):
        self.replica.client.config_set("masterauth", "wrong")
        self.primary.client.client_kill_filter(_type="slave")


class Sentinel(Group):
    def set_up(self):
        self.primary = self.start()
        self.add_replica()
        (folder := next(self._folders)).mkdir()
        (file := folder / "sentinel.conf").write_text(
            f"sentinel monitor main 127.0.0.1 {self.primary.port} 1\n"
            f'sentinel auth-pass main "{PASSWORD}"\n'
            "sentinel down-after-milliseconds main 60000\n"
        )
        self.sentinel = self.enter_context(RedisServer(folder, "--sentinel", config_file=[file]))
        eventually(lambda: any(each["flags"] == "slave" for each in self.sentinel.client.sentinel_slaves("main")))
        (gone := self.start()).kill()
        hosts = f"127.0.0.1:{self.sentinel.port},127.0.0.1:{gone.port}"
        self.url = f"redis+sentinel://:{PASSWORD}@{hosts}/main/2?sentinel_password={quote(PASSWORD, safe='')}"

    def follower(self):
        return self.start("--replicaof", "127.0.0.1", str(self.primary.port))

    def promote(self):
        ask = self.sentinel.client.execute_command
        eventually(lambda: works(lambda: ask("SENTINEL", "FAILOVER", "main"), redis.ResponseError))


class Cluster(Group):
    def set_up(self):
        self._nodes = []
        # The first node has none of the guard's keys, so the client must find the right one.
        self.other, self.primary = self._node(), self._node()
        slot = self.other.client.execute_command("CLUSTER", "KEYSLOT", "{acc-guard}")
        self.other.client.execute_command("CLUSTER", "ADDSLOTS", *(set(range(16384)) - {slot}))
        self.primary.client.execute_command("CLUSTER", "ADDSLOTS", slot)
        self.add_replica()
        self.url = f"redis+cluster://:{PASSWORD}@127.0.0.1:{self.other.port},127.0.0.1:{self.primary.port}"
        for node, _ in self._nodes:
            eventually(lambda node=node: "cluster_state:ok" in node.client.execute_command("CLUSTER", "INFO"))

    def _node(self):
        bus = free_port()
        timing = ("--cluster-node-timeout", "60000", "--cluster-require-full-coverage", "no")
        node = self.start("--cluster-enabled", "yes", "--cluster-port", str(bus), *timing)
        node.client.execute_command("CLUSTER", "SET-CONFIG-EPOCH", len(self._nodes) + 1)
        for known, its_bus in self._nodes:
            node.client.execute_command("CLUSTER", "MEET", "127.0.0.1", known.port, its_bus)
        self._nodes.append((node, bus))
        return node

    def follower(self):
        node, name = self._node(), self.primary.client.execute_command("CLUSTER", "MYID")
        ask = node.client.execute_command
        eventually(lambda: works(lambda: ask("CLUSTER", "REPLICATE", name), redis.ResponseError))
        return node

    def promote(self):
        self.replica.client.execute_command("CLUSTER", "FAILOVER", "TAKEOVER")


@pytest.fixture(params=[Sentinel, Cluster])
def group(request, tmp_path):
    with request.param(tmp_path) as group:
        group.set_up()
        yield group
    gc.collect()  # A guard's threads end with the guard.


def works(action, refusal=GuardError):
    with suppress(refusal):
        action()
        return True
    return False


def payer(fleet, machine, **hooks):
    guard = fleet.guard(machine, storage={"sync_seconds": 0.05, "timeout_seconds": 1}, recovery={"deadline_seconds": 1})
    return guard, fleet.tool(guard, key="order", **hooks)


def test_a_failover_in_mid_run_repeats_no_payment_and_loses_no_hold_or_count(group, tmp_path):
    fleet, stop = Fleet(tmp_path, group), threading.Event()
    (one, pay_and_time_out), (two, pay) = payer(fleet, "one", after=time_out), payer(fleet, "two")
    eventually(lambda: works(lambda: pay_and_time_out("held"), (GuardError, TimeoutError)) or fleet.bank.paid["held"])

    def work(machine):
        guard, pay = payer(fleet, machine)
        seen = 0
        while not stop.wait(0.02):
            guard.record("seen")
            seen += 1
            works(lambda: pay(f"order-{len(fleet.bank.paid)}"))
        return guard, seen

    with ThreadPoolExecutor() as pool:
        workers = [pool.submit(work, machine) for machine in "ab"]
        try:
            eventually(lambda: len(fleet.bank.paid) > 5)
            # The worst moment for a crash is while the payment of a confirmed claim is on its way.
            _, pay_in_the_crash = payer(fleet, "crash", after=group.primary.kill)
            eventually(lambda: works(lambda: pay_in_the_crash("last")))
            group.fail_over()
            group.add_replica()
            eventually(lambda: works(lambda: pay("new")))
        finally:
            stop.set()
    guards, seen = zip(*(worker.result() for worker in workers), strict=True)

    for order in fleet.bank.paid:
        works(lambda order=order: pay(order))
    assert set(fleet.bank.paid.values()) == {1}
    assert not works(lambda: pay("held"))
    eventually(lambda: works(lambda: sync(one, two, *guards)))
    assert counts(two)["seen"] == sum(seen)
    assert eventually(lambda: works(lambda: pay("last")))
    assert any("held" in write.summary for write in two.writes(state="unknown"))


def test_nothing_rests_on_a_change_that_the_replica_lacks(group, tmp_path, cli):
    fleet = Fleet(tmp_path, group)
    (one, pay_here), (two, pay_there) = payer(fleet, "one"), payer(fleet, "two")
    one.record("seen")
    eventually(lambda: works(lambda: sync(one, two)))
    assert cli.json("doctor", "--store", group.url)["counts"] == {"server_loses_claims": 1}
    group.cut_replica_off()

    one.record("seen")
    assert not works(lambda: pay_here("A-17"))
    assert not works(lambda: sync(one))
    assert not works(lambda: sync(two)) or counts(two)["seen"] == 1
    assert not fleet.bank.paid
    # A tool that is not declared to write runs, as in any outage, and its own unconfirmed claim does not hold it.
    with one.task():
        assert fleet.tool(one)("undeclared") == "receipt for undeclared"

    # The old primary lives on, and still takes the writes of those who are connected to it.
    group.fail_over()
    works(lambda: pay_here("A-17"))
    group.add_replica()
    for pay in (pay_there, pay_here):
        eventually(lambda pay=pay: works(lambda: pay("A-17")))
    assert fleet.bank.paid["A-17"] == 1
    eventually(lambda: works(lambda: sync(one, two)))
    assert counts(one)["seen"] == counts(two)["seen"] == 2


def test_the_rights_that_the_manual_lists_are_enough(group, tmp_path, cli):
    rights = ("~{acc-guard}:*", "+@read", "+@write", "+@scripting", "+@connection", "+info", "+cluster|slots")
    for server in {group.primary, getattr(group, "other", group.primary)}:
        server.client.execute_command("ACL", "SETUSER", "agent", "on", f">{PASSWORD}", *rights)
    group.url = group.url.replace("://:", "://agent:")
    _, pay = payer(fleet := Fleet(tmp_path, group), "one")
    eventually(lambda: works(lambda: pay("A-17")))
    assert fleet.bank.paid == {"A-17": 1}
    assert len(cli.json("writes", "--store", group.url)["writes"]) == 1


def test_a_single_server_waits_for_replicas_only_if_its_url_says_so(server, tmp_path):
    fleet, url = Fleet(tmp_path, server), server.url
    server.url = f"{url}?replicas=1"
    assert not works(lambda: payer(fleet, "one")[1]("first"))
    server.url = url
    _, pay = payer(fleet, "two")
    eventually(lambda: works(lambda: pay("second")))
    assert fleet.bank.paid == {"second": 1}


@pytest.mark.parametrize(
    "url",
    [
        "redis+sentinel://:hunter2@127.0.0.1",
        "redis+sentinel://127.0.0.1:port/main?sentinel_password=hunter2",
        "redis+cluster://:hunter2@127.0.0.1/1",
        "redis+cluster://:hunter2@127.0.0.1,",
        "redis+cluster://:hunter2@127.0.0.1?replicas=all",
        "redis+cluster:/:hunter2@127.0.0.1",
        "redis://:hunter2@127.0.0.1,127.0.0.2",
    ],
)
def test_a_mistyped_url_is_refused_without_its_password(url):
    with pytest.raises(GuardError) as raised:
        Guard(url)
    assert "hunter2" not in str(raised.value)
