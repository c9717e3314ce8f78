"""The short form of `make chaos`: several faults at a time, and nothing about speed."""

from tests.faults.chaos import Chaos
from tests.faults.stage import Stage
from tests.faults.verdicts import print_verdicts

HASTY = {
    "cache": {"ttl": "200ms", "timeout": "1s"},
    "mirror": {"watch_timeout": 1, "list_timeout": 2, "checkpoint_interval": 0.5},
}
ROUNDS = [
    {"kubernetes": "garbled", "pools": "killed", "autoscaler": "frozen", "bacalhau": "slowed"},
    {"pools": "garbled", "autoscaler": "killed", "kubeblocks": "frozen", "bacalhau": "garbled"},
    {"redis": "frozen"},
    {"redis": "killed", "kubernetes": "frozen"},
]


async def test_no_answer_is_wrong_and_no_write_is_lost(api_server, redis_server, tmp_path):
    async with Stage(api_server, redis_server).running(tmp_path, HASTY) as stage:
        verdicts = await Chaos(stage, hold=0.3, write_pause=0.2, cut_leases=True).run(ROUNDS)
    print_verdicts(verdicts)
    assert [each for each in verdicts if not each.holds and not each.timed] == []
