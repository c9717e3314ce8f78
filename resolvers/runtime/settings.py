"""The settings that say which upstreams make up the fleet."""

from collections import Counter
from typing import Annotated, Self

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from resolvers.cache.settings import CacheSettings, RedisSettings
from resolvers.core.settings import ScopeName, SettingsBlock
from resolvers.kubernetes.settings import KubernetesSettings, MirrorSettings
from resolvers.model.selector import is_label_key
from resolvers.upstreams.autoscaler.settings import AutoscalerSettings
from resolvers.upstreams.bacalhau.settings import BacalhauSettings
from resolvers.upstreams.clusternet.settings import ClusternetSettings
from resolvers.upstreams.kubeblocks.settings import KubeBlocksSettings
from resolvers.upstreams.pools.settings import PoolSettings


def _check_label_key(key: str) -> str:
    if not is_label_key(key):
        raise ValueError("should be a label key, such as example.com/resource-class")
    return key


class KoordinatorSettings(SettingsBlock):
    scheduler_name: str = Field(default="koord-scheduler", min_length=1)
    class_label: Annotated[str, AfterValidator(_check_label_key)] = "fleetgraph/resource-class"


class ClusterSettings(SettingsBlock):
    name: ScopeName
    kubernetes: KubernetesSettings | None = None
    pools: PoolSettings | None = None
    koordinator: KoordinatorSettings = KoordinatorSettings()
    autoscaler: AutoscalerSettings | None = None
    kubeblocks: KubeBlocksSettings | None = None
    clusternet: ClusternetSettings = ClusternetSettings()


class UpstreamLimits(SettingsBlock):
    upstream_reply_bytes: PositiveInt = 64 * 2**20


class FleetSettings(SettingsBlock):
    writes: bool = False
    redis: RedisSettings | None = None
    cache: CacheSettings = CacheSettings()
    mirror: MirrorSettings = MirrorSettings()
    limits: UpstreamLimits = UpstreamLimits()
    clusters: tuple[ClusterSettings, ...] = ()
    bacalhau: tuple[BacalhauSettings, ...] = ()

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        names = [each.name for each in self.clusters] + [each.name for each in self.bacalhau]
        if twice := _repeated(names):
            raise ValueError(f"two clusters or orchestrators are named {twice!r}; rename one")
        if twice := _repeated([each.clusternet.cluster_id for each in self.clusters]):
            raise ValueError(f"two clusters give {twice!r} as their clusternet.cluster_id")
        return self


def _repeated(names: list[str] | list[str | None]) -> str | None:
    return next((name for name, count in Counter(names).items() if name and count > 1), None)
