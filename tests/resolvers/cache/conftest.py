from tests.support.caches import backend, clock, pair, replica

__all__ = ["backend", "clock", "pair", "replica"]
