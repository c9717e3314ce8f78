"""Orders the files of a parallel run.

Those that share an API server come first, since even an idle one takes CPU time. The longest of the
others follow, so that no worker is left running one alone at the end.
"""

from collections import Counter

from tests.support import servers

# These take long for their number of tests. For the others, that number is a fair guess.
_LONGEST = (
    "tests/faults/",
    "tests/gateway/pages/",
    "tests/gateway/execution/test_differential.py",
    "tests/gateway/execution/test_benchmark_requests.py",
    "tests/gateway/execution/test_choice_of_executor.py",
    "tests/gateway/auth/test_audit.py",
    "tests/gateway/demo/",
    "tests/gateway/telemetry/",
    "tests/deployment/",
    "tests/schema/test_example.py",
    "tests/resolvers/kubernetes/mirror/",
    "tests/resolvers/subscriptions/",
    "tests/resolvers/mutations/test_seams.py",
)
_LONG_NAMES = ("judge", "scope", "real_", "_live", "many_")

_with_api_server = set()


def pytest_collection_modifyitems(config, items):
    if not hasattr(config, "workerinput"):
        return
    counts = Counter(item.path for item in items)

    _with_api_server.update(i.path for i in items if "shared_api_server" in i.fixturenames)

    def rank(item):
        long = item.nodeid.startswith(_LONGEST) or any(n in item.path.name for n in _LONG_NAMES)
        return item.path not in _with_api_server, not long, -counts[item.path], item.path

    items.sort(key=rank)


def pytest_runtest_setup(item):
    if _with_api_server and item.path not in _with_api_server:
        servers.stop_shared_api_server()
