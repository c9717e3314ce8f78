"""How a pod's containers fare."""

from sys import intern

from resolvers.kubernetes.kinds.pod_requests import ContainerStatus, RequestStatus
from resolvers.model.gpu import LARGEST_INT
from resolvers.model.pod import ContainerWait

_STARTING = ("ContainerCreating", "PodInitializing")
_SAFE_TO_QUOTE = frozenset(
    ["ErrImagePull", "ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError"]
)
_LONGEST_MESSAGE = 300


def is_ready(status: RequestStatus) -> bool:
    return ("Ready", "True") in [(each.type, each.status) for each in status.conditions or ()]


def read_containers(status: RequestStatus) -> tuple[int, ContainerWait | None]:
    """Their restarts, and the first that waits. One that fails comes before one that starts."""
    restarts, wait = 0, None
    for each in (*(status.init_container_statuses or ()), *(status.container_statuses or ())):
        restarts += each.restart_count
        if each.state and each.state.waiting and (wait is None or wait.reason in _STARTING):
            wait = _wait(each) or wait
    return min(restarts, LARGEST_INT), wait


def _wait(status: ContainerStatus) -> ContainerWait | None:
    waiting = status.state and status.state.waiting
    if not (waiting and waiting.reason):
        return None
    ended = status.last_state and status.last_state.terminated
    message = waiting.message if waiting.reason in _SAFE_TO_QUOTE else None
    return ContainerWait(
        intern(status.name),
        intern(waiting.reason),
        message and message[:_LONGEST_MESSAGE],
        ended.exit_code if ended else None,
        ended.reason if ended else None,
    )
