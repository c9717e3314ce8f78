"""A repeated query's variables are coerced once, and nobody can tell."""

import pytest

from gateway.execution import variables
from tests.support.live import small_fleet

PAGE = """query ($n: Int!, $all: Boolean!) {
  clusterNodes(first: $n) { items { name } totalCount @include(if: $all) }
}"""


@pytest.fixture
def coerced(monkeypatch):
    given, coerce = [], variables.get_variable_values

    def recording(schema, nodes, values, **options):
        given.append(values)
        return coerce(schema, nodes, values, **options)

    monkeypatch.setattr(variables, "get_variable_values", recording)
    return given


async def test_each_set_of_variables_keeps_its_own_answer(coerced):
    x, a = {"name": "x"}, {"name": "a"}
    cases = [
        ({"n": 1, "all": False}, {"items": [x]}),
        ({"n": 2, "all": False}, {"items": [x, a]}),
        ({"n": 1, "all": True}, {"items": [x], "totalCount": 4}),
    ]
    async with small_fleet() as fleet:
        for given, page in cases * 2:
            assert await fleet.gateway.data(PAGE, given) == {"clusterNodes": page}
        assert coerced == [given for given, _ in cases]
        # In Python, these equal the last.
        for given in {"n": True, "all": True}, {"n": 1, "all": 1}:
            refused = await fleet.gateway.query(PAGE, given)
            assert refused["errors"][0]["extensions"]["code"] == "BAD_USER_INPUT"


async def test_no_depth_of_a_variable_is_an_internal_error():
    async with small_fleet() as fleet:
        for depth in range(900, 1000, 3):
            deep = "[" * depth + "]" * depth
            query = "query ($id: ID!) { clusterNode(id: $id) { name } }"
            body = f'{{"query": "{query}", "variables": {{"id": {deep}}}}}'
            headers = {"content-type": "application/json"}
            response = await fleet.gateway.client.post("/graphql", content=body, headers=headers)
            assert "BAD_USER_INPUT" in response.text or "nested too deeply" in response.text


@pytest.mark.parametrize(
    "text",
    [
        "query ($v: String!) { workloadFit(manifest: $v) { fits } }",
        "mutation ($v: ID!) { nodeCordon(id: $v) { userErrors { message } } }",
    ],
)
async def test_a_manifest_and_a_writes_variables_are_not_kept(coerced, text):
    async with small_fleet() as fleet:
        for _ in range(2):
            await fleet.gateway.query(text, {"v": "secret"})
    assert coerced == [{"v": "secret"}] * 2


async def test_a_variable_that_the_operation_does_not_declare_is_not_kept(coerced):
    async with small_fleet() as fleet:
        for manifest in "first", "second":
            await fleet.gateway.data(PAGE, {"n": 1, "all": True, "manifest": manifest})
    assert len(coerced) == 1
