"""examples/company-login, on a real nginx. The provider and oauth2-proxy are mocks."""

import socket
import time

import pytest
import pytest_asyncio
from playwright.async_api import expect
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route
from websockets.exceptions import InvalidStatus

from gateway.demo import objects
from gateway.demo.kubernetes import KubernetesSimulator
from tests.support.gateway import ROOT, Gateway, eventually
from tests.support.graphiql_page import show
from tests.support.issuer import Issuer
from tests.support.one_cluster import gateway_over
from tests.support.programs import Program, find_program, free_port
from tests.support.stub_schema import codes, open_socket

pytestmark = pytest.mark.asyncio(loop_scope="module")

SESSION = {"cookie": "session=ada"}
WHO = "{ fleetCaller { name } }"
ADA = {"data": {"fleetCaller": {"name": "oidc:ada"}}}
# Only root's nginx heeds `user`, and its default names a group that Debian lacks.
MAIN = """user root root; daemon off; master_process off; pid {folder}/nginx.pid; events {{}}
http {{ access_log off; {temporary} server {{ listen 127.0.0.1:{port}; {locations} }} }}"""


class Login(Issuer):
    """Signs everyone in as ada, and answers nginx as oauth2-proxy does."""

    next_lifetime = None

    def routes(self):
        ours = [Route("/oauth2/start", self.sign_in), Route("/oauth2/auth", self.check)]
        return [*super().routes(), *ours]

    async def sign_in(self, request):
        response = RedirectResponse(
            request.query_params.get("rd") or request.headers["x-auth-request-redirect"]
        )
        response.set_cookie("session", "ada")
        return response

    async def check(self, request):
        if user := request.cookies.get("session"):
            seconds, self.next_lifetime = self.next_lifetime or 600, None
            token = self.token(sub=user, exp=time.time() + seconds)
            response = Response(None, 202, {"authorization": f"Bearer {token}"})
            if "due" in request.cookies:
                response.set_cookie("renewed", "yes")
            return response
        return Response(None, 401)


def nginx(folder, port, login, gateway):
    locations = (ROOT / "examples/company-login/fleetgraph.conf").read_text()
    locations = locations.replace("http://127.0.0.1:4180", login.url)
    locations = locations.replace("http://127.0.0.1:8000", gateway.url)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = " ".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    config = folder / "nginx.conf"
    config.write_text(
        MAIN.format(folder=folder, temporary=temporary, port=port, locations=locations)
    )

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = [find_program("nginx"), "-e", "stderr", "-c", config]
    return Program(command, folder / "nginx.log", is_listening)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def proxied(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("nginx"), free_port()
    async with KubernetesSimulator([objects.node("a", gpus=8)]) as lab, Login() as login:
        kubernetes = {"kubeconfig": str(lab.write_kubeconfig(folder / "kubeconfig"))}
        async with gateway_over(kubernetes, auth={"oidc": login.settings()}) as gateway:
            proxied = Gateway(f"http://127.0.0.1:{port}/fleet")
            proxied.lab, proxied.login = lab, login
            proxied.origin = f"http://127.0.0.1:{port}"
            with nginx(folder, port, login, gateway):
                async with proxied.client:
                    yield proxied


async def test_a_visitor_signs_in_and_both_pages_work_with_no_token(page, proxied, vendored):
    await page.goto(proxied.url)
    await expect(page).to_have_url(f"{proxied.url}/")
    await expect(page.locator("#connection")).to_have_text("Live")

    await page.goto(f"{proxied.url}/graphql/")
    await expect(page).to_have_url(f"{proxied.url}/graphql")
    await expect(page.locator(".graphiql-explorer-root")).to_be_attached()
    await show(page, "Live")
    streams = []
    page.on(
        "request", lambda sent: "subscription" in (sent.post_data or "") and streams.append(sent)
    )
    # The stream outlives its first token.
    proxied.login.next_lifetime = 3
    await page.locator(".graphiql-execute-button").click()
    await eventually(lambda: len(streams) == 2)
    await expect(page.locator(".result-window")).to_contain_text('"gpu": 8')
    proxied.lab.put(objects.pod("job", node="a", gpus=3))
    await expect(page.locator(".result-window")).to_contain_text('"gpu": 5')
    await expect(page.get_by_role("dialog")).to_have_count(0)
    assert page.blocked == []

    await page.locator(".graphiql-execute-button").click()
    await page.context.clear_cookies()
    await page.locator(".graphiql-execute-button").click()
    await expect(page.locator(".result-window")).to_contain_text("You are signed out.")
    await expect(page.get_by_role("dialog")).to_have_count(0)


async def test_a_request_runs_as_the_user_and_needs_a_session(proxied):
    refused = await proxied.post(WHO)
    assert (refused.status_code, codes(refused.json())) == (401, ["SIGNED_OUT"])
    for path in ("/graphql", "/graphql/"):
        headers = SESSION | {"authorization": "Bearer left-over"}
        response = await proxied.client.post(path, json={"query": WHO}, headers=headers)
        assert response.json() == ADA


async def test_a_link_keeps_its_query_string_through_signing_in(proxied):
    link = "/graphql?query=%7B%20a%20%7D%23&operationName=b"
    response = await proxied.client.get(link, headers={"accept": "text/html"})
    proxied.client.cookies.clear()
    assert response.headers["location"] == f"/fleet{link}"


async def test_a_renewed_session_comes_with_an_error_too(proxied):
    response = await proxied.client.post(
        "/graphql", json=[], headers={"cookie": "session=a; due=1"}
    )
    proxied.client.cookies.clear()
    assert (response.status_code, dict(response.cookies)) == (400, {"renewed": "yes"})


async def test_a_websocket_runs_as_the_user_and_only_for_our_own_pages(proxied):
    async with open_socket(proxied, origin=proxied.origin, additional_headers=SESSION) as opened:
        await opened.subscribe(WHO)
        assert (await opened.receive())["payload"] == ADA
        await opened.receive()
        await opened.subscribe("subscription { nodeChanges { changed { name } } }", id="2")
        event = (await opened.receive())["payload"]
        assert event == {"data": {"nodeChanges": {"changed": [{"name": "a"}]}}}
    for status, origin, headers in [(401, proxied.origin, {}), (403, "https://a.example", SESSION)]:
        with pytest.raises(InvalidStatus, match=str(status)):
            async with open_socket(proxied, origin=origin, additional_headers=headers):
                pass
