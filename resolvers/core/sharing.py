"""Caches that make equal records one object, and a way to keep a caller's text out of them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_is_off = ContextVar("is_off", default=False)


def shared_cache(maxsize: int, *, typed: bool = False) -> Callable[[Function], Function]:
    """`lru_cache`, for positional arguments."""

    def decorate(function: Function) -> Function:
        cached, is_off = lru_cache(maxsize, typed)(function), _is_off.get

        @wraps(function)
        def call(*arguments: Any) -> Any:
            return function(*arguments) if is_off() else cached(*arguments)

        return cast(Function, call)

    return decorate


@contextmanager
def unshared() -> Iterator[None]:
    """Nothing that is read within it is kept."""
    token = _is_off.set(True)
    try:
        yield
    finally:
        _is_off.reset(token)
