"""The command line's grammar. A command runs `run` in its `module`, or in that of its name."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from resolvers.core.text_files import STDIN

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
    root.set_defaults(module=None)
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=f"{summary}.")

    demo = command("demo", "Serve a simulated fleet, with writes on")
    _fleet_size(demo)
    _address(demo)
    serve = command("serve", "Serve real upstreams")
    _sources(serve)
    _address(serve)
    _reports(command)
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


def _reports(command: Callable[[str, str], ArgumentParser]) -> None:
    def report(name: str, summary: str) -> ArgumentParser:
        made = command(name, summary)
        made.set_defaults(module="reports")
        _sources(made, or_server=True)
        made.add_argument(
            "--cluster", dest="clusters", action="append", metavar="NAME", help="only this one"
        )
        made.add_argument("-o", "--output", choices=["table", "json", "csv"], default="table")
        return made

    report("free", "Show the free GPUs of each model in each cluster")
    pending = report("pending", "Show the pods that wait or cannot start, and why")
    usage = report("usage", "Show who holds how much")
    for each in (pending, usage):
        each.add_argument(
            "-n",
            "--namespace",
            dest="namespaces",
            action="append",
            metavar="NAME",
            help="only this",
        )
    usage.add_argument(
        "--by",
        action="append",
        choices=["cluster", "namespace", "workload", "model"],
        help="what to group by; repeatable (default: namespace)",
    )
    usage.add_argument("--label", metavar="KEY", help="group by this label of pods")
    report("findings", "Show what needs attention, most GPUs first")
    why = report("why", "Say why a pod is not running")
    why.add_argument("pod", type=_pod, metavar="NAMESPACE/POD")
    fit = report("fit", "Say whether a workload would start now")
    fit.epilog = "Exits with 0 if it fits, 1 if not, 2 for bad input, 3 if that cannot be told."
    fit.add_argument(
        "-f", "--file", type=_file_or_stdin, required=True, help="a manifest; - is standard input"
    )
    fit.add_argument("-n", "--namespace", metavar="NAME", help="as for kubectl apply")
    drain = report("drain", "Preview what draining nodes would do; changes nothing")
    drain.add_argument("nodes", nargs="+", metavar="NODE")


def _pod(text: str) -> str:
    if len(parts := text.split("/")) != 2 or not all(parts):
        raise ArgumentTypeError(f"{text!r} lacks the form NAMESPACE/POD, such as default/web-0")
    return text


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _file_or_stdin(text: str) -> Path:
    return STDIN if text == "-" else Path(text)


def _sources(command: ArgumentParser, *, or_server: bool = False) -> None:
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
    if or_server:
        origin.add_argument(
            "--server",
            metavar="URL",
            help="or ask this gateway, with the token in FLEETGRAPH_TOKEN",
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
