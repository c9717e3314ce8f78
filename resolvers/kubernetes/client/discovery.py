"""Asks an API server in which versions it serves a resource."""

from typing import TypeVar

import msgspec

from resolvers.kubernetes.client.protocol import Api
from resolvers.kubernetes.client.replies import decode_reply

T = TypeVar("T")


class _Version(msgspec.Struct):
    version: str


class _Group(msgspec.Struct):
    name: str
    versions: list[_Version]


class _Groups(msgspec.Struct):
    # Required, so that another server's JSON cannot pass for a cluster without the group.
    groups: list[_Group]


class _Resource(msgspec.Struct):
    name: str


class _Resources(msgspec.Struct):
    resources: list[_Resource] | None


async def served_versions(api: Api, group: str, plural: str, timeout: float) -> list[str]:
    """Empty where the cluster has no such resource. Raises UpstreamError."""

    async def get(path: str, shape: type[T]) -> T:
        return decode_reply(
            await api.request("GET", path, call="discovery", timeout=timeout), shape
        )

    groups, served = (await get("/apis", _Groups)).groups, []
    # One group's resources need not have the same versions.
    for version in (v.version for each in groups if each.name == group for v in each.versions):
        resources = (await get(f"/apis/{group}/{version}", _Resources)).resources
        if any(each.name == plural for each in resources or ()):
            served.append(version)
    return served
