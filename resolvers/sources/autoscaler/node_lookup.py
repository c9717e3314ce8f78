"""Asks the provider, node by node, about the nodes that match no instance.

A fleet that is mostly not autoscaled has thousands of them, so this runs in the background, a few
calls at a time, and a query waits for it only briefly.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

from resolvers.cache import FetchedSource
from resolvers.errors import UpstreamError
from resolvers.fleet.node import Node

# Half of the source's slots, which leaves the rest to what queries wait for.
_AT_ONCE = 8
_PATIENCE_SECONDS = 0.5
_RETRY_SECONDS = 1.0


class NodeLookup:
    def __init__(
        self, source: FetchedSource, ask: Callable[[Node], Awaitable[str | None]], *, ttl: float
    ) -> None:
        # By a node's name and providerID: its group's name, or None when it has no group.
        self.answers: dict[tuple[str, str | None], str | None] = {}
        # Rises when an answer moves a node into or out of a group.
        self.version = 0
        self.unanswered = 0
        self.error: UpstreamError | None = None
        self._ttl = ttl
        self._nodes: Sequence[Node] = ()
        self._asking: dict[str, Node] = {}
        self._walk: asyncio.Task[None] | None = None
        self._due_at = self._patient_until = 0.0
        self._reading = source.reading(
            "group-for-node", str | None, lambda key: ask(self._asking[key]), ttl, isolated=True
        )

    def follow(self, nodes: Sequence[Node]) -> None:
        """These are the unmatched nodes now. Answers about any other are dropped."""
        self._nodes, known = nodes, self.answers
        self.answers = {key: known[key] for key in map(_identity, nodes) if key in known}
        self.unanswered = len(nodes) - len(self.answers)

    async def catch_up(self) -> None:
        """Starts what is due. Suspends only for nodes that were never asked about."""
        now = time.monotonic()
        if self._walk is None or self._walk.done():
            is_due = now >= self._due_at or (self.unanswered and not self.error)
            if not (self._nodes and is_due):
                return
            self._walk = asyncio.create_task(self._ask_all(again=now >= self._due_at))
            self._patient_until = now + _PATIENCE_SECONDS
        if self.unanswered and not self.error and now < self._patient_until:
            await asyncio.wait([self._walk], timeout=self._patient_until - now)

    async def aclose(self) -> None:
        if self._walk is not None:
            self._walk.cancel()
            await asyncio.wait([self._walk])

    async def _ask_all(self, *, again: bool) -> None:
        new = [node for node in self._nodes if _identity(node) not in self.answers]
        known = [node for node in self._nodes if _identity(node) in self.answers]
        nodes, error = new + known if again else new, None
        for start in range(0, len(nodes), _AT_ONCE):
            errors = await asyncio.gather(*map(self._ask, nodes[start : start + _AT_ONCE]))
            error = next(filter(None, errors), error)
            if all(errors):
                break
        self.error = error
        self.follow(self._nodes)
        if error or again:
            self._due_at = time.monotonic() + (_RETRY_SECONDS if error else self._ttl)

    async def _ask(self, node: Node) -> UpstreamError | None:
        key, identity = f"{node.name} {node.provider_id or ''}", _identity(node)
        self._asking[key] = node
        try:
            group_name = await self._reading.get(key)
        except UpstreamError as error:
            return error
        finally:
            del self._asking[key]
        self.version += group_name != self.answers.get(identity)
        self.answers[identity] = group_name
        return None


def _identity(node: Node) -> tuple[str, str | None]:
    return node.name, node.provider_id
