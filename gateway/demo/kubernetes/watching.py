"""Watches: one line of JSON for each change."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress

import msgspec
from starlette.types import Receive, Scope, Send

from gateway.demo.kubernetes.kinds import ApiFailure, ServedKind
from gateway.demo.kubernetes.store import Change, ObjectStore
from gateway.demo.kubernetes.target import parse_filter, whole_number
from gateway.demo.serving import disconnected

_DEFAULT_TIMEOUT_SECONDS = 1800
_EVENTS_PER_CHUNK = 200


class Watch:
    """An ASGI response that lasts until its timeout, or until its client leaves."""

    def __init__(
        self,
        store: ObjectStore,
        kind: ServedKind,
        namespace: str,
        query: Mapping[str, str],
        bookmark_seconds: float,
    ) -> None:
        self._store = store
        self._kind = kind
        self._collection = store.collections[kind.plural]
        self._epoch = self._collection.epoch
        self._wanted = parse_filter(kind, namespace, query)
        self._version = whole_number(query, "resourceVersion")
        self._timeout = whole_number(query, "timeoutSeconds") or _DEFAULT_TIMEOUT_SECONDS
        self._bookmarks = query.get("allowWatchBookmarks") == "true"
        self._bookmark_seconds = bookmark_seconds
        self._changed = asyncio.Event()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        tasks = [
            asyncio.create_task(self._stream(send)),
            asyncio.create_task(disconnected(receive)),
        ]
        self._collection.watchers.add(self._changed)
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        finally:
            self._collection.watchers.discard(self._changed)
            for task in tasks:
                task.cancel()

    async def _stream(self, send: Send) -> None:
        headers = [(b"content-type", b"application/json")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        async with aclosing(self._chunks()) as chunks:
            async for chunk in chunks:
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
                await asyncio.sleep(0)
        await send({"type": "http.response.body"})

    async def _chunks(self) -> AsyncGenerator[bytes, None]:
        if not self._version:
            self._version = self._store.version
            for entry in list(self._collection.entries.values()):
                yield self._line(Change(0, None, entry))
        elif self._version < self._store.compacted_at:
            yield self._expired()
            return
        async for chunk in self._follow():
            yield chunk

    async def _follow(self) -> AsyncGenerator[bytes, None]:
        now = asyncio.get_running_loop().time
        end, bookmark_due = now() + self._timeout, now() + self._bookmark_seconds
        while True:
            self._changed.clear()
            if self._version < self._collection.forgotten_through:
                yield self._expired()
                return
            changes = self._collection.changes_after(self._version, _EVENTS_PER_CHUNK)
            if changes and now() < end:
                self._version = changes[-1].version
                yield b"".join(map(self._line, changes))
            elif changes or self._epoch != self._collection.epoch:
                return
            elif now() >= min(end, bookmark_due):
                yield self._bookmark()
                if now() >= end:
                    return
                bookmark_due = now() + self._bookmark_seconds
            else:
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(min(end, bookmark_due)):
                        await self._changed.wait()

    def _line(self, change: Change) -> bytes:
        old = change.old if change.old and self._wanted(change.old) else None
        if change.new and self._wanted(change.new):
            return _event(b"MODIFIED" if old else b"ADDED", self._kind.typed(change.new.body))
        # What leaves the selection is sent as it last matched, under the new version.
        return _event(b"DELETED", self._kind.typed(old.at(change.version).body)) if old else b""

    def _bookmark(self) -> bytes:
        self._version = max(self._version, self._store.version)
        body = b'{"metadata":{"resourceVersion":"%d"}}' % self._version
        return _event(b"BOOKMARK", self._kind.typed(body)) if self._bookmarks else b""

    def _expired(self) -> bytes:
        message = f"too old resource version: {self._version} ({self._store.version})"
        return _event(b"ERROR", msgspec.json.encode(ApiFailure(410, "Expired", message).status))


def _event(change: bytes, body: bytes) -> bytes:
    return b'{"type":"%b","object":%b}\n' % (change, body)
