"""The simulated fleet reacts to the gateway's writes as a real one would."""

from tests.support.gateway import eventually, running_gateway


async def write(gateway, mutation):
    data = await gateway.data(f"mutation {{ done: {mutation} {{ userErrors {{ message }} }} }}")
    assert data["done"]["userErrors"] == []


async def until(gateway, field, expected):
    async def check():
        assert (await gateway.data(f"{{ it: {field} }}"))["it"] == expected

    await eventually(check, interval=0.1)


async def test_a_group_raised_from_zero_brings_nodes_with_their_daemons(upstreams):
    nodes = """clusterNodes(filter: {gpuModels: ["B200"]}) {
      items { capacity { free { cpu gpu } requested { pods } } } }"""
    async with running_gateway(upstreams.settings) as gateway:
        await until(gateway, nodes, {"items": []})
        await write(gateway, 'nodeGroupSetTargetSize(id: "group:prod/b200", size: 2)')
        node = {"capacity": {"free": {"cpu": 127, "gpu": 8}, "requested": {"pods": 3}}}
        await until(gateway, nodes, {"items": [node, node]})


async def test_a_reservation_is_placed_and_expires(upstreams):
    reservation = (
        'reservation(id: "reservation:prod/mine") { phase node { capacity { freeWholeGpus } } }'
    )
    async with running_gateway(upstreams.settings) as gateway:
        await write(
            gateway,
            """reservationCreate(input: {cluster: "prod", name: "mine", node: "node:prod/h100-002",
              requests: {gpus: 6}, terms: {owners: [{labels: "app=mine"}]}})""",
        )
        held = {"phase": "AVAILABLE", "node": {"capacity": {"freeWholeGpus": 2}}}
        await until(gateway, reservation, held)
        stored = upstreams.hub.get("reservations", "mine")
        upstreams.hub.put(stored | {"spec": stored["spec"] | {"ttl": "1ms"}})
        released = {"phase": "EXPIRED", "node": {"capacity": {"freeWholeGpus": 8}}}
        await until(gateway, reservation, released)


async def test_a_reservation_goes_only_where_its_selector_allows(upstreams):
    async with running_gateway(upstreams.settings) as gateway:
        await write(
            gateway,
            """reservationCreate(input: {cluster: "prod", name: "mine", requests: {cpu: 1},
              nodeSelector: "kubernetes.io/hostname in (h100-005,h100-006)",
              terms: {owners: [{labels: "app=mine"}]}})""",
        )
        placed = {"node": {"name": "h100-005"}}
        await until(gateway, 'reservation(id: "reservation:prod/mine") { node { name } }', placed)
