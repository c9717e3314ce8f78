"""One name for a GPU model, however a label spells it."""

import re
from functools import lru_cache

# Families are matched by shape, so that a new member needs no release: H100, GB200, L40S, MI300X.
_DATACENTER = re.compile(r"(?:G[BH]|[ABHKLMPTV])[0-9]{1,3}[GS]?|MI[0-9]{2,3}[AX]?")
_RTX = re.compile(r"\bRTX ?(PRO )?(A?[0-9]{3,4}) ?(TI SUPER|TI|SUPER|ADA|D)?\b")
_SUFFIXES = {"TI": " Ti", "SUPER": " Super", "TI SUPER": " Ti Super", "ADA": " Ada", "D": " D"}


@lru_cache(maxsize=1024)
def gpu_model(product: str) -> str:
    """`Tesla-T4`, `nvidia-tesla-t4` and `t4` are all T4. An unrecognised name is kept."""
    words = re.split(r"[^A-Z0-9]+", product.upper())
    # Checked first: an RTX A6000 is no datacenter "A6000".
    if rtx := _RTX.search(" ".join(words)):
        return f"RTX {rtx[1] or ''}{rtx[2]}{_SUFFIXES.get(rtx[3], '')}"
    return next((word for word in words if _DATACENTER.fullmatch(word)), product)
