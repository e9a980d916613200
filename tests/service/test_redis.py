"""Servers that cannot hold the service's jobs, refusals, and a failover."""

import socket
import socketserver
import threading
from contextlib import suppress

import pytest
import redis
from processes import detail_of, eventually, gpusort, to_npy, unused_port

from gpusort import GpusortError
from gpusort.jobs.connection import REDIS_AWAY, connect
from gpusort.jobs.fitness import refuse_unfit

KEYS = to_npy([3, 1, 2])
LEAST_RIGHTS = "resetkeys ~gpusort:* ~rq:* resetchannels &gpusort:ended:* +@all -@dangerous"


def server_after(processes, *commands):
    url = processes.own_redis()
    with redis.Redis.from_url(url) as client:
        for command in commands:
            client.execute_command(*command.split())
    return url


def refusal_of(url):
    with connect(url) as client, pytest.raises(GpusortError) as refusal:
        refuse_unfit(client, subscribes=True)
    return str(refusal.value)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("CONFIG SET maxmemory 1gb maxmemory-policy allkeys-lfu", "allkeys-lfu, so it would evict"),
        ("ACL SETUSER default resetchannels", "channels"),
        ("ACL SETUSER default resetchannels &gpusort:*", "channels"),  # a pattern must be the same
        ("ACL SETUSER default -@pubsub", "channels"),
        ("ACL SETUSER default resetkeys ~gpusort:*", "write the keys"),
        ("ACL SETUSER default -@write", "write the keys"),
    ],
)
def test_an_unfit_server_is_refused_by_name(processes, command, cause):
    assert cause in refusal_of(server_after(processes, command))


def test_a_replica_is_refused(processes):
    primary = processes.own_redis().rpartition(":")[2]
    assert "replica" in refusal_of(server_after(processes, f"REPLICAOF 127.0.0.1 {primary}"))


def test_a_cluster_is_refused_with_slots_or_without(processes):
    processes.redis(
        port := unused_port(), "--cluster-enabled", "yes", "--cluster-port", unused_port()
    )
    url = f"redis://127.0.0.1:{port}"
    assert "cluster mode" in refusal_of(url)
    with redis.Redis.from_url(url) as client:
        client.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    assert "cluster mode" in refusal_of(url)


@pytest.mark.parametrize(
    "command",
    [
        "CONFIG SET maxmemory 1gb maxmemory-policy volatile-lru",
        "CONFIG SET maxmemory 0 maxmemory-policy allkeys-lru",
        "CONFIG SET maxmemory 1",
    ],
)
def test_one_that_keeps_our_jobs_is_taken(processes, command):
    with connect(server_after(processes, command)) as client:
        refuse_unfit(client, subscribes=True)
        assert client.keys() == []


@pytest.mark.parametrize("command", ["serve", "worker"])
def test_neither_command_starts_on_an_unfit_one(processes, command):
    url = server_after(processes, "ACL SETUSER default resetchannels")
    flags = "--redis-url", url, "--data-dir", processes.data_dir
    outcome = gpusort(command, *flags, GPUSORT_HTTP_PORT=unused_port())
    assert (outcome.returncode, b"&gpusort:ended:*" in outcome.stderr) == (1, True)


@pytest.mark.parametrize(
    "command", ["CONFIG SET maxmemory 1", "CONFIG SET min-replicas-to-write 1"]
)
def test_a_refusal_that_passes_is_an_outage(processes, command):
    with connect(server_after(processes, command)) as client:
        with pytest.raises(REDIS_AWAY):
            client.set("a", 1)
        with pytest.raises(REDIS_AWAY):
            client.pipeline().set("a", 1).execute()


def test_the_least_rights_suffice_and_a_missing_one_is_no_outage(processes):
    url = server_after(processes, f"ACL SETUSER sorter on >secret {LEAST_RIGHTS}")
    own_url = url.replace("//", "//sorter:secret@")
    service = processes.serve("--devices", "cpu", "--redis-url", own_url)
    assert service.sort([2, 1]) == [1, 2]

    with redis.Redis.from_url(url) as client:
        client.execute_command("ACL", "SETUSER", "sorter", "-zadd")
    answer = service.post("/sort", content=KEYS)
    assert "NOPERM" in detail_of(answer, 500)
    assert "Retry-After" not in answer.headers


class Endpoint(socketserver.ThreadingTCPServer):
    """Like a hosted server's name: it leads new connections to `port`, and leaves open ones."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.port = port
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, client, _):
        with socket.create_connection(("127.0.0.1", self.port)) as server:
            threading.Thread(target=relay, args=(server, client), daemon=True).start()
            relay(client, server)


def relay(source, sink):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_RDWR)


def test_the_service_follows_a_failover(processes):
    old_port, new_port = unused_port(), unused_port()
    processes.redis(old_port, "--save", "", "--repl-diskless-sync-delay", 0)
    processes.redis(new_port, "--save", "", "--replicaof", "127.0.0.1", old_port)
    old, new = (
        processes.enter_context(redis.Redis("127.0.0.1", own)) for own in (old_port, new_port)
    )
    endpoint = processes.enter_context(Endpoint(old_port))
    processes.callback(endpoint.shutdown)
    url = f"redis://127.0.0.1:{endpoint.server_address[1]}"
    service = processes.serve("--devices", "cpu", "--redis-url", url)
    earlier = service.run(KEYS)
    assert old.wait(1, 4000) == 1

    # The old primary no longer hears of the new one, so nothing arrives by replication.
    new.replicaof("NO", "ONE")
    endpoint.port = new_port
    old.replicaof("127.0.0.1", processes.own_redis().rpartition(":")[2])

    answer = eventually(
        lambda: (own := service.post("/sort?download=true", content=KEYS)).is_success and own
    )
    assert answer.content == to_npy([1, 2, 3])
    assert service.job(earlier["id"]) == earlier
