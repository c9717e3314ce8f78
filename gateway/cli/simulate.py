"""`fleetgraph simulate`"""

import asyncio
from argparse import Namespace

from gateway.demo import FleetSize
from resolvers.core.errors import SettingsError

_PARTS = ("pods", "pools", "groups", "reservations", "pod_events")


def run(arguments: Namespace) -> int:
    # Not at the top: `fleetgraph demo` imports this module, and runs no simulator itself.
    from gateway.demo import simulate

    size = fleet_size(arguments.nodes, **{part: getattr(arguments, part) for part in _PARTS})
    simulation = simulate(
        size,
        arguments.dir,
        host=arguments.host,
        advertise=arguments.advertise,
        first_port=arguments.port,
        seed=arguments.seed,
    )
    asyncio.run(simulation)
    return 0


def fleet_size(nodes: int | None, **parts: int | None) -> FleetSize:
    try:
        return FleetSize.of(FleetSize().nodes if nodes is None else nodes, **parts)
    except ValueError as error:
        raise SettingsError(str(error)) from None
