"""The client against replies that a real API server will not give on demand."""

import asyncio
import gzip
import json
from contextlib import aclosing, asynccontextmanager, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from resolvers.core.errors import UpstreamError
from resolvers.kubernetes.client.api import ApiError, connect
from resolvers.kubernetes.client.lines import LineSplitter
from resolvers.kubernetes.settings import KubernetesSettings
from tests.support.programs import free_port

MIB = 2**20
STREAM = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


def reply(status, body=b"", *headers):
    lines = [f"HTTP/1.1 {status} X", f"Content-Length: {len(body)}", "Connection: close", *headers]
    return "\r\n".join(lines).encode() + b"\r\n\r\n" + body


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def client_of(folder, server, user=None):
    config = {
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": server}}],
        "users": [{"name": "a", "user": user}],
    }
    (folder / "config").write_text(json.dumps(config))
    kubernetes = KubernetesSettings(kubeconfig=folder / "config")
    return aclosing(connect("test", kubernetes, max_reply_bytes=8 * MIB))


@pytest.fixture
def requests():
    return []


@pytest.fixture
def answering(tmp_path, requests):
    """A client of a server that sends these bytes, and then closes or falls silent."""

    @asynccontextmanager
    async def answering(answer, *, silent=False, prefix="", user=None):
        async def serve(reader, writer):
            with suppress(OSError):
                requests.append((await reader.readuntil(b"\r\n\r\n")).decode())
                writer.write(answer)
                if silent:
                    await reader.read()
            writer.close()

        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}{prefix}"
            async with client_of(tmp_path, url, user) as client:
                yield client

    return answering


async def failure(client, method="GET", path="/api", **options):
    with pytest.raises(UpstreamError) as caught:
        await client.request(method, path, call="test", **options)
    return caught.value


async def watched(client, deadline=60):
    async with client.watch("/api", call="test", params={}, deadline=deadline) as batches:
        return [line async for lines in batches for line in lines]


async def test_the_servers_path_is_kept_and_plain_http_gets_no_token(answering, requests):
    async with answering(reply(200, b"{}"), prefix="/k8s/c-1/", user={"token": "t"}) as client:
        assert await client.request("GET", "/api", call="test", params={"a": "b=c"}) == b"{}"
    assert requests[0].startswith("GET /k8s/c-1/api?a=b%3Dc HTTP")
    assert "authorization" not in requests[0].lower()


async def test_a_childs_token_is_sent_and_never_quoted(answering, requests):
    status = json.dumps({"message": 'userextras "s3cret" is forbidden'}).encode()
    headers = {"Impersonate-User": "clusternet", "Impersonate-Extra-Clusternet-Token": "s3cret"}
    async with (
        answering(reply(403, status), user={"as": "hub-user"}) as hub,
        aclosing(hub.through("child", "/proxy", headers)) as child,
    ):
        error = await failure(child)
    assert str(error) == 'the API server answered 403: userextras "[hidden]" is forbidden'
    assert requests[0].startswith("GET /proxy/api ")
    assert "s3cret" in requests[0]
    assert "hub-user" not in requests[0]


async def test_a_real_status_gives_its_reason_and_causes(api_server):
    kubernetes = KubernetesSettings(**api_server.settings)
    async with aclosing(connect("test", kubernetes, max_reply_bytes=MIB)) as client:
        error = await failure(client, "POST", "/api/v1/nodes", body={"metadata": {"name": "A b"}})
    assert isinstance(error, ApiError)
    assert (error.status, error.reason, error.maybe_applied) == (422, "Invalid", False)
    assert [cause.field for cause in error.causes] == ["metadata.name"]


async def test_throttling_in_plain_text_keeps_its_delay(answering):
    async with answering(reply(429, b"Too many requests", "Retry-After: 3")) as client:
        error = await failure(client)
    assert (error.status, error.retry_after, error.reason) == (429, 3, "")


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (reply(502, b"<p>hunter2</p>", "Content-Type: text/html"), "HTML page"),
        (reply(500, b'{"message": "\xff hunter2"}'), "500: Internal Server Error"),
        (b"hunter2\r\n\r\n", "was not HTTP"),
        (reply(200, b"hunter2")[:-1], "broke off"),
        (reply(200, b"hunter2", "Content-Encoding: gzip"), "broke off"),
        (reply(200, gzip.compress(bytes(9 * MIB)), "Content-Encoding: gzip"), "8,388,608 bytes"),
    ],
    ids=["html", "not text", "garbage", "cut", "bad gzip", "large"],
)
async def test_after_a_broken_reply_a_write_may_have_happened(answering, answer, message):
    async with answering(answer) as client:
        read, write = await failure(client), await failure(client, "DELETE")
    assert message in str(read)
    assert "hunter2" not in str(read)
    assert (read.maybe_applied, write.maybe_applied) == (False, True)


async def test_an_unanswered_write_may_have_happened(answering):
    async with answering(b"", silent=True) as client:
        error = await failure(client, "DELETE", timeout=1)
    assert str(error) == "the API server did not answer in 1 s"
    assert error.maybe_applied


async def test_a_write_that_found_no_server_did_not_happen(tmp_path):
    async with client_of(tmp_path, f"http://127.0.0.1:{free_port()}") as client:
        error = await failure(client, "DELETE")
    assert str(error) == "cannot connect to the API server: connection refused"
    assert not error.maybe_applied


@pytest.mark.parametrize("name", ["", ".", "..", "a\nb"])
async def test_no_name_turns_a_path_into_the_collections(answering, requests, name):
    async with answering(reply(200)) as client:
        await failure(client, "DELETE", f"/api/v1/nodes/{name}")
    assert requests == []


@pytest.mark.parametrize("ending", [b"0\r\n\r\n", chunk(b'{"half')], ids=["clean", "abrupt"])
async def test_a_watch_splits_on_line_feeds_alone(answering, ending):
    lines = ['"a\u0085b\u2028c\rd"'.encode(), b"x" * (5 * MIB)]
    async with answering(STREAM + chunk(b"\n".join(lines) + b"\n") + ending) as client:
        assert await watched(client) == lines


async def test_an_endless_watch_line_is_refused(answering):
    async with answering(STREAM + chunk(b"x" * (9 * MIB)), silent=True) as client:
        with pytest.raises(UpstreamError, match="a watch event has more than"):
            await watched(client)


async def test_a_silent_watch_ends_at_its_deadline(answering):
    async with answering(STREAM, silent=True) as client:
        with pytest.raises(UpstreamError, match="did not end a watch within 1 s"):
            await watched(client, deadline=1)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("ab\n\u0085", max_size=6).map(str.encode)))
def test_lines_do_not_depend_on_where_chunks_end(chunks):
    splitter = LineSplitter(MIB)
    lines = [line for each in chunks for line in splitter.feed(each)]
    assert lines == [line for line in b"".join(chunks).split(b"\n")[:-1] if line]
