"""Counts the memory of answers that clients have yet to read, and keeps it within a limit.

Only our own server has an Outbox in the scope. Under another, nothing is counted.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from time import monotonic
from weakref import WeakValueDictionary

from starlette.types import Scope

OUTBOX = "fleetgraph.outbox"
# Less is small beside what any connection holds, and is counted only in the socket's buffer.
_SMALLEST_COUNTED = 16 * 1024
# A client that reads has taken an event by then, or is too slow to make others wait for it.
_DRAIN_SECONDS = 1.0
_DRAIN_POLL_SECONDS = 0.01


class Outbox:
    """What one connection has yet to send."""

    def __init__(
        self, unsent: "Unsent", transport: asyncio.WriteTransport, abort: Callable[[str], None]
    ) -> None:
        self.unsent, self.abort = unsent, abort
        self.account = ""
        self.is_closed = False
        # The lengths of the answers that wait to be written, by identity: subscribers share them.
        self.answers: dict[int, int] = {}
        self.holders: Counter[int] = Counter()
        # Bytes of the copies that are being made to frame them.
        self.copies = 0
        self.written_at = self.progress_at = 0.0
        self._transport = transport
        self._written = self._buffered = 0

    def wrote(self, size: int) -> None:
        self._written, self.written_at = size, monotonic()

    def drained(self) -> None:
        self._buffered = 0

    def buffer_size(self) -> int:
        """The transport keeps a whole message until its last byte is sent. Notes progress too."""
        buffered = self._transport.get_write_buffer_size()
        if not self._buffered or buffered < self._buffered:
            self.progress_at = monotonic()
        self._buffered = buffered
        if not buffered:
            self._written = 0
        return max(buffered, self._written)


class Unsent:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        # Those that may hold something.
        self._outboxes: set[Outbox] = set()
        # Never below the true total, so that most answers need no count.
        self._at_most = 0
        self._recent: set[Outbox] = set()
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def add(self, outbox: Outbox, size: int) -> None:
        if not outbox.is_closed:
            self._outboxes.add(outbox)
            self._at_most += size
            if self._at_most > self._limit:
                self._make_room()

    def remove(self, outbox: Outbox) -> None:
        outbox.is_closed = True
        self._outboxes.discard(outbox)
        self._recent.discard(outbox)

    def recount(self, buffering: list[Outbox]) -> None:
        """For what is written without being announced, such as pages and WebSocket pongs."""
        self._outboxes.update(each for each in buffering if not each.is_closed)
        self._make_room()

    def total(self) -> int:
        return sum(self._sizes().values())

    async def wait_to_copy(self, outbox: Outbox, size: int) -> None:
        """Paces an event that goes to hundreds of subscribers, who would fill the limit at once."""
        account, room = outbox.account, max(0, self._limit // 4 - size)
        async with self._turns.setdefault(account, asyncio.Lock()):
            while self._recently_written(account) > room:  # noqa: ASYNC110  buffers give no notice
                await asyncio.sleep(_DRAIN_POLL_SECONDS)
        if not outbox.is_closed:
            self._recent.add(outbox)

    def _recently_written(self, account: str) -> int:
        since = monotonic() - _DRAIN_SECONDS
        sizes = {each: each.buffer_size() for each in self._recent if each.written_at > since}
        self._recent = {each for each, size in sizes.items() if size}
        return sum(size for each, size in sizes.items() if each.account == account)

    def _make_room(self) -> None:
        while True:
            sizes = self._sizes()
            self._at_most = sum(sizes.values())
            if self._at_most <= self._limit:
                return
            # An eighth more, so that the next answer does not need another count.
            self._free(sizes, self._at_most - self._limit * 7 // 8)

    def _free(self, sizes: dict[Outbox, int], wanted: int) -> None:
        """Of the account that holds most, closes the connection that has stalled for longest."""
        held: Counter[str] = Counter()
        outboxes: dict[str, list[Outbox]] = defaultdict(list)
        for outbox in sorted(sizes, key=lambda each: -each.progress_at):
            held[outbox.account] += sizes[outbox]
            outboxes[outbox.account].append(outbox)
        while wanted > 0:
            account = max(held, key=held.__getitem__)
            stalled = outboxes[account].pop()
            held[account] -= sizes[stalled]
            wanted -= sizes[stalled]
            stalled.abort("unsent_bytes")

    def _sizes(self) -> dict[Outbox, int]:
        sizes: dict[Outbox, int] = {}
        counted: set[int] = set()
        for outbox in list(self._outboxes):
            size = outbox.buffer_size() + outbox.copies
            if size or outbox.answers:
                new = outbox.answers.keys() - counted
                counted |= new
                sizes[outbox] = size + sum(map(outbox.answers.__getitem__, new))
            else:
                self._outboxes.remove(outbox)
        return sizes


def _outbox_for(scope: Scope, answer: bytes) -> Outbox | None:
    return scope.get("state", {}).get(OUTBOX) if len(answer) >= _SMALLEST_COUNTED else None


@contextmanager
def holding(
    scope: Scope, account: str, answer: bytes, *, is_written: bool = False
) -> Iterator[None]:
    """Counts an answer within the block; if the block writes it, until it is sent."""
    if (outbox := _outbox_for(scope, answer)) is None:
        yield
        return
    key, outbox.account = id(answer), account
    outbox.answers[key] = len(answer)
    outbox.holders[key] += 1
    try:
        outbox.unsent.add(outbox, len(answer))
        yield
    finally:
        outbox.holders[key] -= 1
        if not outbox.holders[key]:
            del outbox.holders[key], outbox.answers[key]
        if is_written:
            outbox.wrote(len(answer))


@asynccontextmanager
async def sending(scope: Scope, account: str, event: bytes) -> AsyncIterator[None]:
    """Like `holding`, for a block that writes a copy of the event in a frame."""
    if (outbox := _outbox_for(scope, event)) is None:
        yield
        return
    with holding(scope, account, event, is_written=True):
        await outbox.unsent.wait_to_copy(outbox, len(event))
        outbox.copies += len(event)
        try:
            outbox.unsent.add(outbox, len(event))
            yield
        finally:
            outbox.copies -= len(event)
