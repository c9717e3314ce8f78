"""The real gateway for tests: in this process, or as a process of its own."""

import asyncio
import contextlib
import functools
import inspect
import json
import logging
import os
import sys
import tempfile
import time
from pathlib import Path

import httpx
import yaml

from gateway import Settings, create_app
from gateway.app import app_for
from gateway.server import Server, listen, url_of
from resolvers.core.clock import SYSTEM_CLOCK
from resolvers.runtime.fleet import Fleet
from schema import build_schema

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "gateway"]
shared_schema = functools.cache(build_schema)


class Gateway:
    def __init__(self, url, transport=None):
        self.url = url
        # Plain HTTP on loopback: loading certificate authorities would take 50 ms for nothing.
        self.client = httpx.AsyncClient(
            base_url=url, timeout=60, trust_env=False, verify=False, transport=transport
        )

    async def post(self, text, variables=None, token=None, **headers):
        """The HTTP response. In header names, `_` stands for `-`."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        if token:
            headers["authorization"] = f"Bearer {token}"
        body = {"query": text, "variables": variables}
        return await self.client.post("/graphql", json=body, headers=headers)

    async def query(self, text, variables=None, token=None):
        return (await self.post(text, variables, token)).json()

    async def data(self, text, variables=None, token=None):
        response = await self.query(text, variables, token)
        assert "errors" not in response, response["errors"]
        return response["data"]

    async def is_ready(self):
        return (await self.client.get("/readyz")).status_code == 200


@contextlib.asynccontextmanager
async def running_gateway(settings, *, loaded=True, schema=None, clock=SYSTEM_CLOCK):
    """On a free loopback port, on the test's own event loop. Has `.fleet` and `.app`."""
    settings = Settings.model_validate(_on_a_free_port(settings))
    schema = schema or shared_schema(**settings.federation.model_dump())
    app = app_for(Fleet(settings, clock), settings, schema)
    server = Server(app, settings)
    finished = asyncio.Event()
    server.capture_signals, server.main_loop = contextlib.nullcontext, finished.wait
    with listen(settings.server) as listener:
        gateway = Gateway(url_of(listener))
        gateway.app, gateway.fleet = app, app.state.fleet
        serving = asyncio.create_task(server.serve([listener]))
        try:
            await eventually(lambda: server.started or serving.done(), interval=0.002)
            if loaded:
                await asyncio.wait_for(gateway.fleet.wait_until_loaded(), 60)
            yield gateway
        finally:
            await gateway.client.aclose()
            finished.set()
            await serving


@contextlib.asynccontextmanager
async def gateway_without_socket(settings):
    """Quicker to start and stop, for tests of answers alone."""
    settings = Settings.model_validate(settings)
    app = create_app(settings, schema=shared_schema(**settings.federation.model_dump()))
    gateway = Gateway("http://localhost", httpx.ASGITransport(app))
    async with app.router.lifespan_context(app), gateway.client:
        gateway.fleet = app.state.fleet
        await asyncio.wait_for(app.state.fleet.wait_until_loaded(), 60)
        yield gateway


@contextlib.asynccontextmanager
async def gateway_process(settings, *, loaded=True, environment=None):
    """A real `fleetgraph serve`. Has `.process`, and `.logs()` for its JSON log lines so far."""
    with tempfile.TemporaryDirectory() as folder:
        arguments = ["serve", "--config", write_settings(folder, _on_a_free_port(settings))]
        async with command_serving(arguments, loaded=loaded, environment=environment) as gateway:
            yield gateway


@contextlib.asynccontextmanager
async def command_serving(arguments, *, loaded=True, environment=None):
    """Any `fleetgraph` command that serves, such as `["demo", "--port", "0"]`."""
    with tempfile.NamedTemporaryFile() as log:
        process = await asyncio.create_subprocess_exec(
            *COMMAND,
            *arguments,
            stdout=asyncio.subprocess.PIPE,
            stderr=log,
            env=command_environment(environment),
        )
        log_text = Path(log.name).read_text
        try:
            announcement = (await asyncio.wait_for(process.stdout.readline(), 90)).decode()
            assert "http://" in announcement, log_text()
            gateway = Gateway(announcement.split()[-1].removesuffix("/graphql"))
            gateway.process, gateway.log_text = process, log_text
            gateway.logs = lambda: [json.loads(line) for line in log_text().splitlines()]
            async with gateway.client:
                await gateway.client.get("/healthz")
                if loaded:
                    await eventually(gateway.is_ready, timeout=60)
                yield gateway
        finally:
            await _stop(process)


def write_settings(folder, settings):
    path = Path(folder, "fleetgraph.yaml")
    plain = json.loads(json.dumps(settings, default=str))
    path.write_text(yaml.safe_dump({"clusters": [], **plain}))
    return str(path)


def command_environment(extra=None):
    """Without the developer's own settings and clusters."""
    own = {name: text for name, text in os.environ.items() if not name.startswith("FLEETGRAPH_")}
    own.pop("KUBERNETES_SERVICE_HOST", None)
    isolated = {"PYTHONPATH": str(ROOT), "KUBECONFIG": str(ROOT / "no-such-kubeconfig")}
    return own | isolated | (extra or {})


@contextlib.contextmanager
def own_logging():
    """For code that sets logging up as a command does. Puts pytest's own back afterwards."""
    loggers = [logging.getLogger(name) for name in ("", "fleetgraph", "fleetgraph.access")]
    handlers, levels = logging.root.handlers, [logger.level for logger in loggers]
    logging.root.handlers = []
    try:
        yield
    finally:
        logging.root.handlers = handlers
        logging.disable(logging.NOTSET)
        logging.captureWarnings(False)
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


async def eventually(check, *, timeout=30, interval=0.02):
    """Repeats `check`, sync or async, until it passes, and returns its result.

    It fails by raising AssertionError or by returning something false other than None, so a
    function made of asserts works as well as a predicate.
    """
    started = time.monotonic()
    while True:
        try:
            result = check()
            result = await result if inspect.isawaitable(result) else result
            assert result or (result is None and _only_asserts(check)), f"still {result!r}"
            return result
        except AssertionError:
            if time.monotonic() > started + timeout:
                raise
        # Less often as the wait goes on, since asking takes CPU time from what is waited for.
        await asyncio.sleep(max(interval, min((time.monotonic() - started) / 5, 0.2)))


def _only_asserts(check):
    """A None from a function that has a `return` is a value that has not come yet."""
    if getattr(check, "__name__", "<lambda>") == "<lambda>" or inspect.isbuiltin(check):
        return False
    lines = inspect.getsource(check).splitlines()
    return not any(line.lstrip().startswith("return ") for line in lines)


def _on_a_free_port(settings):
    return {**settings, "server": {"port": 0, **settings.get("server", {})}}


async def _stop(process):
    if process.returncode is None:
        process.terminate()
    try:
        await asyncio.wait_for(process.wait(), 30)
    except TimeoutError:
        process.kill()
        await process.wait()
        raise


# For tests that allow no degraded source: the simulators share a loop that a busy machine stalls.
# Nothing times out, and nothing expires while a test counts calls.
PATIENT = {"cache": {"ttl": "1h", "timeout": 60}, "mirror": {"watch_timeout": "1h"}}
