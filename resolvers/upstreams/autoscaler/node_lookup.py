"""Asks the provider, node by node, about the nodes that match no instance.

A fleet that is mostly not autoscaled has thousands of them, so this runs in the background, a few
calls at a time, and a query waits for it no longer than for any one call.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

from resolvers.cache import FetchedSource
from resolvers.core.errors import UpstreamError
from resolvers.core.tasks import Tasks
from resolvers.model.group_members import Identity, identity
from resolvers.model.node import Node

# Half of the source's slots, which leaves the rest to what queries wait for.
_AT_ONCE = 8
_RETRY_SECONDS = 1.0


class NodeLookup:
    def __init__(
        self,
        source: FetchedSource,
        ask: Callable[[Node], Awaitable[str | None]],
        *,
        ttl: float,
        longest_wait: float,
    ) -> None:
        # The name of a node's group, "" when it has none, and None when the provider will not say.
        self.answers: dict[Identity, str | None] = {}
        # Rises whenever `answers` or `error` says something new.
        self.version = 0
        self.error: UpstreamError | None = None
        self._ttl, self._longest_wait = ttl, longest_wait
        self._asking: dict[str, Node] = {}
        self._tasks = Tasks()
        self._task: asyncio.Task[None] | None = None
        self._due_at = self._wait_until = 0.0
        self._call = source.cached_call(
            "group-for-node", str | None, lambda key: ask(self._asking[key]), ttl, isolated=True
        )

    async def catch_up(self, unmatched: Sequence[Node], new: Sequence[Node], *, wait: bool) -> None:
        """Starts what is due. Suspends only for `new` nodes, which were never asked about."""
        while True:
            new = [node for node in new if identity(node) not in self.answers]
            task = self._current_task(unmatched, new)
            seconds = self._wait_until - time.monotonic()
            if not (task and wait and new and seconds > 0) or self.error:
                return
            await asyncio.wait([task], timeout=seconds)

    async def aclose(self) -> None:
        await self._tasks.close()

    def _current_task(
        self, unmatched: Sequence[Node], new: Sequence[Node]
    ) -> asyncio.Task[None] | None:
        if self._task and not self._task.done():
            return self._task
        now = time.monotonic()
        if unmatched and now >= self._due_at:
            self._task = self._tasks.spawn(self._ask_again(unmatched), "node group lookup")
        elif new and not self.error:
            self._task = self._tasks.spawn(self._ask_all(new), "node group lookup")
        else:
            return None
        self._wait_until = now + self._longest_wait
        return self._task

    async def _ask_again(self, nodes: Sequence[Node]) -> None:
        known = self.answers
        self.answers = {key: known[key] for key in map(identity, nodes) if key in known}
        self.version += len(self.answers) != len(known)
        await self._ask_all(sorted(nodes, key=lambda node: identity(node) in known))
        if not self.error:  # by then, every answer is past its TTL
            self._due_at = time.monotonic() + self._ttl

    async def _ask_all(self, nodes: Sequence[Node]) -> None:
        error = None
        for start in range(0, len(nodes), _AT_ONCE):
            errors = await asyncio.gather(*map(self._ask, nodes[start : start + _AT_ONCE]))
            error = next(filter(None, errors), error)
            if all(errors):
                break
        self.version += str(error) != str(self.error)
        self.error = error
        if error:
            self._due_at = time.monotonic() + _RETRY_SECONDS

    async def _ask(self, node: Node) -> UpstreamError | None:
        key, who = f"{node.name} {node.provider_id or ''}", identity(node)
        self._asking[key] = node
        try:
            group_name = await self._call.get(key)
        except UpstreamError as error:
            return error
        finally:
            del self._asking[key]
        self.version += who not in self.answers or self.answers[who] != group_name
        self.answers[who] = group_name
        return None
