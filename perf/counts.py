"""The stacks whose instructions are counted, and the proof that each carried its run."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from callgrind import Measurement, count, device_launcher, parse_counts
from jobs import Failure, load_environment

TIMEOUT_SECONDS = 300
TRAFFICS = ("window", "ping-pong", "put")
LINK_COUNTERS = {"shm": "shm_sends", "device": "srd_sends"}
CONDA = (Path(__file__).parent.parent / ".conda").resolve()
# Open MPI would otherwise poll its event loop by the clock, and no two counts would agree.
MPIRUN_OPTIONS = ("-n 2 --oversubscribe --bind-to none --mca mpi_yield_when_idle 0 "
                  "--mca mpi_event_tick_rate 0")


@dataclass(frozen=True)
class Stack:
    options: str
    library: str  # a pattern for its file name; both ranks must run its code
    links: tuple[str, ...] = ("device",)
    library_path: Path | None = None
    traffics: tuple[str, ...] = ("window", "ping-pong")


OURS = "libefacore"
LIBFABRIC_2 = r"libfabric\.so\.1\.(2[6-9]|[3-9]\d)"
# valgrind has no userfaultfd, without which nothing would be cached.
EFA = ("--mca mtl efa --mca mtl_efa_stats 1 --mca mtl_efa_shm {shm} "
       "--mca mtl_efa_disable userfaultfd ")
PROVIDER = "-x FI_PROVIDER=efa -x FI_EFA_ENABLE_SHM_TRANSFER=0 "
OFI = PROVIDER + "--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include efa --mca btl self"
BTL_OFI = PROVIDER + "--mca pml ob1 --mca btl self,vader,ofi --mca btl_ofi_provider_include efa"
UCX = "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any -x UCX_TLS=self,srd"
STACKS = {
    "map": Stack(EFA + "--mca mtl_efa_av_type map --mca btl self", OURS, ("shm", "device")),
    "table": Stack(EFA + "--mca mtl_efa_av_type table --mca btl self", OURS, ("shm", "device")),
    "ofi": Stack(OFI, "libfabric"),
    "ofi-2": Stack(OFI, LIBFABRIC_2, library_path=CONDA / "libfabric/lib"),
    "ucx": Stack(UCX + " --mca btl self", "libuct_ib_efa", library_path=CONDA / "ucx/lib"),
    "btl": Stack(EFA + "--mca btl self,efa", OURS, traffics=("put",)),
    "btl-ofi": Stack(BTL_OFI, LIBFABRIC_2, library_path=CONDA / "libfabric/lib",
                     traffics=("put",)),
}


@dataclass(frozen=True)
class Result:
    measurements: dict[str, Measurement]
    translations: int | None


def require_library(library: str, measurement: Measurement) -> None:
    for costs in filter(None, measurement.ranks):
        if not any(re.match(library, Path(path).name) for path in costs):
            raise Failure(f"a rank ran no code of {library}, only of {', '.join(costs)}. "
                          "Fix: build or install that stack, and unset OMPI_MCA_pml.")


def require_link_carried(output: str, link: str, messages: int) -> Counter[str]:
    """Returns the sums of both ranks' counters."""
    counters: Counter[str] = Counter()
    for line in re.findall(r"^ompi-efa stats: .*", output, re.MULTILINE):
        counters.update(parse_counts(line))
    sends = {name: counters[counter] for name, counter in LINK_COUNTERS.items()}
    carried = sends[link] + counters["rdma_writes"]
    if messages > carried or sends[link] != sum(sends.values()):
        raise Failure(f"ompi-efa sent {sends}, not {messages} messages on the link '{link}'. "
                      "Fix: unset the OMPI_MCA_ variables.")
    return counters


def launcher_for(stack: Stack, link: str, build: Path, mpirun: str) -> list[str]:
    launcher = device_launcher(build) if link == "device" else []
    launcher += [mpirun, *MPIRUN_OPTIONS.split(),
                 *stack.options.format(shm=int(link == "shm")).split()]
    if stack.library_path:
        if not stack.library_path.is_dir():
            raise Failure(f"there is no {stack.library_path}. Fix: run scripts/conda-environments.")
        launcher += ["-x", f"LD_LIBRARY_PATH={stack.library_path}"]
    return launcher


def measure(stack: Stack, link: str, labels: list[str], rounds: int, build: Path) -> Result:
    environment = load_environment(build)
    measurements, output = count(launcher_for(stack, link, build, environment["MPIRUN"]),
                                 build / "perf/lockstep", [str(rounds), *labels], 2, environment,
                                 TIMEOUT_SECONDS)
    for label in labels:
        require_library(stack.library, measurements[label])
        measurements[label].require_link(link, int(label.partition(":")[2]))
    if stack.library != OURS:
        return Result(measurements, None)
    messages = sum(measurement.counts["messages"] for measurement in measurements.values())
    return Result(measurements, require_link_carried(output, link, messages)["av_translations"])
