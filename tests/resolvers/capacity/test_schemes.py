"""A node is counted only if exactly one scheme claims it."""

from msgspec.structs import replace

from gateway.demo.objects import node, pod
from resolvers.capacity.gpu.scheme import Scheme
from resolvers.capacity.gpu.schemes import SCHEMES
from tests.support.saved_fleet import saved_fleet

QUERY = """{ clusterNodes { items { capacity { free { gpu } } } }
  findings { items { kind message } } }"""


class Halves(Scheme):
    name = "halves"

    def recognise(self, node, base):
        if units := node.capacity.get("example.com/half-gpu"):
            return replace(base, card_count=units / 2, weights={"example.com/half-gpu": 0.5})
        return None


def with_halves(name, **shape):
    made = node(name, **shape)
    for part in ("capacity", "allocatable"):
        made["status"][part]["example.com/half-gpu"] = "6"
    return made


async def test_a_new_scheme_counts_its_nodes_unless_another_claims_them_too(monkeypatch):
    monkeypatch.setitem(SCHEMES, Halves.name, Halves())
    async with saved_fleet(with_halves("a"), with_halves("b", gpus=2)) as gateway:
        data = await gateway.data(QUERY)
    assert [each["capacity"]["free"]["gpu"] for each in data["clusterNodes"]["items"]] == [3, None]
    [finding] = data["findings"]["items"]
    assert finding["kind"] == "GPUS_NOT_COUNTED"
    assert "b are not counted: both device plugin and halves" in finding["message"]


class Widgets(Scheme):
    name = "widgets"

    def recognise(self, node, base):
        weights = {name: 1.0 for name in node.capacity if name.startswith("example.com/widget")}
        return replace(base, card_count=8.0, weights=weights) if weights else None


async def test_pods_are_charged_for_the_resources_that_a_scheme_lists(monkeypatch):
    listed, unlisted = "example.com/widget", "example.com/widget2"
    monkeypatch.setitem(SCHEMES, Widgets.name, Widgets())
    monkeypatch.setattr(Widgets, "resources", (listed,))
    machines = node("a", resources={listed: 8}), node("b", resources={unlisted: 8})
    usage = "{ usage(filter: {requestsGpu: true}) { groups { requested { gpu } } } }"
    async with saved_fleet(*machines, pod("p", node="a", requests={listed: 3})) as gateway:
        data = await gateway.data(QUERY) | await gateway.data(usage)
    assert [each["capacity"]["free"]["gpu"] for each in data["clusterNodes"]["items"]] == [5, None]
    assert data["usage"]["groups"] == [{"requested": {"gpu": 3}}]
    assert f"widgets does not list {unlisted}" in data["findings"]["items"][0]["message"]


def test_a_scheme_overrides_only_schemes_that_exist():
    assert {name for each in SCHEMES.values() for name in each.overrides} <= SCHEMES.keys()
