"""Tells accelerators from other devices, by the name of their resource."""

import re
from functools import lru_cache

# People name the networks between GPUs after them, and the name becomes a resource's.
_NETWORK = re.compile(
    r"^networking\.|rdma|gpudirect|sriov[-_]?net|[-_/]v?nic|roce(?![a-z]{2})|infiniband|nvswitch"
    r"|mellanox|mlnx|mlx[0-9]|connectx|bluefield|pensando|pollara"
    r"|[-_/](?:cx[4-9]|bf[2-4]|rail[0-9]*)(?![a-z0-9])"
    # As NVIDIA's network operator names them. What follows is often a port, such as p1.
    r"|^nvidia\.com/(?:sriov|hostdev)"
    r"|[-_/](?:ib|efa|eni|net|network)[0-9]*(?:$|[-_./])"
)
# Makers whose device plugins advertise nothing but accelerators.
_MAKERS = (
    "birentech.com cambricon.com enflame.com furiosa.ai gpu.intel.com graphcore.ai groq.com"
    " habana.ai hailo.ai hygon.com iluvatar.ai iluvatar.com kunlunxin.com metax-tech.com"
    " mthreads.com rebellions.ai sambanova.ai tenstorrent.com vastaitech.com"
)
_OTHER_HARDWARE = re.compile(
    "|".join(
        [
            rf"(?:^|\.)(?:{'|'.join(map(re.escape, _MAKERS.split()))})/",
            r"(?<![a-z])v?(?:[hlnptvx]pu|[dg]cu|mlu|rdu|aiu)s?(?![a-z])",
            r"accelerator|/accel$|ascend|edgetpu|fpga|gaudi|inferentia|neuron|qaic|spyre|trainium",
            r"^(?:amd\.com/(?:[a-z]px_nps|xilinx)|xilinx\.com/|dcu\.com/)",
            # Cards that are named after their model: renamed, or passed through to a VM.
            r"^(?:nvidia|amd)\.com/(?!mig-|gpu).*?(?<![a-z0-9])"
            r"(?:(?:g[abhpv]|tu|ad|mi|[abhklmptv])[0-9]{1,4}[a-z]{0,2}(?![a-z0-9])"
            r"|tesla|grid|[gr]tx|quadro|radeon|instinct)",
            r"(?<![a-z0-9])(?:[ahv]100|g?[bh]200|mi3[0-9]{2}x)(?![a-z0-9])(?!.*gpu)",
        ]
    )
)


def is_network(resource: str) -> bool:
    return _NETWORK.search(resource.lower()) is not None


@lru_cache(maxsize=1024)
def is_other_hardware(resource: str) -> bool:
    """An accelerator, and not a second name for the cards behind a vendor's usual resource."""
    return not is_network(resource) and _OTHER_HARDWARE.search(resource.lower()) is not None
