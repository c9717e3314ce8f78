"""Objects and a query for tests of `drainPreview`."""

from gateway.demo.objects import condition, pod

PREVIEW = """query($nodes: [ID!]!) { drainPreview(nodes: $nodes) {
  safe gpusRemoved uncheckedRules reservations { name } degradedSources { id }
  pods { pod { name } fate movesTo { name } message } } }"""
HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def replica(name, node="old", *, ready=True, **options):
    """Its `app` label and its ReplicaSet are named by what comes before the dash."""
    app = name.partition("-")[0]
    defaults = {"owner": f"ReplicaSet/{app}", "labels": {"app": app}}
    made = pod(name, node=node, **defaults | options)
    made["status"]["conditions"] = [condition("Ready", ready, "Probed")]
    return made


def budget(app, allowed=0, *, healthy=2, desired=2, name=None, namespace="default", **spec):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name or app, "namespace": namespace, "generation": 1},
        "spec": {"selector": {"matchLabels": {"app": app}}} | spec,
        "status": {
            "observedGeneration": 1,
            "disruptionsAllowed": allowed,
            "currentHealthy": healthy,
            "desiredHealthy": desired,
            "expectedPods": healthy,
        },
    }


def affinity(app, key, kind="podAntiAffinity"):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}
    return {"affinity": {kind: {REQUIRED: [term]}}}


def spread(app, key, **options):
    rule = {"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    selector = {"labelSelector": {"matchLabels": {"app": app}}}
    return {"topologySpreadConstraints": [rule | selector | options]}


def fates(preview):
    return {each["pod"]["name"]: each["fate"] for each in preview["pods"]}
