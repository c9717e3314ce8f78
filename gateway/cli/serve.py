"""`fleetgraph serve`"""

import socket
from argparse import Namespace

from gateway.app import create_app
from gateway.server import Server, listen, url_of
from gateway.settings import Settings, load_settings
from gateway.telemetry.logs import configure_logging


def run(arguments: Namespace) -> int:
    flags = {"host": arguments.host, "port": arguments.port}
    settings = load_settings(
        arguments.config, saved=arguments.saved, context=arguments.context, flags=flags
    )
    with listen(settings.server) as listener:
        return serve(settings, listener)


def serve(settings: Settings, listener: socket.socket) -> int:
    configure_logging(settings.telemetry)
    server = Server(create_app(settings), settings)
    print(f"fleetgraph is listening on {url_of(listener)}/graphql", flush=True)
    server.run([listener])
    return 0
