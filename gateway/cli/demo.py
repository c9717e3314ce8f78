"""`fleetgraph demo`"""

from argparse import Namespace
from importlib import import_module
from typing import Any

from gateway.cli.simulate import fleet_size
from gateway.demo import upstreams_in_child


def run(arguments: Namespace) -> int:
    # Imports are most of the start-up time, so the two processes do theirs side by side.
    with upstreams_in_child(
        fleet_size(arguments.nodes),
        seed=arguments.seed,
        meanwhile=lambda: import_module("gateway.cli.serve"),
    ) as upstreams:
        return _serve(upstreams, {"host": arguments.host, "port": arguments.port})


def _serve(upstreams: dict[str, Any], flags: dict[str, object]) -> int:
    from gateway.cli.serve import serve
    from gateway.server import listen
    from gateway.settings import load_settings

    settings = load_settings(preset=upstreams, flags=flags)
    with listen(settings.server) as listener:
        return serve(settings, listener)
