"""Whether a hub's children are read, and with which credentials."""

from typing import Annotated

import yaml
from pydantic import AfterValidator, BeforeValidator, Field, SecretStr

from resolvers.core.settings import SettingsBlock
from resolvers.core.tokens import is_token


def _check_tokens(tokens: dict[str, SecretStr]) -> dict[str, SecretStr]:
    texts = {child_id: token.get_secret_value().strip() for child_id, token in tokens.items()}
    for child_id, text in texts.items():
        if not is_token(text):
            raise ValueError(f"the token of {child_id!r} should be one line of ASCII text")
    return {child_id: SecretStr(text) for child_id, text in texts.items()}


def _read_lines(given: object) -> object:
    """`child_tokens_file` arrives as its text."""
    if not isinstance(given, str):
        return given
    try:
        tokens = yaml.load(given, yaml.BaseLoader) or {}
    except yaml.YAMLError:  # Its message would quote a token.
        tokens = None
    if not isinstance(tokens, dict):
        raise ValueError("should have one `<clusterId>: <token>` for each child")
    return tokens


_Tokens = Annotated[
    dict[str, SecretStr], BeforeValidator(_read_lines), AfterValidator(_check_tokens)
]


class ClusternetSettings(SettingsBlock):
    read_children: bool = False
    # By clusterId.
    child_tokens: _Tokens = Field(default_factory=dict)
    use_hub_secrets: bool = False
    # This cluster's own clusterId, when it is a child of some hub.
    cluster_id: str | None = None
