"""Dumps that are cut short, large, or hold kinds of one name."""

import json
import tracemalloc
from dataclasses import replace

import pytest
import yaml

from gateway.demo.objects import node, pod
from resolvers.core.errors import SettingsError
from resolvers.kubernetes.documents import read_documents
from resolvers.kubernetes.kinds import KINDS, NODES, PODS
from resolvers.kubernetes.saved import read_saved
from tests.resolvers.kubernetes.kinds.widget import WIDGETS
from tests.support.one_cluster import gateway_over


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved"


def records_in(path):
    saved = read_saved([path])
    return [
        kind.versions["v1"].read("c", "key", kind.versions["v1"].decode(each))
        for kind in (NODES, PODS)
        for each in (saved.of(kind) or {}).get("v1", ())
    ]


@pytest.mark.parametrize("form", ["yaml", "json"])
@pytest.mark.parametrize("what", ["nodes,pods", "node/a", "pod/p"])
def test_a_dump_cut_at_any_byte_is_refused_unless_nothing_was_lost(api_server, path, what, form):
    api_server.create(node("a", gpus=8, annotations={"by": "Zoë"}), pod("p", node="a", gpus=3))
    path.write_bytes(dump := api_server.kubectl("get", what, "-o", form).encode())
    whole = records_in(path)
    assert len(whole) == len(what.split(","))
    with path.open("r+b") as file:
        for length in range(len(dump) - 1, 0, -1):
            file.truncate(length)
            try:
                outcome = records_in(path)
            except SettingsError as error:
                outcome = str(error)
            assert outcome == whole or "cut short" in outcome, (dump[:length][-60:], outcome)


def test_a_running_pod_cut_before_the_names_of_its_claims_is_refused(path):
    given = json.loads(json.dumps(pod("p", node="a")))
    given["metadata"]["resourceVersion"] = "1"
    given["spec"]["resourceClaims"] = [{"name": "gpu", "resourceClaimTemplateName": "one"}]
    given["status"] = {
        "phase": "Running",
        "qosClass": "Burstable",
        "resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": "p-gpu-x7k2"}],
        "startTime": "2025-01-01T00:00:00Z",
    }
    path.write_text(dump := yaml.safe_dump(given))
    assert len(records_in(path)) == 1
    for end in ("  resourceClaimStatuses", "x7k2"):
        path.write_text(dump[: dump.index(end)])
        with pytest.raises(SettingsError, match="cut short"):
            read_saved([path])


def test_yaml_takes_about_as_much_memory_as_json(path):
    pods = [json.loads(json.dumps(pod(f"p-{n}", node="a", gpus=1))) for n in range(400)]
    peaks = []
    for dump in (yaml.safe_dump, lambda value: json.dumps(value, indent=4)):
        path.write_text(dump({"apiVersion": "v1", "kind": "List", "items": pods}))
        tracemalloc.start()
        try:
            assert len(read_saved([path]).of(PODS)["v1"]) == 400
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert peaks[0] < 1.5 * peaks[1]


def test_anchors_merges_and_scalars_read_as_in_pyyaml(path):
    text = """
base: &base {a: 1, b: [&word x, 0x10, 1.5, ~, yes, "yes", !!str 7, !!int "7"], 3: three}
other: &other {a: 2, c: *word}
one: {z: 0, a: 9, <<: *base}
several: {<<: [*other, *base], d: *other}
*word : |
  two
  lines
"<<": [[], {}, <<x]
"""
    path.write_text(text)
    [document] = read_documents(path).values
    assert json.loads(document) == json.loads(json.dumps(yaml.safe_load(text)))


@pytest.fixture
def namesakes():
    groups = ("scheduling.volcano.sh", "scheduling.x-k8s.io")
    kinds = [
        replace(WIDGETS, name="PodGroup", plural="podgroups", group=group, indexes=())
        for group in groups
    ]
    KINDS.extend(kinds)
    yield kinds
    del KINDS[-2:]


def pod_group(name, group=None):
    head = {"apiVersion": f"{group}/v1", "kind": "PodGroup"} if group else {}
    return head | {"metadata": {"name": name}, "spec": {"colour": "red"}}


async def test_kinds_of_one_name_are_told_apart_by_group(path, namesakes):
    first, second = (kind.group for kind in namesakes)
    listed = {"apiVersion": f"{second}/v1", "kind": "PodGroupList", "items": [pod_group("b")]}
    path.write_text(json.dumps([node("n"), pod_group("a", first), listed, pod_group("c", "x.io")]))
    async with gateway_over({"files": [str(path)]}) as gateway:
        snapshot = gateway.fleet.clusters["test"].mirror.snapshot
        assert [list(snapshot[kind]) for kind in namesakes] == [["default/a"], ["default/b"]]


def test_a_shared_name_with_no_group_is_refused(path, namesakes):
    path.write_text(json.dumps(pod_group("a") | {"kind": "PodGroup"}))
    with pytest.raises(SettingsError, match="PodGroup needs an `apiVersion`"):
        read_saved([path])
