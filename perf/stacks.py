"""The transports that are compared on one node."""

from __future__ import annotations

import re
from pathlib import Path

from jobs import Failure

OURS = "efa"
STACKS = {
    OURS: "--mca mtl efa --mca mtl_efa_stats 1",
    "ob1": "--mca pml ob1 --mca btl self,{shared_memory_btl}",
    "ucx": "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any -x UCX_TLS=self,sm",
}


def options_of(stack: str, environment: dict[str, str]) -> list[str]:
    btl = "vader" if environment["OMPI_MAJOR"] == "4" else "sm"
    return STACKS[stack].format(shared_memory_btl=btl).split()


def has_ucx(environment: dict[str, str]) -> bool:
    return (Path(environment["OMPI_COMPONENT_DIR"]) / "mca_pml_ucx.so").exists()


def require_ours_carried(output: str, messages: int) -> None:
    """Open MPI falls back to ob1 in silence, so ask the counters."""
    sends = sum(map(int, re.findall(r"ompi-efa stats: .*?\bshm_sends=(\d+)", output)))
    if sends < messages:
        raise Failure(f"ompi-efa carried {sends} of {messages} messages through shared memory. "
                      "Fix: build the components, and unset OMPI_MCA_pml and OMPI_MCA_mtl_efa_shm.")
