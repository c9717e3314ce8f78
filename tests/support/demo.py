"""The demo's fleet, for tests that are not about its credentials."""

from functools import partial

from gateway.demo import FleetSize, simulated_upstreams

# A gateway opens a hundred connections to it, whose handshakes would be half the cost of starting.
plain_upstreams = partial(simulated_upstreams, tls=False)
# Too small for the hub's children to be read, which are three of the seven clusters.
SMALL = FleetSize.of(29, pods=100)
# A simulator's `crds`. Each further kind costs a gateway a list, a watch and a connection.
FEW_KINDS = ("reservations", "managedclusters")
