"""A Clusternet hub whose children are read. Its list of them is mirrored, not fetched."""

from collections.abc import Callable, Sequence

from resolvers.cache.loaders import Loaders
from resolvers.core.errors import UpstreamError
from resolvers.model.source import SourceKind
from resolvers.upstreams.adapter import Adapter, AdapterDependencies, CheckResult, Lists
from resolvers.upstreams.clusternet.secret import read_token
from resolvers.upstreams.clusternet.settings import ClusternetSettings
from resolvers.upstreams.clusternet.tunnel import Tunnel


class Hub(Adapter):
    key, settings_type = "clusternet", ClusternetSettings
    kind = SourceKind.CLUSTERNET

    def __init__(self, settings: ClusternetSettings, dependencies: AdapterDependencies) -> None:
        super().__init__(settings, dependencies)
        # None for saved files, which list children but lead to none.
        self.client = dependencies.kubernetes
        self._settings = settings
        # By clusterId, the children that it lists and that are not read.
        self.skipped: dict[str, UpstreamError] = {}

    @classmethod
    def is_enabled(cls, settings: ClusternetSettings) -> bool:
        return settings.read_children

    def has_credentials(self, child_id: str) -> bool:
        return self._settings.use_hub_secrets or child_id in self._settings.child_tokens

    def tunnel(self, cluster_id: str, child_id: str, namespace_of: Callable[[], str]) -> Tunnel:
        """`namespace_of` gives the child's namespace in the hub. Raises UpstreamError."""
        client = self.client
        if client is None or not self.has_credentials(child_id):
            raise UpstreamError(
                f"there is no token for this child: in cluster {self.scope}, add {child_id} to"
                " clusternet.child_tokens, or set clusternet.use_hub_secrets",
                hint="docs/kubernetes.md shows how to make a read-only token",
            )

        async def find_token() -> str:
            if token := self._settings.child_tokens.get(child_id):
                return token.get_secret_value()
            return await read_token(client, namespace_of())

        return Tunnel(client, cluster_id, child_id, find_token)

    async def check(self) -> Sequence[CheckResult]:
        skipped = self.skipped.items()
        return [CheckResult.failed(f"{key}/child", error, "SKIPPED") for key, error in skipped]

    async def lists(self, loaders: Loaders) -> Lists:
        return ()

    async def aclose(self) -> None:
        """Each tunnel is closed with its child."""
