"""A TCP relay to one loopback port, which can act as a proxy, and be cut, slowed or garbled."""

import asyncio
from contextlib import closing, suppress


class Relay:
    """Whatever address a proxy's client asks for is noted in `asked`, and never dialled."""

    def __init__(self, target_port: int, protocol: str = "tcp"):
        self.asked = []
        # What happens to each piece of an answer: seconds of delay, and replacement by nonsense.
        self.delay, self.garbled = 0.0, False
        # Of new connections. Open ones stay where they are.
        self.target_port = target_port
        self._protocol = protocol
        self._is_cut = False
        self._writers = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.cut()

    def cut(self):
        """Drops the open connections, and new ones until `mend`."""
        self._is_cut = True
        for writer in self._writers:
            writer.transport.abort()

    def mend(self):
        self._is_cut = False

    async def _serve(self, reader, writer):
        self._writers.add(writer)
        # Python 3.11 logs a handler that is cancelled as a crash.
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            await self._greet(reader, writer)
            answers, target = await asyncio.open_connection("127.0.0.1", self.target_port)
            with closing(target):
                if not self._is_cut:
                    await asyncio.gather(_copy(reader, target), _copy(answers, writer, self._spoil))
        writer.close()
        self._writers.discard(writer)

    async def _spoil(self, data):
        await asyncio.sleep(self.delay)
        return b"\x00\xff nonsense\r\n" if self.garbled else data

    async def _greet(self, reader, writer):
        if self._protocol == "http":
            self.asked.append((await reader.readuntil(b"\r\n\r\n")).split()[1].decode())
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        elif self._protocol == "socks5":
            await reader.readexactly(3)
            writer.write(b"\x05\x00")
            *_, name_length = await reader.readexactly(5)
            name, port = await reader.readexactly(name_length), await reader.readexactly(2)
            self.asked.append(f"{name.decode()}:{int.from_bytes(port)}")
            writer.write(b"\x05\x00\x00\x01" + bytes(6))


async def _copy(reader, writer, alter=None):
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(await alter(data) if alter else data)
            await writer.drain()
    writer.close()
