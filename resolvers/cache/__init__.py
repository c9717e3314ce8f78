"""Fetched data on its way from upstream to Redis to this process, and what replicas share."""

from resolvers.cache.breaker import KeyRefused
from resolvers.cache.cache import Cache
from resolvers.cache.cached_call import CachedCall
from resolvers.cache.lease import Lease
from resolvers.cache.redis_client import RedisUnavailable
from resolvers.cache.source import FetchedSource
from resolvers.cache.stores import Store

__all__ = [
    "Cache",
    "CachedCall",
    "FetchedSource",
    "KeyRefused",
    "Lease",
    "RedisUnavailable",
    "Store",
]
