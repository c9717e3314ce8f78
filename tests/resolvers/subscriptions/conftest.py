import pytest

from tests.support.live import small_fleet


@pytest.fixture
async def fleet():
    async with small_fleet() as fleet:
        yield fleet
