"""Every kind of connection reads a CA bundle in the same way."""

import ssl
from contextlib import aclosing

import pytest
import trustme
from starlette.routing import Route

from gateway import Settings, SettingsError, create_app
from gateway.demo.serving import HttpSimulator, json_response
from resolvers.core.http import RestClient
from resolvers.model.source import SourceKind

AUTHORITY = trustme.CA()
BUNDLE = f"# Főtanúsítvány, 根证书\n{AUTHORITY.cert_pem.bytes().decode()}"
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16"]


class Hello(HttpSimulator):
    def routes(self):
        async def hello(_):
            return json_response("hello")

        return [Route("/", hello)]


def users_of(path):
    oidc = {"issuer": "https://127.0.0.1:1", "audience": "a", "cacert": path}
    return {
        "redis": {"redis": {"url": "rediss://127.0.0.1:1", "cacert": path}},
        "rest": {"bacalhau": [{"name": "edge", "url": "https://127.0.0.1:1", "cacert": path}]},
        "oidc": {"auth": {"oidc": oidc | {"grants": [{"group": "g", "role": "viewer"}]}}},
    }


@pytest.mark.parametrize("encoding", ENCODINGS)
async def test_a_bundle_with_a_comment_in_any_language_is_trusted(tmp_path, encoding):
    (path := tmp_path / "ca.pem").write_text(BUNDLE, encoding, newline="\r\n")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    AUTHORITY.issue_cert("127.0.0.1").configure_cert(tls)
    async with Hello(tls=tls) as server:
        client = RestClient(SourceKind.POOLS, "c", server.url, max_reply_bytes=100, cacert=path)
        async with aclosing(client):
            assert await client.json("GET", "/", str, call="list") == "hello"


@pytest.mark.parametrize("user", users_of(""))
@pytest.mark.parametrize("spoiled", ["", "# nur ein Kommentar, äöü\n"])
def test_each_setting_takes_such_a_bundle_and_names_one_with_no_certificate(
    tmp_path, user, spoiled
):
    (path := tmp_path / "ca.pem").write_text(BUNDLE, "utf-8")
    settings = Settings.model_validate(users_of(path)[user])
    create_app(settings)
    path.write_text(spoiled, "utf-8")
    with pytest.raises(SettingsError, match=r"cacert.*ca\.pem holds no PEM certificate"):
        create_app(settings)
