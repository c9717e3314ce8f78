"""An OpenID issuer on loopback."""

import time

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from starlette.responses import JSONResponse
from starlette.routing import Route

from gateway.demo.serving import HttpSimulator

_RSA_KEY = rsa.generate_private_key(65537, 2048)


class Issuer(HttpSimulator):
    def __init__(self, suffix="", **options):
        super().__init__(**options)
        self.suffix = suffix
        self.keys = {"first": ("RS256", _RSA_KEY)}
        self.listed_first = []

    def routes(self):
        return [
            Route("/.well-known/openid-configuration", self.discovery),
            Route("/keys", self.key_set),
        ]

    async def discovery(self, request):
        return JSONResponse({"issuer": self.url + self.suffix, "jwks_uri": f"{self.url}/keys"})

    async def key_set(self, request):
        keys = [
            jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), True) | {"kid": key_id}
            for key_id, (algorithm, key) in self.keys.items()
        ]
        return JSONResponse({"keys": self.listed_first + keys})

    def rotate(self, key_id):
        self.keys = {key_id: ("ES256", ec.generate_private_key(ec.SECP256R1()))}

    def claims(self, **claims):
        usual = {"iss": self.url + self.suffix, "aud": "fleetgraph", "exp": time.time() + 600}
        merged = usual | {"sub": "user-1", "groups": ["sre"]} | claims
        return {name: value for name, value in merged.items() if value is not None}

    def token(self, **claims):
        key_id, (algorithm, key) = next(iter(self.keys.items()))
        return jwt.encode(self.claims(**claims), key, algorithm, {"kid": key_id})

    def settings(self, **more):
        grants = [{"group": "sre", "role": "admin"}]
        return {"issuer": self.url + self.suffix, "audience": "fleetgraph", "grants": grants} | more
