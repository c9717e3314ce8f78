"""Headless Chromium, which can reach nothing but loopback."""

import re
import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright, expect

from tests.support.programs import find_program

_ELSEWHERE = re.compile(r"^(?!http://127\.0\.0\.1:)")
# For what Chromium itself might ask for, which a page's routes do not see.
_ISOLATION = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
_PATIENCE_MS = 60_000


@asynccontextmanager
async def running_chromium():
    # The shell has no browser windows to draw, and so takes less CPU time.
    path = shutil.which("chromium-headless-shell") or find_program(
        "chromium", "install Chromium, and put it on PATH as `chromium`"
    )
    expect.set_options(timeout=_PATIENCE_MS)
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(
            executable_path=path, args=[*_ISOLATION, "--disable-gpu"]
        )


@asynccontextmanager
async def open_page(chromium, **options):
    """Fails on an uncaught error or a breach of the page's policy. `.blocked` lists other URLs."""
    options = {"viewport": {"width": 1400, "height": 1000}} | options
    async with await chromium.new_context(**options) as context:
        context.set_default_timeout(_PATIENCE_MS)
        page, faults = await context.new_page(), []
        page.blocked, page.faults = [], faults

        async def block(route):
            page.blocked.append(route.request.url)
            await route.abort()

        def note_breach(message):
            if re.search("Content Security Policy|Trusted", message.text):
                faults.append(message.text)

        await context.route(_ELSEWHERE, block)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", note_breach)
        yield page
        assert faults == []
