"""Decompresses replies in small pieces. httpx inflates each chunk whole, whatever it grows to."""

import asyncio
import math
import zlib
from collections.abc import AsyncIterator, Iterable, Iterator

import httpx

_PIECE_BYTES = 2**18
_MOST_CODINGS = 4
_CODINGS = ("gzip", "x-gzip", "deflate")
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class BodyTooLarge(Exception):
    pass


def limit_body(response: httpx.Response, limit: float = math.inf) -> None:
    """Reading it then raises BodyTooLarge once it, or any layer of it, passes `limit` bytes."""
    named = response.headers.get_list("Content-Encoding", split_commas=True)
    response.headers.pop("Content-Encoding", None)
    layers = sum(coding.lower() in _CODINGS for coding in named)
    assert isinstance(response.stream, httpx.AsyncByteStream)
    response.stream = _LimitedStream(response.stream, layers, limit)


class _LimitedStream(httpx.AsyncByteStream):
    def __init__(self, raw: httpx.AsyncByteStream, layers: int, limit: float) -> None:
        self._raw, self._layers, self._limit = raw, layers, limit

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if self._layers > _MOST_CODINGS:
            raise httpx.DecodingError("too many content codings")
        inflaters = [_Inflater(self._limit) for _ in range(self._layers)]
        size = 0
        async for chunk in self._raw:
            if (size := size + len(chunk)) > self._limit:
                raise BodyTooLarge
            pieces: Iterable[bytes] = [chunk]
            for inflater in inflaters:
                pieces = inflater.inflate(pieces)
            for position, piece in enumerate(pieces):
                if position:
                    await asyncio.sleep(0)
                yield piece

    async def aclose(self) -> None:
        await self._raw.aclose()


class _Inflater:
    def __init__(self, limit: float) -> None:
        self._bytes_left = limit
        self._member = zlib.decompressobj(_GZIP_OR_ZLIB)

    def inflate(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        """At least one piece for each, even an empty one, so that the caller can pause."""
        for data in pieces:
            while True:
                yield (piece := self._next_piece(data))
                if self._member.eof:
                    data, self._member = self._member.unused_data, zlib.decompressobj(_GZIP_OR_ZLIB)
                else:
                    data = self._member.unconsumed_tail
                if not data and len(piece) < _PIECE_BYTES:
                    break

    def _next_piece(self, data: bytes) -> bytes:
        try:
            piece = self._member.decompress(data, _PIECE_BYTES)
        except zlib.error as error:
            raise httpx.DecodingError(str(error)) from None
        self._bytes_left -= len(piece)
        if self._bytes_left < 0:
            raise BodyTooLarge
        return piece
