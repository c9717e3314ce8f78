"""Kubernetes quantities, held exactly as whole billionths."""

import re

from resolvers.core.sharing import shared_cache

ONE = 10**9
_INT64_MAX = 2**63 - 1
_BINARY = {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "Pi": 2**50, "Ei": 2**60}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
# The lengths are bounded so that no input makes us build an enormous integer.
_QUANTITY = re.compile(
    r"([+-]?)([0-9]{0,64})(?:\.([0-9]{0,64}))?(?:([KMGTPE]i)|[eE]([+-]?[0-9]{1,3})|([numkMGTPE]?))"
)


@shared_cache(maxsize=8192, typed=True)
def parse_quantity(value: str | int | float) -> int:
    """Billionths, rounded away from zero as the API server does. Raises ValueError."""
    text = str(value).strip()
    match = _QUANTITY.fullmatch(text)
    if not match or not (match[2] or match[3]):
        raise ValueError(f"{text[:40]!r} is not a quantity, such as 2, 500m, 1.5Gi or 1G")
    sign, whole, fraction, binary, exponent, decimal = match.groups(default="")
    power = 9 - len(fraction) + (int(exponent) if exponent else _DECIMAL[decimal])
    digits = int(whole + fraction) * _BINARY.get(binary, 1)
    size: int = digits * 10**power if power >= 0 else -(-digits // 10**-power)
    if binary:
        size = min(size, _INT64_MAX * ONE)
    return -size if sign == "-" else size


def format_quantity(billionths: int, *, binary: bool = False) -> str:
    """The largest suffix that leaves a whole number. Binary ones are used only when asked for."""
    if billionths == 0:
        return "0"
    if binary:
        for suffix, factor in reversed(_BINARY.items()):
            if billionths % (factor * ONE) == 0:
                return f"{billionths // (factor * ONE)}{suffix}"
    suffix = next(s for s in reversed(_DECIMAL) if billionths % 10 ** (_DECIMAL[s] + 9) == 0)
    return f"{billionths // 10 ** (_DECIMAL[suffix] + 9)}{suffix}"


def to_amount(resource: str, billionths: int) -> int:
    """The scheduler's count: millicores for CPU, else whole units, rounded up."""
    return min(-(-billionths // _unit(resource)), _INT64_MAX)


def to_billionths(resource: str, amount: int) -> int:
    return amount * _unit(resource)


def format_amount(resource: str, amount: int) -> str:
    """An amount in the scheduler's count, as a quantity for a manifest."""
    in_bytes = resource.endswith(("memory", "storage")) or resource.startswith("hugepages-")
    return format_quantity(amount * _unit(resource), binary=in_bytes)


def _unit(resource: str) -> int:
    return ONE // 1000 if resource == "cpu" else ONE
