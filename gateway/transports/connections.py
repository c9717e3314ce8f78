"""Closes connections that are too slow to send a request or to read, or are idle.

One task looks at them all, so that a request costs no timer.
"""

import asyncio
import socket
import struct
import sys
from contextlib import suppress
from time import monotonic
from typing import Literal, Protocol

from gateway.settings.limits import Limits
from gateway.telemetry import metrics
from gateway.transports.unsent import Outbox, Unsent

Phase = Literal["idle", "receiving", "answering"]

_LONGEST_INTERVAL = 1.0
_MOST_OPEN_FILES = 2**20
# Closing then resets the connection, and the kernel drops what it has not sent.
_NO_LINGER = struct.pack("ii", 1, 0)


class Requests(Protocol):
    """The HTTP side of a connection."""

    received: int

    def phase(self) -> Phase: ...

    def time_out(self) -> None: ...

    def abandon(self) -> None: ...


class Connection:
    """One TCP connection, also after it has become a WebSocket."""

    def __init__(self, owner: "Connections", transport: asyncio.Transport, http: Requests) -> None:
        self.http: Requests | None = http
        self.outbox = Outbox(owner.unsent, transport, self.abort)
        self._owner, self._transport = owner, transport
        # What it was last seen doing, to which request, and since when.
        self._seen: tuple[Phase, int] = ("idle", 0)
        self.since = monotonic()
        owner.open.add(self)

    def observe(self, now: float, *, is_sending: bool) -> Phase:
        seen: tuple[Phase, int] = ("answering", 0)
        if self.http and not is_sending:
            seen = (self.http.phase(), self.http.received)
        if seen != self._seen:
            self._seen, self.since = seen, now
        return seen[0]

    def close(self, limit: str) -> None:
        if not self._transport.is_closing():
            metrics.connections_closed.labels(limit).inc()
            self._transport.close()
            if self.http:
                self.http.abandon()

    def abort(self, limit: str) -> None:
        """Closing would wait for the client to read."""
        metrics.connections_closed.labels(limit).inc()
        if (connected := self._transport.get_extra_info("socket")) is not None:
            with suppress(OSError):
                connected.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _NO_LINGER)
        self.lost()
        self._transport.abort()

    def lost(self) -> None:
        self._owner.open.discard(self)
        self._owner.unsent.remove(self.outbox)
        if self.http:
            self.http.abandon()
        self.http = None


class Connections:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.open: set[Connection] = set()
        self.unsent = Unsent(limits.unsent_bytes)
        # The other half is for requests, subscriptions and upstreams.
        self._most_waiting = min(limits.idle_connections, _allow_open_files() // 2)

    async def enforce_limits(self) -> None:
        metrics.unsent_bytes.set_function(self.unsent.total)
        shortest = min(self.limits.request_time, self.limits.idle_time, self.limits.send_time)
        while True:
            await asyncio.sleep(min(shortest / 4, _LONGEST_INTERVAL))
            self._check(monotonic())

    def _check(self, now: float) -> None:
        limits, sending, waiting = self.limits, [], []
        for each in list(self.open):
            is_sending = each.outbox.buffer_size() > 0
            phase = each.observe(now, is_sending=is_sending)
            if is_sending and now - each.outbox.progress_at > limits.send_time:
                each.abort("send_time")
            elif is_sending:
                sending.append(each.outbox)
            elif phase == "receiving" and each.http and now - each.since > limits.request_time:
                each.http.time_out()
                each.close("request_time")
            elif phase == "idle" and now - each.since > limits.idle_time:
                each.close("idle_time")
            elif phase != "answering":
                waiting.append(each)
        self.unsent.recount(sending)
        waiting.sort(key=lambda each: each.since)
        for each in waiting[: -self._most_waiting]:
            each.close("idle_connections")


def _allow_open_files() -> int:
    """As many as it may. systemd and container runtimes often start a process with 1,024."""
    if sys.platform == "win32":
        return _MOST_OPEN_FILES
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = _MOST_OPEN_FILES if hard == resource.RLIM_INFINITY else hard
    with suppress(ValueError, OSError):  # macOS can allow fewer than it says
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
        return most
    return soft
