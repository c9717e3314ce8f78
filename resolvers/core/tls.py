"""Loads certificate authorities, for every kind of connection."""

import ssl
from functools import cache
from pathlib import Path

import httpx

from resolvers.core.errors import SettingsError
from resolvers.core.text_files import read_text


def load_authorities(context: ssl.SSLContext, bundle: str, origin: str) -> str:
    """Returns the bundle in the form that `cadata` takes. Raises SettingsError."""
    # Comments in a bundle may be in any language, and `cadata` must be ASCII.
    cadata = bundle.encode("ascii", "ignore").decode()
    try:
        context.load_verify_locations(cadata=cadata)
    except (ssl.SSLError, ValueError):
        raise SettingsError(f"{origin} holds no PEM certificate") from None
    return cadata


def read_authorities(path: Path, setting: str) -> str:
    """A checked bundle, for libraries that make their own context."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return load_authorities(context, read_text(path), f"{setting}: {path}")


def client_context(cacert: Path | None, setting: str) -> ssl.SSLContext:
    """Trusts `cacert` alone, or without it the usual authorities."""
    if cacert is None:
        return _default_context()
    return ssl.create_default_context(cadata=read_authorities(cacert, setting))


@cache  # loading the certificates is most of the cost of a client
def _default_context() -> ssl.SSLContext:
    return httpx.create_ssl_context()
