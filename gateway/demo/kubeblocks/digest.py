"""The server's half of HTTP Digest authentication (RFC 7616)."""

import hashlib
import secrets
from collections import OrderedDict
from urllib.request import parse_http_list, parse_keqv_list

_REALM = "KubeBlocks Cloud"
_HASHES = {"MD5": "md5", "SHA-256": "sha256"}
_MOST_NONCES = 1000


class DigestGuard:
    def __init__(self, user: str, password: str, algorithm: str) -> None:
        self._user, self._password, self._algorithm = user, password, algorithm
        # The counts that each nonce has been used with, so that a replay is refused.
        self._nonces: OrderedDict[str, set[str]] = OrderedDict()

    def challenge(self) -> str:
        nonce = secrets.token_hex(16)
        self._nonces[nonce] = set()
        if len(self._nonces) > _MOST_NONCES:
            self._nonces.popitem(last=False)
        return f'Digest realm="{_REALM}", nonce="{nonce}", algorithm={self._algorithm}, qop="auth"'

    def expire_nonces(self) -> None:
        self._nonces.clear()

    def admits(self, credentials: str, method: str, target: str) -> bool:
        try:
            given = parse_keqv_list(parse_http_list(credentials))
            nonce, count, client_nonce = given["nonce"], given["nc"], given["cnonce"]
            used = self._nonces[nonce]
        except (KeyError, ValueError, IndexError):
            return False
        if count in used or given.get("username") != self._user or given.get("uri") != target:
            return False
        used.add(count)
        secret = self._hash(self._user, _REALM, self._password)
        request = self._hash(method, target)
        proof = self._hash(secret, nonce, count, client_nonce, "auth", request)
        return given.get("response") == proof

    def _hash(self, *parts: str) -> str:
        return hashlib.new(_HASHES[self._algorithm], ":".join(parts).encode()).hexdigest()
