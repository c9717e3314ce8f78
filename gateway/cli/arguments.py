"""The command line's grammar. A command runs `run` in the module of its name."""

from argparse import ArgumentParser, ArgumentTypeError
from importlib.metadata import version
from pathlib import Path

_SIZES = {
    "--pods": "running pods",
    "--pools": "resource pools",
    "--groups": "node groups",
    "--reservations": "reservations",
    "--pod-events": "pod changes a second",
}


def parser() -> ArgumentParser:
    root = ArgumentParser(
        prog="fleetgraph",
        description="One GraphQL endpoint over the control planes of a GPU fleet on Kubernetes.",
        epilog="Start with `fleetgraph demo`.",
    )
    root.add_argument("--version", action="version", version=f"fleetgraph {version('fleetgraph')}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=f"{summary}.")

    demo = command("demo", "Serve a simulated fleet, with writes on")
    _fleet_size(demo)
    _address(demo)
    serve = command("serve", "Serve real upstreams")
    _sources(serve)
    _address(serve)
    query = command("query", "Print one JSON response; exit with 1 if it has errors")
    _sources(query)
    query.add_argument("--variables", metavar="JSON", help="a JSON object, or @FILE")
    query.add_argument("--operation", metavar="NAME", help="which of several operations to run")
    query.add_argument("query", metavar="QUERY", help="a GraphQL document, or @FILE")
    _sources(command("check", "Validate the settings and try every source"))
    schema = command("schema", "Print the subgraph's schema")
    schema.add_argument("--config", type=Path, metavar="FILE", help="for its federation.prefix")
    _simulation(command("simulate", "Run the simulated upstreams alone, for another process"))
    return root


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _file_or_stdin(text: str) -> Path:
    return Path("/dev/stdin" if text == "-" else text)


def _sources(command: ArgumentParser) -> None:
    command.add_argument(
        "--config",
        type=Path,
        metavar="FILE",
        help="settings (default: ./fleetgraph.yaml, else the current Kubernetes context)",
    )
    origin = command.add_mutually_exclusive_group()
    origin.add_argument(
        "--context", metavar="NAME", help="read the cluster `default` from this kubeconfig context"
    )
    origin.add_argument(
        "--from",
        dest="saved",
        type=_file_or_stdin,
        action="append",
        default=[],
        metavar="FILE",
        help="or from saved `kubectl get -o json|yaml`; repeatable, and - is standard input",
    )


def _address(command: ArgumentParser) -> None:
    command.add_argument("--host", help="address to listen on (default: 127.0.0.1)")
    command.add_argument("--port", type=_count, help="0 picks a free one (default: 8000)")


def _fleet_size(command: ArgumentParser) -> None:
    command.add_argument("--nodes", type=_count, metavar="N", help="nodes in the fleet")
    command.add_argument("--seed", type=_count, default=0, metavar="N", help="picks the fleet")


def _simulation(command: ArgumentParser) -> None:
    command.add_argument("--dir", type=Path, required=True, help="where to write fleetgraph.yaml")
    command.add_argument("--host", default="127.0.0.1", help="address to listen on")
    command.add_argument("--advertise", metavar="NAME", help="host name to write in the settings")
    command.add_argument("--port", type=_count, default=9100, help="the first; 0 picks free ones")
    _fleet_size(command)
    for flag, what in _SIZES.items():
        command.add_argument(flag, type=_count, metavar="N", help=f"{what} (default: by --nodes)")
