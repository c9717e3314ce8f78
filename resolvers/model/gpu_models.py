"""One name for a GPU model, however a label spells it, and what a name says of its hardware."""

import re
from functools import lru_cache

from resolvers.model.gpu_hardware import HARDWARE, Hardware

# Families are matched by shape, so that a new member needs no release: H100, GB200, L40S, MI300X.
_DATACENTER = re.compile(r"(?:G[BH]|[ABHKLMPTV])[0-9]{1,3}[GS]?|MI[0-9]{2,3}[AX]?")
_RTX = re.compile(
    r"\b([GR]TX) ?(PRO)? ?(?:SERVER )?(A?[0-9]{3,4}) ?(?:SFF )?(TI SUPER|TI|SUPER|ADA|D)?\b"
)
# These have a desktop card's name and less memory.
_MOBILE = re.compile(r"\b(?:LAPTOP|MOBILE|EMBEDDED)\b")
# SkyPilot and CoreWeave leave out the "RTX" of these.
_BARE_RTX = re.compile(r"A[2-6][05]00")
_SUFFIXES = {"TI": " Ti", "SUPER": " Super", "TI SUPER": " Ti Super", "ADA": " Ada", "D": " D"}
# As in A10-4Q, or A100D-3-40C for one on a MIG instance. The last number is its GiB.
_VGPU_TYPE = re.compile(r"-([1-9][0-9]{0,2})[ABCQ](?:-SHARED)?$")
_GIB = 2**30
# Drivers keep up to this part of the nominal memory to themselves, most with ECC on.
_MOST_KEPT = 0.15


@lru_cache(maxsize=1024)
def gpu_model(product: str) -> str:
    """`Tesla-T4`, `nvidia-tesla-t4` and `t4` are all T4. An unrecognised name is kept."""
    words = _name(product).split("-")
    if words[0] == "TPU":  # Its v5 or v4 is a generation.
        return product
    # Checked first: an RTX A6000 is no datacenter "A6000".
    if rtx := _RTX.search(" ".join(words)):
        return " ".join(filter(None, rtx.group(1, 2, 3))) + _SUFFIXES.get(rtx[4], "")
    if bare := next(filter(_BARE_RTX.fullmatch, words), None):
        return f"RTX {bare}"
    if model := next(filter(_DATACENTER.fullmatch, words), None):
        return model
    return marked.model if (marked := _marked(product)) else product.removesuffix("-SHARED")


@lru_cache(maxsize=1024)
def hardware_of(product: str, memory: int | None = None) -> tuple[Hardware, ...]:
    """The table's rows that it may be. `memory`, as a driver reports it, tells sizes apart."""
    if _MOBILE.search(_name(product)):
        return ()
    rows = [each for each in HARDWARE if each.model == gpu_model(product)]
    if size := _stated_gibibytes(product):
        return tuple(each for each in rows if each.gibibytes == size)
    alike = [each for each in rows if memory and is_about(memory, each.gibibytes)]
    return tuple(alike or rows)


@lru_cache(maxsize=1024)
def nominal_gibibytes(product: str) -> int | None:
    """The memory that such a card is sold with. Its driver reports a little less."""
    usual = (each.gibibytes for each in hardware_of(product) if not each.needs_mark)
    return _stated_gibibytes(product) or next(usual, None)


@lru_cache(maxsize=1024)
def mig_slices(product: str) -> int:
    """Its smallest profile has one compute slice, and fits as many times as it has slices."""
    counts = (n for each in hardware_of(product) for n in each.mig_profiles.values())
    return max(counts, default=7)


def is_about(memory: int, gibibytes: int) -> bool:
    """Whether a driver might report so many bytes for a card of this nominal size."""
    return 1 - _MOST_KEPT <= memory / (gibibytes * _GIB) <= 1.03


def vgpu_gibibytes(product: str) -> int | None:
    """The memory of a vGPU, which is named after it. None for any other product."""
    named = _VGPU_TYPE.search(_name(product))
    return int(named[1]) if named else None


def _name(product: str) -> str:
    return re.sub(r"[^A-Z0-9]+", "-", product.upper()).partition("-MIG-")[0]


def _marked(product: str) -> Hardware | None:
    name = f"-{_name(product)}-"
    return next((row for row in HARDWARE for m in row.marks.split() if f"-{m}-" in name), None)


def _stated_gibibytes(product: str) -> int | None:
    named, marked = re.search(r"\b([1-9][0-9]{0,2})GB\b", _name(product)), _marked(product)
    if named and not (marked and named[0] in marked.marks):
        return int(named[1])
    return marked.gibibytes if marked else None
