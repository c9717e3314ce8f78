"""`fleetgraph query`"""

import asyncio
import os
import sys
from argparse import Namespace
from pathlib import Path

import msgspec

from gateway.auth.authenticator import OWNER
from gateway.operations.engine import Engine
from gateway.operations.errors import request_error_for
from gateway.operations.pipeline import Pipeline
from gateway.operations.request import GraphQLRequest, Requester, json_object
from gateway.operations.responses import encode_request_error
from gateway.settings import Settings, load_settings
from gateway.telemetry.logs import begin_request, configure_logging
from resolvers.core.errors import BadUserInput, SettingsError
from resolvers.core.text_files import read_text
from resolvers.runtime.fleet import Fleet
from schema import build_schema


def run(arguments: Namespace) -> int:
    request = _request(arguments)
    settings = load_settings(arguments.config, saved=arguments.saved, context=arguments.context)
    configure_logging(settings.telemetry, quiet=True)
    response = asyncio.run(_answer(request, settings))
    indent = 2 if sys.stdout.isatty() else -1
    sys.stdout.buffer.write(msgspec.json.format(response, indent=indent) + b"\n")
    return int("errors" in msgspec.json.decode(response, type=dict[str, msgspec.Raw]))


def _request(arguments: Namespace) -> GraphQLRequest:
    try:
        variables = json_object(_text(arguments.variables or ""), "--variables")
    except BadUserInput as error:
        raise SettingsError(str(error)) from None
    if "{" not in arguments.query and os.path.isfile(arguments.query):
        raise SettingsError(f"to read the query from a file, write @{arguments.query}")
    return GraphQLRequest(_text(arguments.query), arguments.operation, variables)


def _text(argument: str) -> str:
    return read_text(Path(argument[1:]).expanduser()) if argument.startswith("@") else argument


async def _answer(request: GraphQLRequest, settings: Settings) -> bytes:
    fleet = Fleet(settings)
    schema = build_schema(prefix=settings.federation.prefix)
    pipeline = Pipeline(Engine(schema, fleet, settings), settings)
    requester = Requester(OWNER, begin_request(), "", {})
    async with fleet, pipeline.running():
        try:
            # A mistake in the query is reported without waiting for any source.
            operation = await pipeline.prepare(request, requester)
            if operation.kind == "subscription":
                raise BadUserInput("Subscriptions need `fleetgraph serve`.")
            await fleet.wait_until_loaded()
            return await pipeline.execute(operation, request.variables or {}, requester)
        except Exception as error:
            return encode_request_error(request_error_for(error, requester.request_id))
