"""Ways in which a simulator can be told to misbehave."""

import asyncio
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self


@dataclass(frozen=True, kw_only=True)
class Fault:
    only: str | None = None  # one key of `calls`; None affects every call
    times: int | None = None  # None lasts until the fault is replaced


@dataclass(frozen=True)
class Frozen(Fault):
    """Accepts calls and says nothing, open streams included. They go on when the fault ends."""


@dataclass(frozen=True)
class Slow(Fault):
    seconds: float


@dataclass(frozen=True)
class Garbage(Fault):
    """Reports success, with a body that cannot be decoded."""


@dataclass(frozen=True)
class Status(Fault):
    code: int
    body: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Html(Fault):
    """A proxy's page in place of the answer."""

    code: int = 200


@dataclass(frozen=True)
class LostReply(Fault):
    """The call takes effect, then the connection breaks."""


@dataclass(frozen=True)
class Throttled(Fault):
    """Answers 429 to the calls beyond so many in each second."""

    per_second: int


class Simulator:
    """What every simulator has, whatever its protocol: a life cycle, a call count and a fault."""

    def __init__(self) -> None:
        self.calls: Counter[str] = Counter()
        self._fault: Fault | None = None
        self._fault_uses = 0
        self._fault_replaced = asyncio.Event()
        self._second, self._calls_in_second = 0, 0

    async def start(self) -> None:
        raise NotImplementedError

    async def stop(self) -> None:
        raise NotImplementedError

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    @property
    def fault(self) -> Fault | None:
        return self._fault

    @fault.setter
    def fault(self, fault: Fault | None) -> None:
        self._fault, self._fault_uses = fault, 0
        self._fault_replaced.set()
        self._fault_replaced = asyncio.Event()

    async def admit(self, call: str) -> Fault | None:
        """Counts a call, delays it if so told, and returns the fault that its reply must show."""
        self.calls[call] += 1
        match fault := self._take_fault(call):
            case Frozen():
                await self._fault_replaced.wait()
            case Slow(seconds):
                await asyncio.sleep(seconds)
            case Throttled(per_second):
                if self._count_in_second() > per_second:
                    return Status(429, headers={"Retry-After": "1"})
            case _:
                return fault
        return None

    def _count_in_second(self) -> int:
        if (second := int(time.monotonic())) != self._second:
            self._second, self._calls_in_second = second, 0
        self._calls_in_second += 1
        return self._calls_in_second

    def _take_fault(self, call: str) -> Fault | None:
        fault = self._fault
        if fault is None or fault.only not in (None, call) or self._fault_uses == fault.times:
            return None
        self._fault_uses += 1
        return fault

    async def wait_while_frozen(self, call: str) -> None:
        """Holds up a reply that is already under way, for as long as the server is frozen."""
        while (
            isinstance(self._fault, Frozen)
            and self._fault.only in (None, call)
            and self._fault.times is None
        ):
            await self._fault_replaced.wait()
