"""Divides an exact total."""

from collections.abc import Sequence


def apportion(total: int, weights: Sequence[int]) -> list[int]:
    """In proportion to the weights, or equally if all are zero. Earlier parts win ties."""
    weights = weights if any(weights) else [1] * len(weights)
    whole = sum(weights)
    shares = [total * weight // whole for weight in weights]
    by_remainder = sorted(range(len(weights)), key=lambda at: -(total * weights[at] % whole))
    for at in by_remainder[: total - sum(shares)]:
        shares[at] += 1
    return shares


def one_each_first(total: int, weights: Sequence[int]) -> list[int]:
    """No part gets a second before every part has one."""
    rest = apportion(max(0, total - len(weights)), weights)
    return [(at < total) + more for at, more in enumerate(rest)]
