"""The token that a child's agent publishes in its hub."""

import msgspec

from resolvers.core.errors import UpstreamError
from resolvers.core.tokens import is_token
from resolvers.kubernetes.client.api import KubernetesClient

_NAME = "child-cluster-deployer"
_OR_CONFIGURE = "or give the child's token in the hub's clusternet.child_tokens"
_HINTS = {
    403: f"let the gateway's user get Secrets named {_NAME} in the hub, {_OR_CONFIGURE}",
    404: f"run an agent that publishes it (any from v0.16), {_OR_CONFIGURE}",
}


class _Data(msgspec.Struct):
    # The Secret also holds an address. The child wrote that, so it is never read.
    token: bytes


class _Secret(msgspec.Struct):
    data: _Data


async def read_token(hub: KubernetesClient, namespace: str) -> str:
    """Its errors have no status, which a caller would take for the child's answer."""
    subject = f"the hub's Secret {namespace}/{_NAME}"
    path = f"/api/v1/namespaces/{namespace}/secrets/{_NAME}"
    try:
        body = await hub.request("GET", path, call="get secrets")
    except UpstreamError as error:
        hint = _HINTS.get(error.status or 0, error.hint)
        message = f"cannot read {subject}: {error}"
        raise UpstreamError(message, hint=hint, retry_after=error.retry_after) from None
    try:
        token = msgspec.json.decode(body, type=_Secret).data.token.decode().strip()
    except ValueError:
        token = ""
    if not is_token(token):
        raise UpstreamError(f"{subject} holds no usable token", hint=_HINTS[404])
    return token
