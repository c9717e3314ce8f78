import gc

import uvloop

pytest_plugins = ["tests.support.servers", "tests.support.order"]

# As the `fleetgraph` command does. With the defaults, a seventh of the tests' time is collections.
gc.set_threshold(20_000)


def pytest_collection_finish():
    """Modules and test items last to the end, so no collection needs to go through them."""
    gc.collect()
    gc.freeze()


def pytest_asyncio_loop_factories():
    """The loop that `fleetgraph serve` runs on."""
    return {"uvloop": uvloop.new_event_loop}
