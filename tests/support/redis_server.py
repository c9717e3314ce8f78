"""A real Redis on loopback."""

from pathlib import Path

import redis
import trustme

from tests.support.programs import Program, find_program, free_port


class RedisServer(Program):
    """Keeps nothing on disk, so it is empty after `stop` and `start`."""

    def __init__(self, folder: Path, *, tls: bool = False, password: str | None = None):
        self.port = free_port()
        self.password = password
        self.ca_file = folder / "ca.pem" if tls else None
        # Holds no password.
        self.url = f"{'rediss' if tls else 'redis'}://127.0.0.1:{self.port}/0"
        command = [find_program("redis-server"), "--bind", "127.0.0.1", "--dir", folder]
        command += ["--save", "", "--requirepass", password or ""]
        command += self._tls_flags(folder) if tls else ["--port", self.port]
        super().__init__(command, folder / "redis.log", self._answers)

    def client(self) -> redis.Redis:
        trust = {"ssl_ca_certs": str(self.ca_file)} if self.ca_file else {}
        return redis.Redis.from_url(self.url, password=self.password, socket_timeout=30, **trust)

    def wipe(self):
        self.start()
        self.thaw()
        with self.client() as client:
            client.flushall()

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
