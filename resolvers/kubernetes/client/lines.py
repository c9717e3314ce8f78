"""Frames a watch stream."""

from resolvers.core.errors import ReplyTooLarge


class LineSplitter:
    """Splits on the byte 0x0A alone: Go leaves U+0085 unescaped, and text splitters cut there."""

    def __init__(self, max_line_bytes: int) -> None:
        self._limit = max_line_bytes
        self._unfinished = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        """The lines that this chunk completes, without blank ones. Each byte is searched once."""
        *lines, rest = chunk.split(b"\n")
        if lines and self._unfinished:
            lines[0] = b"".join((self._unfinished, lines[0]))
            self._unfinished.clear()
        self._unfinished += rest
        if max(len(self._unfinished), *map(len, lines), 0) > self._limit:
            raise ReplyTooLarge("a watch event", self._limit)
        return [line for line in lines if line and not line.isspace()]
