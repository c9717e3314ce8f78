"""Where a cluster's Kubernetes objects come from."""

from typing import Literal, Self

from pydantic import Field, model_validator

from resolvers.core.settings import LocalPath, Seconds, SettingsBlock


class KubernetesSettings(SettingsBlock):
    """Left empty: KUBECONFIG or ~/.kube/config, and failing those the pod's service account."""

    kubeconfig: LocalPath | None = None
    context: str | None = None
    in_cluster: bool = False
    # Saved `kubectl get -o json` or `-o yaml` output, in place of an API server.
    files: tuple[LocalPath, ...] = ()
    # Whether the API server runs that admission plugin, which no API tells.
    extended_resource_toleration: Literal["auto"] | bool = "auto"

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        uses_kubeconfig = self.kubeconfig is not None or self.context is not None
        if uses_kubeconfig + self.in_cluster + bool(self.files) > 1:
            raise ValueError("give only one of kubeconfig and context, in_cluster, or files")
        return self


class MirrorSettings(SettingsBlock):
    # Watches are short, since a dead connection shows only when one overruns. The default also
    # stays under the 60 s at which a Clusternet hub cuts them.
    watch_timeout: Seconds = Field(default=20.0, ge=1)
    list_timeout: Seconds = Field(default=20.0, gt=0)
    # The longest time from the start of one list to that of the next. 0 lists only when needed.
    relist_interval: Seconds = Field(default=1800.0, ge=0)
    # 0 neither saves nor restores.
    checkpoint_interval: Seconds = Field(default=60.0, ge=0)
