"""A rule needs one module and one line in the registry."""

import pytest

from gateway.demo.kubernetes import KubernetesSimulator
from gateway.demo.objects import node
from resolvers.placement.rules import RULES
from tests.resolvers.placement.power_limit import LABEL, POWER_LIMIT
from tests.support.one_cluster import gateway_over
from tests.support.saved_fleet import saved_fleet
from tests.support.scale_up import machine, site

NODES = [node("dark", gpus=8, labels={LABEL: "0"}), node("dim", gpus=8, labels={LABEL: "3"})]
PLACEMENT = """query($requests: ResourcesInput) { placement(input: {requests: $requests}) {
  uncheckedRules options { maxReplicas rejections { subject nearest { node { name } } } } } }"""
RESERVE = """mutation($replicas: Int!) { capacityReserve(input: {
  cluster: "test", namePrefix: "r", terms: {owners: [{labels: "a=b"}]}
  placement: {replicas: $replicas, requests: {gpus: 1}}
}) { userErrors { code } reservations { name } } }"""


@pytest.fixture(autouse=True)
def registered():
    RULES.append(POWER_LIMIT)
    yield
    RULES.remove(POWER_LIMIT)


async def test_placement_honours_it_where_it_applies():
    async with saved_fleet(*NODES) as gateway:
        gpu = (await gateway.data(PLACEMENT, {"requests": {"gpus": 1}}))["placement"]
        cpu = (await gateway.data(PLACEMENT, {"requests": {"cpu": 1}}))["placement"]
    rejection = {"subject": "power", "nearest": [{"node": {"name": "dark"}}]}
    assert gpu["options"] == [{"maxReplicas": 3, "rejections": [rejection]}]
    assert cpu["options"] == [{"maxReplicas": 64, "rejections": []}]
    assert gpu["uncheckedRules"] == []


async def test_scale_up_honours_it(tmp_path):
    async with site(tmp_path, NODES) as (provider, ask):
        for limit in ("0", "2", "100"):
            provider.cloud.add_group(limit, template=machine("t", labels={LABEL: limit}))
        options = await ask(replicas=11, requests={"gpus": 1})
    assert {name: to_add for name, to_add, *_ in options} == {"2": 4, "100": 1}


async def test_capacity_reserve_honours_it(tmp_path):
    async with KubernetesSimulator(NODES) as server:
        kubernetes = {"kubeconfig": str(server.write_kubeconfig(tmp_path / "kubeconfig"))}
        async with gateway_over(kubernetes, writes=True) as gateway:
            refused = (await gateway.data(RESERVE, {"replicas": 4}))["capacityReserve"]
            await gateway.data(RESERVE, {"replicas": 3})
        made = [each["spec"]["template"]["spec"] for each in server.objects("reservations")]
    assert refused["userErrors"] == [{"code": "INSUFFICIENT_CAPACITY"}]
    assert [each["nodeName"] for each in made] == ["dim"] * 3
