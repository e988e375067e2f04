"""The transports that are compared on one node."""

from __future__ import annotations

import re

from jobs import Failure, run_job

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
    """Open MPI 5 may have it built in, as no file."""
    return "mca:pml:ucx:" in run_job([environment["OMPI_INFO"], "--parsable"], environment, 60)


def require_ours_carried(output: str, messages: int) -> None:
    """Open MPI falls back to ob1 in silence, so ask the counters."""
    sends = sum(map(int, re.findall(r"ompi-efa stats: .*?\bshm_sends=(\d+)", output)))
    if sends < messages:
        raise Failure(f"ompi-efa carried {sends} of {messages} messages through shared memory. "
                      "Fix: build the components, and unset OMPI_MCA_pml and OMPI_MCA_mtl_efa_shm.")
