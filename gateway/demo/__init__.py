"""Simulated upstreams that speak the real protocols, and a fleet to fill them with."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gateway.demo.child import upstreams_in_child
    from gateway.demo.size import FleetSize
    from gateway.demo.standalone import simulate
    from gateway.demo.upstreams import simulated_upstreams

__all__ = ["FleetSize", "simulate", "simulated_upstreams", "upstreams_in_child"]

_MODULES = {
    "FleetSize": "size",
    "simulate": "standalone",
    "simulated_upstreams": "upstreams",
    "upstreams_in_child": "child",
}


def __getattr__(name: str) -> object:
    # Imported on first use, so that the demo's gateway process loads no simulator.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
