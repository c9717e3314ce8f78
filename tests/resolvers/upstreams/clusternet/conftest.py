import pytest

from tests.support.hubs import Hub


@pytest.fixture
async def hub(tmp_path):
    async with Hub(tmp_path) as hub:
        yield hub


@pytest.fixture
async def other_hub(tmp_path):
    async with Hub(tmp_path, "other") as hub:
        yield hub
