"""What runs on the simulated nodes."""

from dataclasses import dataclass, field
from functools import cached_property

from gateway.demo import objects
from gateway.demo.devices import from_template, using
from gateway.demo.fleet.pod_json import as_running
from gateway.demo.kubernetes.entries import PodForm
from gateway.demo.kubernetes.fitting import amounts
from gateway.demo.objects import GPU, Amounts, Json

AMD_GPU = "amd.com/gpu"
_TEAMS = {
    "llm": "foundation-models",
    "vision": "perception",
    "speech": "perception",
    "notebooks": "research",
    "serving": "product",
    "data": "data-platform",
    "databases": "data-platform",
}


@dataclass(frozen=True, eq=False)
class Workload:
    namespace: str
    name: str
    owner_kind: str
    cpu: str | int | None = None
    memory: str | None = None
    devices: Amounts = field(default_factory=dict)
    # Under HAMi: the percentages that it takes of each of its cards.
    card_memory: int = 0
    card_cores: int = 0
    # Under DRA: the cards of its claim, and whether its pods on one node share that claim.
    claimed_cards: int = 0
    shares_claim: bool = False

    @cached_property
    def requests(self) -> Amounts:
        share = {
            "nvidia.com/gpumem-percentage": self.card_memory,
            "nvidia.com/gpucores": self.card_cores,
        }
        asked = {"cpu": self.cpu, "memory": self.memory, **self.devices, **share}
        return {name: amount for name, amount in asked.items() if amount}

    @cached_property
    def footprint(self) -> dict[str, int]:
        """What it takes of a node's allocatable resources."""
        return dict(
            amounts({"cpu": self.cpu or 0, "memory": self.memory or 0, "pods": 1, **self.devices})
        )

    @cached_property
    def form(self) -> PodForm:
        pod = self.pod(self.name)
        # The form fills these gaps as it does the pod's own name and node.
        claim = self.claim_name("<name>", "<nodeName>")
        if self.shares_claim:
            pod["spec"] |= using(claim)
        elif self.claimed_cards:
            pod["spec"] |= from_template(self.name)
            pod["status"]["resourceClaimStatuses"] = [{"name": "gpus", "resourceClaimName": claim}]
        return PodForm(as_running(pod))

    def claim_name(self, pod_name: str, node_name: str) -> str:
        return f"{self.name}-{node_name}" if self.shares_claim else f"{pod_name}-gpus"

    def pod(self, name: str, unschedulable: str | None = None, **spec: object) -> Json:
        return objects.pod(
            name,
            namespace=self.namespace,
            requests=self.requests,
            labels={"app": self.name, "team": _TEAMS.get(self.namespace, "platform")},
            owner=f"{self.owner_kind}/{self.name}",
            unschedulable=unschedulable,
            spec={"tolerations": self._tolerations(), **spec},
        )

    def _tolerations(self) -> list[Json]:
        if self.owner_kind == "DaemonSet":
            return [{"operator": "Exists"}]
        return [{"key": key, "operator": "Exists"} for key in (GPU, AMD_GPU)]


DAEMONS = (
    Workload("kube-system", "kube-proxy", "DaemonSet", "100m", "128Mi"),
    Workload("monitoring", "node-exporter", "DaemonSet", "150m", "192Mi"),
)
GPU_DAEMON = Workload("gpu-system", "device-plugin", "DaemonSet", "250m", "256Mi")
SERVICES = (
    Workload("serving", "router", "ReplicaSet", "250m", "512Mi"),
    Workload("serving", "tokenizer", "ReplicaSet", "200m", "1Gi"),
    Workload("data", "dataset-cache", "StatefulSet", "100m", "1Gi"),
    Workload("data", "queue-worker", "ReplicaSet", "100m", "256Mi"),
    Workload("monitoring", "log-shipper", "ReplicaSet", "50m", "128Mi"),
)
# It asks for nothing, so it fits where no other service does.
BEST_EFFORT = Workload("monitoring", "probe", "ReplicaSet")

PRETRAINING = Workload("llm", "pretrain-70b", "Job", 96, "1024Gi", {GPU: 8})
TRAINING = (
    PRETRAINING,
    Workload("llm", "finetune-13b", "Job", 48, "512Gi", {GPU: 4}),
    Workload("vision", "diffusion-train", "Job", 24, "256Gi", {GPU: 2}),
    Workload("llm", "eval-harness", "Job", 12, "128Gi", {GPU: 1}),
)
AMD_TRAINING = (
    Workload("llm", "rocm-finetune", "Job", 48, "512Gi", {AMD_GPU: 4}),
    Workload("speech", "rocm-asr-train", "Job", 12, "128Gi", {AMD_GPU: 1}),
)
INFERENCE = (
    Workload("serving", "chat-8b", "ReplicaSet", 6, "24Gi", {GPU: 1}),
    Workload("vision", "detector", "ReplicaSet", 4, "16Gi", {GPU: 1}),
)
TIME_SLICED = (
    Workload("serving", "embedder", "ReplicaSet", "1500m", "6Gi", {GPU: 1}),
    Workload("speech", "transcriber", "ReplicaSet", 2, "8Gi", {GPU: 1}),
)
MIG_SLICED = (
    Workload("notebooks", "course-lab", "StatefulSet", 2, "16Gi", {"nvidia.com/mig-1g.10gb": 1}),
    Workload("vision", "ablation", "Job", 6, "48Gi", {"nvidia.com/mig-3g.40gb": 1}),
)
HAMI_SHARED = (
    Workload("notebooks", "jupyter", "StatefulSet", 1, "8Gi", {GPU: 1}, 25, 10),
    Workload("serving", "reranker", "ReplicaSet", 2, "12Gi", {GPU: 1}, 25, 40),
    Workload("speech", "tts-finetune", "Job", 4, "24Gi", {GPU: 1}, 50, 50),
    Workload("llm", "lora-sweep", "Job", 12, "64Gi", {GPU: 2}, 100, 100),
)
# With how many pods of each a DRA node runs.
CLAIMING = (
    (Workload("llm", "distill-32b", "Job", 24, "256Gi", claimed_cards=2), 1),
    (Workload("llm", "rollout-worker", "Job", 12, "128Gi", claimed_cards=1), 4),
    (Workload("serving", "judge", "ReplicaSet", 4, "32Gi", claimed_cards=1, shares_claim=True), 2),
)
BATCH = (
    Workload("data", "etl", "Job", 4, "16Gi"),
    Workload("data", "dedupe", "Job", 6, "24Gi"),
)
