"""One entry of the `bacalhau` list."""

from typing import Self

from pydantic import SecretStr, field_validator, model_validator

from resolvers.core.settings import HttpUrl, LocalPath, ScopeName, SettingsBlock
from resolvers.core.tokens import clean_token


class BacalhauSettings(SettingsBlock):
    name: ScopeName
    url: HttpUrl
    token: SecretStr | None = None
    cacert: LocalPath | None = None
    username: str | None = None
    password: SecretStr | None = None
    # Compute nodes' own API addresses: an orchestrator never relays their config.
    agents: tuple[HttpUrl, ...] = ()
    # Sent to the agents in place of the orchestrator's credentials, which may allow writes.
    agent_token: SecretStr | None = None

    _clean = field_validator("token", "agent_token")(clean_token)

    @model_validator(mode="after")
    def _check_credentials(self) -> Self:
        if bool(self.username) != bool(self.password):
            raise ValueError("give username and password together")
        if self.username and self.token:
            raise ValueError("give either username and password, or token")
        return self
