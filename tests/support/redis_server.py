"""A real Redis on loopback."""

from contextlib import suppress
from pathlib import Path

import redis
import trustme

from resolvers.cache import continuity
from tests.support.programs import Program, find_program, free_port, wait_until


class RedisServer(Program):
    """Keeps nothing on disk, so it is empty after `stop` and `start`."""

    def __init__(self, folder: Path, *, tls: bool = False, password: str | None = None, flags=()):
        self.port = free_port()
        self.password = password
        self.ca_file = folder / "ca.pem" if tls else None
        # Holds no password.
        self.url = f"{'rediss' if tls else 'redis'}://127.0.0.1:{self.port}/0"
        command = [find_program("redis-server"), "--bind", "127.0.0.1", "--dir", folder]
        command += [
            "--save",
            "",
            "--requirepass",
            password or "",
            "--repl-diskless-sync-delay",
            0,
            *flags,
        ]
        command += self._tls_flags(folder) if tls else ["--port", self.port]
        super().__init__(command, folder / "redis.log", self._answers)

    def __enter__(self):
        self.start()
        self.end_lock_pause()
        return self

    def client(self) -> redis.Redis:
        trust = {"ssl_ca_certs": str(self.ca_file)} if self.ca_file else {}
        return redis.Redis.from_url(self.url, password=self.password, socket_timeout=30, **trust)

    def wipe(self):
        self.start()
        self.thaw()
        with self.client() as client:
            client.replicaof("NO", "ONE")
            client.flushall()
        self.end_lock_pause()

    def end_lock_pause(self):
        """As if a gateway had found it empty long ago, so that no write waits for earlier locks."""
        count, arguments = continuity.arguments("fleetgraph")
        # One in cluster mode refuses.
        with self.client() as client, suppress(redis.RedisError):
            client.eval(continuity.CHECK + "redis.call('DEL', KEYS[2])", count, *arguments)

    def follow(self, primary):
        """Becomes its replica, and waits for its data."""
        with self.client() as client:
            client.replicaof("127.0.0.1", primary.port)
            wait_until(lambda: client.info()["master_link_status"] == "up", "replication")

    def promote(self):
        with self.client() as client:
            client.replicaof("NO", "ONE")

    def _tls_flags(self, folder: Path) -> list:
        authority, pair = trustme.CA(), folder / "redis.pem"
        authority.cert_pem.write_to_path(self.ca_file)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pair)
        ports = ["--port", 0, "--tls-port", self.port]
        return [*ports, "--tls-auth-clients", "no", "--tls-cert-file", pair, "--tls-key-file", pair]

    def _answers(self):
        try:
            with self.client() as client:
                return client.ping()
        except redis.RedisError:
            return False


class SentinelServer(Program):
    """Watches one primary, and fails it over by itself."""

    SERVICE = "main"

    def __init__(self, folder: Path, primary: RedisServer, password: str | None = None):
        self.port, self._password = free_port(), password
        lines = [
            f"port {self.port}",
            "bind 127.0.0.1",
            f"dir {folder}",
            f"sentinel monitor {self.SERVICE} 127.0.0.1 {primary.port} 1",
            f"sentinel down-after-milliseconds {self.SERVICE} 1500",
            f"sentinel failover-timeout {self.SERVICE} 5000",
        ]
        lines += [f"sentinel auth-pass {self.SERVICE} {primary.password}"] * bool(primary.password)
        lines += [f"requirepass {password}"] * bool(password)
        (config := folder / "sentinel.conf").write_text("\n".join(lines) + "\n")
        command = [find_program("redis-server"), config, "--sentinel"]
        super().__init__(command, folder / "sentinel.log", self._knows_a_replica)

    @property
    def settings(self):
        addresses = [f"127.0.0.1:{self.port}"]
        return {"addresses": addresses, "service": self.SERVICE, "password": self._password}

    def client(self) -> redis.Redis:
        return redis.Redis.from_url(f"redis://127.0.0.1:{self.port}", password=self._password)

    def fail_over(self):
        with self.client() as client:
            client.sentinel_failover(self.SERVICE)

    def _knows_a_replica(self):
        with self.client() as client, suppress(redis.ConnectionError):
            replicas = client.sentinel_slaves(self.SERVICE)
            return any(each["master-link-status"] == "ok" for each in replicas)
