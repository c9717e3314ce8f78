"""`fleetgraph demo`"""

from argparse import Namespace

from gateway.cli.simulate import fleet_size
from gateway.demo import upstreams_in_child
from gateway.server import listen
from gateway.settings import load_settings


def run(arguments: Namespace) -> int:
    flags = {"host": arguments.host, "port": arguments.port}
    with upstreams_in_child(fleet_size(arguments.nodes), seed=arguments.seed) as upstreams:
        from gateway.cli.serve import serve

        settings = load_settings(preset=upstreams, flags=flags)
        with listen(settings.server) as listener:
            return serve(settings, listener)
