"""Two gateway processes, a real Redis, a real API server and four simulated upstreams."""

import asyncio
import random
from contextlib import AsyncExitStack, asynccontextmanager

from gateway.demo import objects
from gateway.demo.autoscaler.simulator import AutoscalerSimulator
from gateway.demo.bacalhau.bodies import ComputeNode
from gateway.demo.bacalhau.simulator import BacalhauSimulator
from gateway.demo.faults import Frozen, Garbage, Slow, Throttled
from gateway.demo.kubeblocks.bodies import Database
from gateway.demo.kubeblocks.simulator import KubeBlocksSimulator
from gateway.demo.kubernetes import KubernetesSimulator
from gateway.demo.pools.simulator import PoolSimulator
from tests.faults.hostile_clients import GreedyCaller, StalledReaders
from tests.support.demo import FEW_KINDS
from tests.support.gateway import gateway_process
from tests.support.pools import gpu_node
from tests.support.redis_server import RedisServer
from tests.support.relay import Relay

WORKERS = [f"worker-{number:02}" for number in range(20)]
HOSTILE = "the-token-of-the-hostile-caller"
FAULTS = ("killed", "frozen", "slowed", "garbled")
# Each of these occurs in the middle of a pool write.
REDIS_LOSSES = ("flushed", "restarted", "failed-over")
# By target, besides FAULTS. The real API server is not throttled: the relay cannot see into TLS.
OWN_FAULTS = {
    "pools": ("throttled", "glitching"),
    "autoscaler": ("throttled",),
    "redis": REDIS_LOSSES,
    "clients": ("stalled", "greedy"),
}
# Fewer than the writers make.
_CALLS_PER_SECOND = 5
# Slow enough to hurt, and too fast for the deadline of a fetch to end it.
_SLOW_CALL, _SLOW_PIECE = 2.0, 0.5


class RealUpstream:
    """Signals kill and freeze it. A relay in front slows and garbles it."""

    def __init__(self, program, relay):
        self._program, self._relay = program, relay

    async def inject(self, fault):
        self._relay.delay = _SLOW_PIECE if fault == "slowed" else 0
        self._relay.garbled = fault == "garbled"
        if fault == "killed":
            await asyncio.to_thread(self._program.stop)
        elif fault == "frozen":
            self._program.freeze()

    async def recover(self):
        self._relay.delay, self._relay.garbled = 0, False
        await asyncio.to_thread(self._program.start)
        self._program.thaw()


class RedisUpstream(RealUpstream):
    def __init__(self, server, relay, folder):
        super().__init__(server, relay)
        self._folder, self._standby = folder, None

    async def prepare(self, fault):
        """The standby stops following early, so it lacks the latest locks and records."""
        if fault == "failed-over":
            self._folder.mkdir(exist_ok=True)
            self._standby = RedisServer(self._folder)
            for step in (self._standby.start, lambda: self._standby.follow(self._program)):
                await asyncio.to_thread(step)
            self._standby.promote()

    async def inject(self, fault):
        if fault == "flushed":
            with self._program.client() as client:
                client.flushall()
        elif fault == "restarted":
            await asyncio.to_thread(self._program.stop)
            await asyncio.to_thread(self._program.start)
        elif fault == "failed-over":
            self._relay.target_port = self._standby.port
            await asyncio.to_thread(self._program.follow, self._standby)
        else:
            await super().inject(fault)

    async def recover(self):
        await super().recover()
        if standby := self._standby:  # a second failover, back to the first server
            self._program.promote()
            self._relay.target_port, self._standby = self._program.port, None
            standby.stop()


class HostileClients:
    def __init__(self, deployment):
        self._deployment, self._load = deployment, None

    async def inject(self, fault):
        load = {"stalled": StalledReaders, "greedy": GreedyCaller}[fault]
        self._load = load(
            lambda: [each.url for each in self._deployment.replicas if each], token=HOSTILE
        )
        await self._load.start()

    async def recover(self):
        if self._load:
            await self._load.stop()


class SimulatedUpstream:
    def __init__(self, simulator):
        self._simulator = simulator

    async def inject(self, fault):
        faults = {"frozen": Frozen(), "slowed": Slow(_SLOW_CALL), "garbled": Garbage()}
        faults["throttled"] = Throttled(_CALLS_PER_SECOND)
        self._simulator.fault = faults.get(fault)
        if fault == "killed":
            await self._simulator.stop()

    async def recover(self):
        self._simulator.fault = None
        await self._simulator.start()


class PoolUpstream(SimulatedUpstream):
    _glitches = None

    async def inject(self, fault):
        await super().inject(fault)
        if fault == "glitching":
            self._glitches = asyncio.create_task(self._glitch())

    async def recover(self):
        if self._glitches:
            self._glitches.cancel()
        for statement in ("list_members", "detail_members"):
            self._simulator.fail(statement, times=0)
        await super().recover()

    async def _glitch(self):
        """Up to three lists in a row show every pool as empty, and some details fail."""
        dice = random.Random(0)
        while True:
            self._simulator.fail("list_members", times=dice.randint(1, 3), after=dice.randint(0, 2))
            self._simulator.fail("detail_members", times=dice.random() < 0.3)
            await asyncio.sleep(0.2)


class Deployment:
    def __init__(self, api_server, redis_server):
        self.api_server, self.redis_server = api_server, redis_server
        self.nodes = [gpu_node(name) for name in WORKERS]
        # Where the simulators look nodes up. The gateway never talks to it.
        self.node_source = node_source = KubernetesSimulator(self.nodes, crds=FEW_KINDS)
        self.pools = PoolSimulator(node_source)
        self.pools.add_pool("0", WORKERS[:3])
        self.pools.add_pool("growing", WORKERS[3:4])
        self.autoscaler = AutoscalerSimulator(node_source)
        self.autoscaler.cloud.boot_seconds = None
        self.autoscaler.cloud.add_group("ticking", max_size=0)
        self.autoscaler.cloud.add_group("growing", max_size=10**6)
        self.kubeblocks = KubeBlocksSimulator(node_source, [Database("orders", status="0")])
        self.compute_node = ComputeNode("edge-1", labels={"tick": "0"})
        self.bacalhau = BacalhauSimulator([self.compute_node])
        self.upstreams, self.settings = {}, {}
        self.clients = HostileClients(self)
        self.replicas = [None, None]
        self._replica_stacks = [AsyncExitStack(), AsyncExitStack()]

    async def start_replica(self, index):
        await self._replica_stacks[index].aclose()
        starting = gateway_process(self.settings)
        self.replicas[index] = await self._replica_stacks[index].enter_async_context(starting)

    async def kill_replica(self, index):
        replica, self.replicas[index] = self.replicas[index], None
        replica.process.kill()
        await replica.process.wait()

    @asynccontextmanager
    async def running(self, folder, settings):
        pods = [objects.pod(f"on-{name}", node=name, cpu=3) for name in WORKERS]
        await asyncio.to_thread(self.api_server.create, *self.nodes, *pods)
        async with AsyncExitStack() as stack:
            for name in ("pools", "autoscaler", "kubeblocks", "bacalhau"):
                simulator = await stack.enter_async_context(getattr(self, name))
                self.upstreams[name] = (PoolUpstream if name == "pools" else SimulatedUpstream)(
                    simulator
                )
            to_api = await stack.enter_async_context(Relay(self.api_server.port))
            to_redis = await stack.enter_async_context(Relay(self.redis_server.port))
            self.upstreams["kubernetes"] = RealUpstream(self.api_server.process, to_api)
            self.upstreams["redis"] = RedisUpstream(self.redis_server, to_redis, folder / "standby")
            self.settings = self._settings(folder, to_api, to_redis) | settings
            for replica_stack in self._replica_stacks:
                stack.push_async_callback(replica_stack.aclose)
            for upstream in (*self.upstreams.values(), self.clients):
                stack.push_async_callback(upstream.recover)
            async with asyncio.TaskGroup() as starts:
                for index in range(2):
                    starts.create_task(self.start_replica(index))
            yield self

    def _settings(self, folder, to_api, to_redis):
        server = f"https://{to_api.address}"
        kubeconfig = self.api_server.write_kubeconfig(folder / "relayed", server=server)
        cluster = {
            "name": "prod",
            "kubernetes": {"kubeconfig": str(kubeconfig)},
            "pools": {"url": self.pools.url},
            "autoscaler": {"address": self.autoscaler.address},
            "kubeblocks": self.kubeblocks.settings,
        }
        return {
            "writes": True,
            "auth": {
                "anonymous": "admin",
                "tokens": [{"name": "hostile", "token": HOSTILE, "role": "viewer"}],
            },
            "redis": {"url": f"redis://{to_redis.address}/0"},
            "clusters": [cluster],
            "bacalhau": [{"name": "edge", "url": self.bacalhau.url}],
        }
