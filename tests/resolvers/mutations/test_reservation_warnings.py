"""What reservation writes warn of, and the rules that `capacityReserve` writes."""

from contextlib import asynccontextmanager

import pytest

from gateway.demo.kubernetes import KubernetesSimulator
from gateway.demo.objects import node, pod
from gateway.demo.scheduling import affinity, expression, node_terms, pod_term, spread
from tests.support.one_cluster import gateway_over
from tests.support.random_rules import HOST, JOB, ZONE

CREATE = """mutation($requests: ResourcesInput!, $terms: ReservationTerms!) { reservationCreate(
  input: {cluster: "test", name: "r", requests: $requests, terms: $terms}
  options: {idempotencyKey: "once"}) { userErrors { code } warnings } }"""
EXTEND = """mutation {
  reservationUpdate(id: "reservation:test/r", changes: {ttl: "0s"}) { warnings } }"""
RESERVE = """mutation { capacityReserve(input: {
  cluster: "test", namePrefix: "r", terms: {owners: [{labels: "app=job"}]}
  placement: {replicas: 2, likePod: "pod:test/default/p"}}) { userErrors { code } warnings } }"""
NODES = [node(name, gpus=8, labels={ZONE: name}) for name in "abc"]


@asynccontextmanager
async def writing(tmp_path, *objects):
    async with KubernetesSimulator([*NODES, *objects]) as server:
        kubernetes = {"kubeconfig": str(server.write_kubeconfig(tmp_path / "kubeconfig"))}
        async with gateway_over(kubernetes, writes=True) as gateway:
            yield gateway, server


@pytest.mark.parametrize(
    ("requests", "terms", "words"),
    [
        ({"gpus": 8, "memory": "64Gi"}, {"ttl": "24h"}, None),
        ({"gpus": 8}, {"ttl": "720h", "allocateOnce": False}, None),
        ({"gpus": 8}, {"ttl": "720h"}, "ends at its first pod"),
        ({"memory": 64}, {}, 'write "64Gi"'),
        ({"gpus": 16}, {}, "No node has room now"),
    ],
)
async def test_a_create_warns_and_so_does_its_replay(tmp_path, requests, terms, words):
    variables = {"requests": requests, "terms": {"owners": [{"labels": "a=b"}], **terms}}
    async with writing(tmp_path) as (gateway, _):
        first, again = [(await gateway.data(CREATE, variables))["reservationCreate"] for _ in "12"]
        extended = (await gateway.data(EXTEND))["reservationUpdate"]
    assert (first, first["userErrors"]) == (again, [])
    assert [words in each for each in first["warnings"]] == [True] * bool(words)
    assert bool(extended["warnings"]) is terms.get("allocateOnce", True)


async def test_capacity_reserve_writes_the_rules_that_it_placed_by(tmp_path):
    spec = affinity(nodes=node_terms([expression(ZONE, "NotIn", "a")]), apart=[pod_term(HOST, JOB)])
    spec["topologySpreadConstraints"] = [spread(ZONE, JOB)]
    async with writing(tmp_path, pod("p", gpus=1, labels=JOB, spec=spec)) as (gateway, server):
        assert (await gateway.data(RESERVE))["capacityReserve"] == {
            "userErrors": [],
            "warnings": [],
        }
        templates = [each["spec"]["template"] for each in server.objects("reservations")]
    assert sorted(each["spec"]["nodeName"] for each in templates) == ["b", "c"]
    for template in templates:
        assert template["metadata"] == {"namespace": "default", "labels": JOB}
        assert {name: template["spec"][name] for name in spec} == spec


async def test_capacity_reserve_names_what_it_could_not_check(tmp_path):
    example = pod("p", gpus=1, spec={"volumes": [{"name": "d", "iscsi": {}}]})
    async with writing(tmp_path, example) as (gateway, _):
        payload = (await gateway.data(RESERVE))["capacityReserve"]
    assert payload == {"userErrors": [], "warnings": ["Not checked: spec.volumes.iscsi."]}
