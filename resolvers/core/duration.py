"""Go durations, held as whole nanoseconds."""

import re
from fractions import Fraction

SECOND = 10**9
_MINUTE = 60 * SECOND
_HOUR = 60 * _MINUTE
_UNITS = {
    "ns": 1,
    "us": 10**3,
    "µs": 10**3,
    "μs": 10**3,
    "ms": 10**6,
    "s": SECOND,
    "m": _MINUTE,
    "h": _HOUR,
    "d": 24 * _HOUR,
}
_PART = re.compile(r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h|d)")
_LONGEST_TEXT = 100


def parse_duration(text: str, *, days: bool = False) -> int:
    """Raises ValueError. Go has no `d` unit, so `days` is for people's input only."""
    body = text[1:] if text[:1] in ("+", "-") else text
    if body == "0":
        return 0
    parts = _PART.findall(body) if len(body) <= _LONGEST_TEXT else []
    whole = "".join(number + unit for number, unit in parts) == body
    if not parts or not whole or (not days and "d" in body):
        raise ValueError(f"{text[:40]!r} is not a duration, such as 90s, 45m or 1h30m")
    total = sum(int(Fraction(number) * _UNITS[unit]) for number, unit in parts)
    signed = -total if text[0] == "-" else total
    if not -(2**63) <= signed < 2**63:
        raise ValueError(f"{text!r} is longer than the longest duration, 2562047h")
    return signed


def format_duration(nanoseconds: int) -> str:
    """As Go prints it: 0s, 500ms, 1m0s, 24h0m0s."""
    if nanoseconds < 0:
        return "-" + format_duration(-nanoseconds)
    if 0 < nanoseconds < SECOND:
        unit = next(unit for unit in ("ms", "µs", "ns") if nanoseconds >= _UNITS[unit])
        return _decimal(nanoseconds, _UNITS[unit]) + unit
    hours, rest = divmod(nanoseconds, _HOUR)
    minutes, rest = divmod(rest, _MINUTE)
    lead = f"{hours}h{minutes}m" if hours else f"{minutes}m" if minutes else ""
    return f"{lead}{_decimal(rest, SECOND)}s"


def _decimal(value: int, unit: int) -> str:
    whole, fraction = divmod(value, unit)
    return f"{whole}.{str(unit + fraction)[1:]}".rstrip("0").rstrip(".")
