"""Tokens that are sent to an upstream in a header."""

from pydantic import SecretStr


def is_token(text: str) -> bool:
    return bool(text) and text.isascii() and text.isprintable()


def clean_token(token: SecretStr | None) -> SecretStr | None:
    """A Secret made with `echo` ends in a line break, and an unset variable leaves nothing."""
    text = token.get_secret_value().strip() if token else ""
    if text and not is_token(text):
        raise ValueError("should be one line of ASCII text")
    return SecretStr(text) if text else None
