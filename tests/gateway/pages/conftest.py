import os
from contextlib import AsyncExitStack
from urllib.parse import urljoin

import pytest
import pytest_asyncio

from gateway.demo.kubernetes import KubernetesSimulator
from gateway.pages import assets
from tests.support.browser import open_page, running_chromium
from tests.support.demo import FEW_KINDS
from tests.support.gateway import running_gateway


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def window():
    """One for each file, since a new one costs Chromium more than most tests do."""
    async with running_chromium() as browser, open_page(browser) as opened:
        yield opened


@pytest_asyncio.fixture(loop_scope="module")
async def stack():
    async with AsyncExitStack() as exits:
        yield exits


@pytest_asyncio.fixture(loop_scope="module")
async def page(window, stack):
    # After `stack`, so that it is left before the servers there stop.
    size = window.viewport_size
    yield window
    await clear_storage(window)
    await window.unroute_all(behavior="ignoreErrors")
    await window.set_viewport_size(size)
    await window.emulate_media(color_scheme="light")
    faults = window.faults.copy()
    window.faults.clear()
    window.blocked.clear()
    assert faults == []


async def clear_storage(page):
    """From an empty page of the same origin, so that no script writes to it again."""
    if page.url.startswith("http"):
        empty = urljoin(page.url, "/empty")
        await page.route(empty, lambda route: route.fulfill(content_type="text/html"))
        await page.goto(empty)
        await page.evaluate("localStorage.clear(), sessionStorage.clear()")


@pytest.fixture
def vendored():
    if not assets.VENDOR.is_dir():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("needs GraphiQL's files: install fleetgraph again with npm on PATH")


@pytest.fixture
def serve(stack, tmp_path):
    """A gateway over the cluster `lab`, whose simulator is `.lab`."""

    async def start(*objects, **settings):
        lab = await stack.enter_async_context(KubernetesSimulator(objects, crds=FEW_KINDS))
        kubernetes = {"kubeconfig": str(lab.write_kubeconfig(tmp_path / "kubeconfig"))}
        settings = {"clusters": [{"name": "lab", "kubernetes": kubernetes}], **settings}
        gateway = await stack.enter_async_context(running_gateway(settings))
        gateway.lab = lab
        return gateway

    return start
