"""Asks an API server in which versions it serves a resource."""

import asyncio
from math import inf
from typing import TypeVar

import msgspec

from resolvers.core.clock import Clock
from resolvers.core.errors import UpstreamError
from resolvers.kubernetes.client.protocol import Api
from resolvers.kubernetes.client.replies import decode_reply

T = TypeVar("T")

_SHARED_SECONDS = 1.0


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


class Discovery:
    """A cluster lacks many kinds, which all ask at the start. They share one list of groups."""

    def __init__(self, api: Api, clock: Clock, timeout: float) -> None:
        self._api, self._clock, self._timeout = api, clock, timeout
        self._asking = asyncio.Lock()
        self._groups: list[_Group] | UpstreamError = []
        self._expires_at = -inf
        self._is_complete = False

    def has_just_lacked(self, group: str) -> bool:
        """Asks nothing."""
        if isinstance(self._groups, UpstreamError) or self._clock.monotonic() > self._expires_at:
            return False
        return self._is_complete and all(each.name != group for each in self._groups)

    async def served_versions(self, group: str, plural: str, *, after_404: bool) -> list[str]:
        """Empty where the cluster has no such resource. Raises UpstreamError.

        A server that is starting may omit groups. It answers 404 only once it has them all.
        """
        groups, served = await self._recent_groups(after_404), []
        # One group's resources need not have the same versions.
        for version in (v.version for each in groups if each.name == group for v in each.versions):
            resources = (await self._get(f"/apis/{group}/{version}", _Resources)).resources
            if any(each.name == plural for each in resources or ()):
                served.append(version)
        return served

    async def _recent_groups(self, is_complete: bool) -> list[_Group]:
        async with self._asking:
            if (began := self._clock.monotonic()) > self._expires_at:
                try:
                    self._groups = (await self._get("/apis", _Groups)).groups
                except UpstreamError as error:
                    # The next kind tries again, unless they would all wait as long in turn.
                    if self._clock.monotonic() - began < _SHARED_SECONDS:
                        raise
                    self._groups = error
                self._is_complete = is_complete
                self._expires_at = self._clock.monotonic() + _SHARED_SECONDS
        if isinstance(self._groups, UpstreamError):
            raise self._groups.with_traceback(None)
        return self._groups

    async def _get(self, path: str, shape: type[T]) -> T:
        reply = await self._api.request("GET", path, call="discovery", timeout=self._timeout)
        return decode_reply(reply, shape)
