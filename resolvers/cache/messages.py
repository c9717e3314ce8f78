"""Small messages to the other replicas, over one Redis channel."""

import asyncio
import logging
import uuid
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

import msgspec
from redis.asyncio.client import PubSub

from resolvers.cache.redis_client import FAILURES, RETRY_PAUSE, RedisClient, RedisUnavailable
from resolvers.cache.timeouts import responsive_timeout

# None says that messages may have been missed.
Handler = Callable[[bytes | None], None]

_log = logging.getLogger("fleetgraph.cache")
# A connection that died silently looks like a quiet one, until it is pinged.
_QUIET_SECONDS = 1.0
_DEAD_SECONDS = 5.0


class _Message(msgspec.Struct, array_like=True):
    sender: str
    topic: str
    payload: bytes


class Messages:
    def __init__(self, client: RedisClient) -> None:
        self._client = client
        self._sender = uuid.uuid4().hex
        self._handlers: defaultdict[str, list[Handler]] = defaultdict(list)

    def subscribe(self, topic: str, handler: Handler) -> None:
        self._handlers[topic].append(handler)

    def pack(self, topic: str, payload: bytes) -> bytes:
        return msgspec.msgpack.encode(_Message(self._sender, topic, payload))

    async def publish(self, topic: str, payload: bytes) -> None:
        message = self.pack(topic, payload)
        with suppress(RedisUnavailable):
            await self._client.call_briefly(
                lambda redis: redis.publish(self._client.channel, message)
            )

    async def listen(self) -> None:
        """Runs for the life of the process. redis-py's own listener dies in a long outage."""
        while True:
            with suppress(*FAILURES):
                async with self._client.client.pubsub() as subscription:
                    await self._receive(subscription)
            await asyncio.sleep(RETRY_PAUSE)

    async def _receive(self, subscription: PubSub) -> None:
        generation = self._client.connections.generation
        async with responsive_timeout(_DEAD_SECONDS):
            await subscription.subscribe(self._client.channel)
        while generation == self._client.connections.generation:
            async with responsive_timeout(_DEAD_SECONDS):
                while (event := await subscription.get_message(timeout=_QUIET_SECONDS)) is None:
                    await subscription.ping()
            if event["type"] == "subscribe":
                for topic in list(self._handlers):
                    self._deliver(topic, None)
            elif event["type"] == "message":
                self._unpack(event["data"])

    def _unpack(self, data: bytes) -> None:
        try:
            message = msgspec.msgpack.decode(data, type=_Message)
        except ValueError:  # another version's
            return
        if message.sender != self._sender:
            self._deliver(message.topic, message.payload)

    def _deliver(self, topic: str, payload: bytes | None) -> None:
        for handler in self._handlers.get(topic, ()):
            try:
                handler(payload)
            except Exception:
                _log.exception("could not handle a message about %s", topic)
