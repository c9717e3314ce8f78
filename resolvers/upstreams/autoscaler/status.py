"""The autoscaler's status ConfigMap: YAML from 1.30, indented text before."""

import asyncio
import logging
import re
from datetime import datetime

import msgspec
import yaml

from resolvers.cache import KeyRefused
from resolvers.core.errors import UpstreamError
from resolvers.kubernetes.client.api import KubernetesClient
from resolvers.model.node_group import NodeGroupStatus, StatusReport

_log = logging.getLogger("fleetgraph.autoscaler")
_TEXT_FORM = "Cluster-autoscaler status at"
_TEXT_GROUP = re.compile(r"^[ \t]*Name:[ \t]*(.*)$", re.MULTILINE)
_TEXT_CONDITION = re.compile(r"^[ \t]*(Health|ScaleUp|ScaleDown):[ \t]*(\w+)", re.MULTILINE)
# Go's layout, as in `2023-11-24 04:28:19.546750398 +0000 UTC`.
_TIME = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)(?:\.\d+)? ([+-]\d{4})")
_HEALTH = {"Healthy": True, "Unhealthy": False}
# Leaves every scalar as text, so that groups named `no` or `010` keep their names.
_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class _ConfigMap(msgspec.Struct):
    data: dict[str, str] | None = None


class StatusReader:
    def __init__(self, kubernetes: KubernetesClient | None) -> None:
        self._kubernetes = kubernetes
        self._last_warning: str | None = None

    async def read(self, place: str) -> StatusReport:
        """`place` is namespace/name. Both the ConfigMap and the right to read it are optional."""
        try:
            text = await self._text(place)
            # Hundreds of groups take long enough to parse that queries would notice.
            return StatusReport(await asyncio.to_thread(_parse, text) if text else {})
        except ValueError as error:
            fault = f"the ConfigMap {place} cannot be read: {error}"
            self._warn_once(fault)
            return StatusReport(malformed=(fault,))
        except UpstreamError as error:
            if error.status == 403:
                self._warn_once(f"node groups have no status: grant `get` on the ConfigMap {place}")
            elif error.status != 404:
                raise KeyRefused(f"the ConfigMap {place}: {error}", hint=error.hint) from None
            return StatusReport()

    async def _text(self, place: str) -> str | None:
        if self._kubernetes is None:
            return None
        namespace, _, name = place.partition("/")
        path = f"/api/v1/namespaces/{namespace}/configmaps/{name}"
        body = await self._kubernetes.request("GET", path, call="get configmaps")
        return (msgspec.json.decode(body, type=_ConfigMap).data or {}).get("status")

    def _warn_once(self, warning: str) -> None:
        if warning != self._last_warning:
            self._last_warning = warning
            _log.warning("%s", warning)


def _parse(text: str) -> dict[str, NodeGroupStatus]:
    """By group name. Raises ValueError when the text has neither form."""
    return _parse_text(text) if text.lstrip().startswith(_TEXT_FORM) else _parse_yaml(text)


def _parse_text(text: str) -> dict[str, NodeGroupStatus]:
    parts = _TEXT_GROUP.split(text)[1:]
    statuses, at = {}, _timestamp(text.lstrip().partition("\n")[0])
    for name, block in zip(parts[::2], parts[1::2], strict=True):
        said = dict(_TEXT_CONDITION.findall(block))
        statuses[name.strip()] = NodeGroupStatus(
            healthy=_HEALTH.get(said.get("Health", "")),
            scale_up=said.get("ScaleUp"),
            scale_down=said.get("ScaleDown"),
            backoff_message=None,
            reported_at=at,
        )
    return statuses


def _parse_yaml(text: str) -> dict[str, NodeGroupStatus]:
    try:
        document = yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError):
        document = None
    if not isinstance(document, dict):
        raise ValueError("it is neither the autoscaler's YAML nor its text")
    groups, at = document.get("nodeGroups"), _timestamp(_text_at(document, "time") or "")
    return {
        name: _group_status(group, at)
        for group in (groups if isinstance(groups, list) else ())
        if (name := _text_at(group, "name"))
    }


def _group_status(group: object, at: datetime | None) -> NodeGroupStatus:
    return NodeGroupStatus(
        healthy=_HEALTH.get(_text_at(group, "health", "status") or ""),
        scale_up=_text_at(group, "scaleUp", "status"),
        scale_down=_text_at(group, "scaleDown", "status"),
        backoff_message=_text_at(group, "scaleUp", "backoffInfo", "errorMessage")
        or _text_at(group, "scaleUp", "backoffInfo", "errorCode"),
        reported_at=at,
    )


def _timestamp(text: str) -> datetime | None:
    try:
        return (
            datetime.fromisoformat("".join(found.groups()))
            if (found := _TIME.search(text))
            else None
        )
    except ValueError:
        return None


def _text_at(value: object, *path: str) -> str | None:
    """Any key may be missing."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) and value not in ("", "null") else None
