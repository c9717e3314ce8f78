"""Asks a saved fleet about pods like a given one."""

from gateway.demo.objects import pod
from tests.support.saved_fleet import saved_fleet

LIKE = """query($input: PlacementInput!) { placement(input: $input) { fits uncheckedRules options {
  fits certainty minReplicas maxReplicas topologyValue uncheckedRules
  assignments { node { name } replicas } rejections { reason subject nodeCount }
  blockers { kind subject message } } } }"""
JOB = {"app": "job"}


async def like(objects, spec=None, *, gpus=1, **question):
    """The only option, with the report's own `fits` as `verdict`."""
    example = pod("example", gpus=gpus, labels=JOB, spec=spec)
    async with saved_fleet(*objects, example) as gateway:
        question = {"likePod": "pod:c/default/example", **question}
        report = (await gateway.data(LIKE, {"input": question}))["placement"]
    [option] = report["options"]
    assert report["uncheckedRules"] == option["uncheckedRules"]
    return option | {"verdict": report["fits"]}


def counts(option):
    return option["certainty"], option["minReplicas"], option["maxReplicas"]


def blocked_by(option):
    return [(each["kind"], each["subject"]) for each in option["blockers"]]
