"""Compressed replies, to the REST client and to the Kubernetes client."""

import functools
import gzip
import json
import tracemalloc
import zlib
from contextlib import aclosing

import httpx
import pytest
from starlette.responses import Response
from starlette.routing import Route

from gateway.demo.serving import HttpSimulator
from resolvers.core.errors import ReplyTooLarge, UpstreamError
from resolvers.core.http import RestClient
from resolvers.kubernetes.client.api import connect
from resolvers.kubernetes.settings import KubernetesSettings
from resolvers.model.source import SourceKind

MIB = 2**20


@functools.cache
def bomb():
    """Under 1 KB, and 128 MiB."""
    packer = zlib.compressobj(wbits=31)
    inner = b"".join(packer.compress(bytes(MIB)) for _ in range(128)) + packer.flush()
    return gzip.compress(inner)


class Compressing(HttpSimulator):
    body, coding, status = b"", "gzip, gzip", 200

    def routes(self):
        async def answer(_):
            challenge = 'Digest realm="r", nonce="n", qop="auth"'
            headers = {"Content-Encoding": self.coding, "WWW-Authenticate": challenge}
            return Response(self.body, self.status, headers)

        return [Route("/api", answer)]


@pytest.fixture
async def server():
    async with Compressing() as server:
        yield server


@pytest.fixture(params=["rest", "digest", "kubernetes", "watch"])
async def read(request, server, tmp_path):
    if request.param in ("rest", "digest"):
        auth = httpx.DigestAuth("a", "b") if request.param == "digest" else None
        client = RestClient(SourceKind.POOLS, "prod", server.url, max_reply_bytes=MIB, auth=auth)
    else:
        config = {
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a"}}],
            "clusters": [{"name": "a", "cluster": {"server": server.url}}],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        client = connect(
            "prod", KubernetesSettings(kubeconfig=tmp_path / "config"), max_reply_bytes=MIB
        )

    async def watch():
        async with client.watch("/api", call="test", params={}, deadline=60) as batches:
            return b"".join([line + b"\n" async for lines in batches for line in lines])

    async with aclosing(client):
        yield (
            watch
            if request.param == "watch"
            else lambda: client.request("GET", "/api", call="test")
        )


@pytest.mark.parametrize("status", [200, 401])
async def test_a_reply_is_cut_off_while_it_is_decompressed(server, read, status):
    server.body, server.status = bomb(), status
    tracemalloc.start()
    try:
        with pytest.raises(ReplyTooLarge):
            await read()
        assert tracemalloc.get_traced_memory()[1] < 32 * MIB
    finally:
        tracemalloc.stop()


async def test_replies_within_the_limit_are_read_whole(server, read):
    # Sizes at which a piece ends exactly with a member, and just before.
    for size in (2**18, 2**18 + 1, 2**19):
        text = b"x" * (size - 1) + b"\n"
        server.body = gzip.compress(gzip.compress(text) + gzip.compress(b"more\n"))
        assert await read() == text + b"more\n"
    server.body, server.coding = zlib.compress(b"text\n"), "deflate"
    assert await read() == b"text\n"


async def test_a_reply_that_is_not_what_it_says_is_an_upstreams_error(server, read):
    server.body, server.status = b"plain", 500
    with pytest.raises(UpstreamError, match="broke off"):
        await read()
