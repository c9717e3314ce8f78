"""Which executor runs an operation that comes through the gateway."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from gateway.execution.run import Run
from tests.support.demo import plain_upstreams
from tests.support.gateway import running_gateway

TABLE = """query($wide: Boolean = true) {
  clusterNodes { items { id ... @include(if: $wide) { pools { name } nodeGroup { name } } } }
}"""


@pytest.fixture
def breadth_first_runs(monkeypatch):
    plans, query = [], Run.query
    monkeypatch.setattr(Run, "query", lambda *given: plans.append(given[1]) or query(*given))
    return plans


async def fallbacks(gateway):
    families = text_string_to_metric_families((await gateway.client.get("/metrics")).text)
    return {
        sample.labels["reason"]: sample.value
        for family in families
        for sample in family.samples
        if sample.name == "fleetgraph_executor_fallbacks_total"
    }


async def test_the_setting_turns_the_executor_off_and_changes_no_answer(breadth_first_runs):
    async with plain_upstreams() as upstreams:
        turned_off = upstreams.settings | {"execution": {"breadth_first": False}}
        async with running_gateway(turned_off) as gateway:
            before = await fallbacks(gateway)
            stock = await gateway.data(TABLE)
            assert breadth_first_runs == []
        async with running_gateway(upstreams.settings) as gateway:
            assert await gateway.data(TABLE) == stock
            assert len(breadth_first_runs) == 1
            assert await fallbacks(gateway) == before
    assert any(row["pools"] and row["nodeGroup"] for row in stock["clusterNodes"]["items"])


async def test_an_operation_that_cannot_be_planned_falls_back_and_is_counted(breadth_first_runs):
    async with plain_upstreams() as upstreams, running_gateway(upstreams.settings) as gateway:
        before = (await fallbacks(gateway)).get("invalid_operation", 0)
        # Validation lets this null through, because the variable has a default.
        response = await gateway.query(TABLE, {"wide": None})
        assert (await fallbacks(gateway))["invalid_operation"] == before + 1
    assert breadth_first_runs == []
    assert response["data"] == {"clusterNodes": None}
    assert [error["extensions"]["code"] for error in response["errors"]] == ["BAD_USER_INPUT"]
