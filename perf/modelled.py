"""Timing mtl/ofi and ompi-efa on the software device's modelled wire."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from callgrind import device_launcher
from counts import OURS, STACKS, Stack, launcher_for, require_link_carried
from jobs import Failure, load_environment, run_job
from timing import Run

WARMUP = 2  # for connections and registrations
STOCK = STACKS["ofi-2"]
EFA = Stack("--mca pml cm --mca mtl efa --mca mtl_efa_stats 1 --mca mtl_efa_shm 0 --mca btl self",
            OURS)

Curve = dict[int, float]  # by bytes, in the benchmark's unit


@dataclass(frozen=True)
class Wire:
    """As softefa-run takes them. Without a profile, the wire has its own."""
    setting: str
    profile: str = ""

    def options(self) -> list[str]:
        return ["--wire", self.setting, *(["--profile", self.profile] if self.profile else [])]

    def constants(self, build: Path) -> dict[str, float]:
        """Those in softefa-run's help, and any that the setting changes."""
        softefa_run, *_ = device_launcher(build)
        environment = load_environment(build)
        run_job([softefa_run, *self.options(), "true"], environment, 60)  # names any mistake
        text = run_job([softefa_run, "--help"], environment, 60).partition("--slow K")[2]
        names, *rows = map(str.split, text.partition("\n\n")[2].partition("\n\n")[0].splitlines())
        name, *changes = self.setting.split(",")
        values = {row[0]: row[1 + names.index(name)] for row in rows}
        values.update(change.partition("=")[::2] for change in changes)
        return {constant: float(value) for constant, value in values.items()}


def run_once(stack: Stack, run: Run, wire: Wire, slow: int, build: Path) -> Curve:
    environment = load_environment(build)
    softefa_run, *launcher = launcher_for(stack, "device", build, environment["MPIRUN"])
    benchmark = run.benchmark
    output = run_job([softefa_run, *wire.options(), "--slow", str(slow), *launcher,
                      str(build / "perf" / benchmark.name), "-m", f"{run.smallest}:{run.largest}",
                      "-i", "1", "-x", str(WARMUP)], environment, 300 + slow // 10)
    scale = benchmark.scale * (1 / slow if benchmark.lower_is_better else slow)
    curve = {int(size): float(figure) * scale
             for size, figure in re.findall(r"^(\d+) +([\d.]+)$", output, re.MULTILINE)}
    if list(curve) != run.sizes():
        raise Failure(f"perf/{benchmark.name} did not give a figure for each size:\n{output}")
    if stack.library == OURS:
        require_link_carried(output, "device", 2 * len(curve) * benchmark.window)
    return curve


def best_of(rounds: int, stack: Stack, run: Run, wire: Wire, slow: int, build: Path) -> Curve:
    """A busy machine only ever adds time."""
    curves = [run_once(stack, run, wire, slow, build) for _ in range(rounds)]
    best = min if run.benchmark.lower_is_better else max
    return {size: best(curve[size] for curve in curves) for size in run.sizes()}
