"""Fixtures for real servers. Each test process starts its own, when a test first asks."""

from contextlib import ExitStack

import pytest

from tests.support.api_server import ApiServer
from tests.support.redis_server import RedisServer

_shared_api_servers = []


@pytest.fixture(scope="session")
def shared_redis_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def redis_server(shared_redis_server):
    """Running and empty, however the last test left it."""
    shared_redis_server.wipe()
    return shared_redis_server


@pytest.fixture
def start_redis(tmp_path_factory):
    """Starts further servers, as in `start_redis(tls=True, password="secret")`."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            RedisServer(tmp_path_factory.mktemp("redis"), **options)
        )


@pytest.fixture(scope="session")
def shared_api_server(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("kubernetes")) as server:
        _shared_api_servers.append(server)
        yield server


def stop_shared_api_server():
    """`api_server` starts it again, if it is needed after all."""
    for server in _shared_api_servers:
        server.process.stop()
        server.etcd.stop()


@pytest.fixture
def api_server(shared_api_server):
    """Running, with both CRDs, and without any object that `ApiServer.wipe` deletes."""
    shared_api_server.etcd.start()
    shared_api_server.process.start()
    shared_api_server.process.thaw()
    shared_api_server.wipe()
    return shared_api_server


@pytest.fixture
def start_api_server(tmp_path_factory):
    """Starts further servers, at some seconds each, as in `start_api_server(crds=False)`."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            ApiServer(tmp_path_factory.mktemp("kubernetes"), **options)
        )


@pytest.fixture
def scheduler(api_server):
    """A real kube-scheduler at work on `api_server`, for this test alone."""
    with api_server.scheduler() as program:
        yield program


@pytest.fixture
def claim_controller(api_server):
    """Makes claims from templates, and releases those of deleted or finished pods."""
    with api_server.controller_manager("resourceclaim-controller") as program:
        yield program
