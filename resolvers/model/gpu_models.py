"""One name for a GPU model, however a label spells it, and what a name says of its memory."""

import re
from functools import lru_cache

# Families are matched by shape, so that a new member needs no release: H100, GB200, L40S, MI300X.
_DATACENTER = re.compile(r"(?:G[BH]|[ABHKLMPTV])[0-9]{1,3}[GS]?|MI[0-9]{2,3}[AX]?")
_RTX = re.compile(r"\b([GR]TX) ?(PRO )?(?:SERVER )?(A?[0-9]{3,4}) ?(TI SUPER|TI|SUPER|ADA|D)?\b")
_SUFFIXES = {"TI": " Ti", "SUPER": " Super", "TI SUPER": " Ti Super", "ADA": " Ada", "D": " D"}
# Nominal, for products whose name does not give it.
_GIBIBYTES = {
    "A10": 24,
    "A10G": 24,
    "A30": 24,
    "B200": 180,
    "GB200": 186,
    "GH200": 96,
    "H20": 96,
    "H100": 80,
    "H200": 141,
    "H800": 80,
    "L4": 24,
    "L40S": 48,
    "RTX PRO 6000": 96,
    "T4": 16,
}
# Variants that have another size than their model. A GH200's 480GB are its CPU's.
_VARIANTS = {"H100-NVL": 94, "H800-NVL": 94, "H20-3E": 141, "GH200-144G": 144, "GH200-480GB": 96}


@lru_cache(maxsize=1024)
def gpu_model(product: str) -> str:
    """`Tesla-T4`, `nvidia-tesla-t4` and `t4` are all T4. An unrecognised name is kept."""
    words = re.split(r"[^A-Z0-9]+", product.upper())
    # Checked first: an RTX A6000 is no datacenter "A6000".
    if rtx := _RTX.search(" ".join(words)):
        return f"{rtx[1]} {rtx[2] or ''}{rtx[3]}{_SUFFIXES.get(rtx[4], '')}"
    return next(filter(_DATACENTER.fullmatch, words), product.removesuffix("-SHARED"))


@lru_cache(maxsize=1024)
def nominal_gibibytes(product: str) -> int | None:
    """The memory that such a card is sold with. Its driver reports a little less."""
    name = re.sub(r"[^A-Z0-9]+", "-", product.upper()).partition("-MIG-")[0]
    if variant := next((size for part, size in _VARIANTS.items() if part in name), None):
        return variant
    named = re.search(r"\b([1-9][0-9]{0,2})GB\b", name)
    return int(named[1]) if named else _GIBIBYTES.get(gpu_model(product))
