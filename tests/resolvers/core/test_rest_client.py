"""Every way a REST call fails names its cause, and tells a write whether it may have arrived."""

import logging
import ssl
import time
from contextlib import aclosing
from email.utils import formatdate

import msgspec
import pytest
import trustme
from starlette.routing import Route

from gateway.demo.faults import Frozen, Garbage, Html, LostReply, Status
from gateway.demo.serving import HttpSimulator, json_response
from resolvers.core.errors import UpstreamError
from resolvers.core.http import RestClient, decode_each, segment
from resolvers.model.source import SourceKind


class Echo(HttpSimulator):
    def routes(self):
        async def echo(request):
            authorization = request.headers.get("authorization", "")
            return json_response([request.scope["raw_path"].decode(), authorization])

        return [Route("/api/{rest:path}", echo, methods=["POST"])]


async def call(url, path="/list", timeout=30, **options):
    client = RestClient(SourceKind.POOLS, "prod", f"{url}/api", max_reply_bytes=1000, **options)
    async with aclosing(client):
        return await client.json("POST", path, list[str], call="list", body={}, timeout=timeout)


@pytest.mark.parametrize(
    ("fault", "cause", "maybe_applied"),
    [
        (Status(401, "private"), "HTTP 401 Unauthorized", False),
        (Status(403, "private"), "HTTP 403 Forbidden", False),
        (Status(404, "private"), "HTTP 404 Not Found", False),
        (Status(429, "private"), "HTTP 429 Too Many Requests", False),
        (Status(302, headers={"Location": "/api/login"}), "HTTP 302 Found", False),
        (Html(502), "502 Bad Gateway with an HTML page", True),
        (Html(), "an HTML page", True),
        (Garbage(), "JSON", True),
        (Status(200, "private"), "not valid JSON", True),
        (Status(200, "{}"), "JSON of another shape", True),
        (Status(200, "private" * 200), "more than 1,000 bytes", True),
        (LostReply(), "broke off", True),
        (Frozen(), "timed out", True),
    ],
)
async def test_a_failure_names_its_cause(fault, cause, maybe_applied):
    async with Echo() as server:
        server.fault = fault
        with pytest.raises(UpstreamError, match=cause) as failure:
            await call(server.url, timeout=0.1 if fault == Frozen() else 30)
    assert failure.value.maybe_applied is maybe_applied
    assert failure.value.hint
    assert "private" not in str(failure.value)


async def test_a_refused_connection_applied_nothing():
    async with Echo() as server:
        pass
    with pytest.raises(UpstreamError, match="refused the connection") as failure:
        await call(server.url)
    assert not failure.value.maybe_applied


async def test_tls_is_verified_against_the_given_authority(tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    async with Echo(tls=tls) as server:
        assert await call(server.url, cacert=tmp_path / "ca.pem") == ["/api/list", ""]
        with pytest.raises(UpstreamError, match=r"TLS certificate .* is not trusted"):
            await call(server.url)


async def test_a_password_in_the_url_is_sent_and_not_logged(caplog):
    caplog.set_level(logging.INFO)
    async with Echo() as server:
        _, authorization = await call(server.url.replace("//", "//user:sesame@"))
    assert authorization == "Basic dXNlcjpzZXNhbWU="
    assert "sesame" not in caplog.text


@pytest.mark.parametrize(("text", "sent"), [("..", "%2E%2E"), ("a/b?c#é", "a%2Fb%3Fc%23%C3%A9")])
async def test_any_text_stays_one_segment(text, sent):
    async with Echo() as server:
        path, _ = await call(server.url, f"/nodes/{segment(text)}")
    assert path == f"/api/nodes/{sent}"


def test_one_bad_record_is_left_out():
    raws = msgspec.json.decode(b'[1, "two", "3"]', type=list[msgspec.Raw])
    records, [problem] = decode_each(raws, int, str, what="pool")
    assert records == ("1", "3")
    assert problem.startswith("pool 2 of the list: Expected `int`")


def test_many_bad_records_are_one_log_line(caplog):
    raws = [msgspec.Raw(b"1"), *[msgspec.Raw(b"{}")] * 100_000]
    for _ in range(2):
        records, problems = decode_each(raws, int, str, what="pool")
    assert (records, len(problems)) == (("1",), 100_000)
    [line] = caplog.messages
    assert "100000 malformed" in line


async def test_retry_after_may_be_a_date():
    async with Echo() as server:
        server.fault = Status(
            429, headers={"Retry-After": formatdate(time.time() + 600, usegmt=True)}
        )
        with pytest.raises(UpstreamError) as failure:
            await call(server.url)
    assert 500 < failure.value.retry_after <= 600
