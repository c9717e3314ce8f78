"""Fetched data on its way from upstream to Redis to this process, and what replicas share."""

from resolvers.cache.breaker import KeyRefused
from resolvers.cache.cache import Cache
from resolvers.cache.link import RedisUnavailable
from resolvers.cache.reading import Reading
from resolvers.cache.source import FetchedSource
from resolvers.cache.stores import Store

__all__ = ["Cache", "FetchedSource", "KeyRefused", "Reading", "RedisUnavailable", "Store"]
