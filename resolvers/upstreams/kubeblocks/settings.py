"""The `kubeblocks` block of a cluster."""

from typing import Self

from pydantic import Field, SecretStr, field_validator, model_validator

from resolvers.core.settings import HttpUrl, LocalPath, SettingsBlock
from resolvers.core.tokens import clean_token


class KubeBlocksSettings(SettingsBlock):
    url: HttpUrl
    # KubeBlocks Cloud's name for this Kubernetes cluster.
    environment: str = Field(min_length=1)
    access_key: SecretStr | None = None
    secret_key: SecretStr | None = None
    token: SecretStr | None = None
    cacert: LocalPath | None = None

    _clean = field_validator("access_key", "secret_key", "token")(clean_token)

    @model_validator(mode="after")
    def _check_credentials(self) -> Self:
        if bool(self.access_key) != bool(self.secret_key):
            raise ValueError("give access_key and secret_key together")
        if bool(self.access_key) == bool(self.token):
            raise ValueError("give either access_key and secret_key, or token")
        return self
