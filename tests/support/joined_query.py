"""The query that joins every main upstream, and what a healthy simulated fleet answers."""

from tests.support.gateway import eventually

JOINED_QUERY = """{
  pools { items { name reported { gpus }
    nodes { items { name ready capacity { free { cpu memory gpu } }
      reservations { phase available { cpu } } nodeGroup { name targetSize } } } } }
  managedClusters { items { name ready nodeCounts { ready } } }
  sources { id state }
}"""


async def until_the_joined_query_is_answered(gateway):
    async def check():
        data = await gateway.data(JOINED_QUERY)
        nodes = [node for pool in data["pools"]["items"] for node in pool["nodes"]["items"]]
        assert any(node["capacity"]["free"]["gpu"] for node in nodes)
        assert any(node["reservations"] for node in nodes)
        assert any(node["nodeGroup"] for node in nodes)
        assert any(cluster["ready"] for cluster in data["managedClusters"]["items"])
        states = {source["id"]: source["state"] for source in data["sources"]}
        assert {state for id_, state in states.items() if id_.endswith("/pools")} == {"FRESH"}

    await eventually(check, timeout=60, interval=0.2)
