"""The fleetgraph process: `create_app(Settings(...))` is an ASGI application."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gateway.app import create_app
    from gateway.settings import Settings, load_settings
    from resolvers.core.errors import SettingsError

__all__ = ["Settings", "SettingsError", "create_app", "load_settings"]

_HOMES = {
    "Settings": "gateway.settings",
    "SettingsError": "resolvers.core.errors",
    "create_app": "gateway.app",
    "load_settings": "gateway.settings",
}


def __getattr__(name: str) -> object:
    # Imported on first use, so that `fleetgraph --help` need not build a schema.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
