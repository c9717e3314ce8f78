import pytest

from resolvers.mutations.node_groups import editor as node_group_editor
from tests.support.groups import CloudSite


@pytest.fixture
async def site(tmp_path):
    async with CloudSite(tmp_path) as site:
        yield site


@pytest.fixture
async def gateway(site):
    async with site.gateway() as gateway:
        yield gateway


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(node_group_editor, "_READ_PAUSES", (0.01,))
