"""Timing the benchmarks on one node, the stacks taking turns."""

from __future__ import annotations

import os
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from jobs import Failure, load_environment, run_job
from stacks import OURS, options_of, require_ours_carried

KIB = 1 << 10
MIB = 1 << 20
TIMEOUT_SECONDS = 120

T = TypeVar("T")


@dataclass(frozen=True)
class Quantity:
    name: str
    unit: str
    lower_is_better: bool


@dataclass(frozen=True)
class Benchmark(Quantity):
    osu_name: str  # empty if OSU has no such benchmark
    column: int
    scale: float
    default_sizes: tuple[int, ...]
    # A run moves about this many messages or bytes, whichever comes first.
    messages: int
    window: int

    def iterations(self, size: int) -> int:
        return max(10, min(self.messages, 1024 * MIB // size) // self.window)


BENCHMARKS = {benchmark.name: benchmark for benchmark in (
    Benchmark("latency", "us", True, "osu_latency", 1, 1, (8, 4 * KIB), 50_000, 1),
    Benchmark("message_rate", "M/s", False, "osu_mbw_mr", 2, 1e-6, (8,), 1_000_000, 64),
    Benchmark("bandwidth", "GB/s", False, "osu_bw", 1, 1e-3, (4 * KIB, 64 * KIB, MIB),
              500_000, 64),
    Benchmark("bidirectional", "GB/s", False, "osu_bibw", 1, 1e-3, (64 * KIB, MIB), 500_000, 64),
    Benchmark("exchange", "GB/s", False, "", 1, 1e-3, (32 * KIB, 256 * KIB, MIB), 50_000, 1),
)}


@dataclass(frozen=True)
class Run:
    """One launch, whose sizes double from `smallest`. Only our programs have variants."""
    benchmark: Benchmark
    smallest: int
    largest: int
    variant: str = ""

    def sizes(self) -> list[int]:
        return [self.smallest << shift
                for shift in range((self.largest // self.smallest).bit_length())]


@dataclass(frozen=True)
class Result:
    benchmark: Quantity
    size: int
    samples: dict[str, list[float]]  # by stack, then round

    def label(self) -> str:
        return f"{self.benchmark.name} {self.size} B ({self.benchmark.unit})"

    def median(self, stack: str) -> float:
        return statistics.median(self.samples[stack])

    def ratio(self, peer: str) -> float:
        return statistics.median(a / b for a, b in zip(self.samples[OURS], self.samples[peer]))

    def against_best(self) -> float:
        ratios = [self.ratio(peer) for peer in self.samples if peer != OURS]
        return max(ratios) if self.benchmark.lower_is_better else min(ratios)


def find_program(run: Run, build: Path) -> Path:
    benchmark = run.benchmark
    osu_dir = None if run.variant or not benchmark.osu_name else os.environ.get("OSU_DIR")
    if not osu_dir:
        program = build / "perf" / benchmark.name
        if not program.is_file():
            raise Failure(f"{program} does not exist. Fix: run make in {build}.")
        return program
    for program in sorted(Path(osu_dir).rglob(benchmark.osu_name)):
        if program.is_file() and os.access(program, os.X_OK):
            return program
    raise Failure(f"there is no {benchmark.osu_name} under {osu_dir}. "
                  "Fix: set OSU_DIR to where the OSU benchmarks are built or installed.")


def parse_figure(output: str, benchmark: Benchmark, size: int) -> float:
    for fields in map(str.split, output.splitlines()):
        if len(fields) > benchmark.column and fields[0] == str(size):
            value = float(fields[benchmark.column]) * benchmark.scale
            if value > 0:
                return value
    raise Failure(f"no figure for {size} bytes in this output:\n{output}")


def in_turns(stacks: list[str], rounds: int, launch: Callable[[str], T]) -> dict[str, list[T]]:
    """What `launch` returns, by stack and then round."""
    results: dict[str, list[T]] = {stack: [] for stack in stacks}
    for number in range(rounds):
        first = number % len(stacks)  # so that no stack always runs after the same one
        for stack in stacks[first:] + stacks[:first]:
            results[stack].append(launch(stack))
    return results


class Runner:
    def __init__(self, build: Path, mpirun_options: list[str], rounds: int, divisor: int) -> None:
        self.build = build
        self.environment = load_environment(build)
        self.mpirun = [self.environment["MPIRUN"], "-n", "2", *mpirun_options]
        self.rounds = rounds
        self.divisor = divisor

    def launch(self, stack: str, run: Run) -> str:
        iterations = run.benchmark.iterations(run.largest) // self.divisor
        # Several sizes share a launch's time, and a variant may be many times slower.
        iterations = max(2, iterations // (4 if run.variant or len(run.sizes()) > 4 else 1))
        output = run_job([*self.mpirun, *options_of(stack, self.environment),
                          str(find_program(run, self.build)),
                          "-m", f"{run.smallest}:{run.largest}", "-i", str(iterations),
                          "-x", str(max(2, iterations // 10)),
                          *(["-v", run.variant] if run.variant else [])],
                         self.environment, TIMEOUT_SECONDS)
        if stack == OURS:
            require_ours_carried(output, iterations * run.benchmark.window * len(run.sizes()))
        return output

    def measure(self, run: Run, stacks: list[str]) -> list[Result]:
        outputs = in_turns(stacks, self.rounds, lambda stack: self.launch(stack, run))
        return [Result(run.benchmark, size,
                       {stack: [parse_figure(output, run.benchmark, size) for output in texts]
                        for stack, texts in outputs.items()}) for size in run.sizes()]


def print_line(label: str, cells: list[str]) -> None:
    print(f"{label:<32}" + "".join(f"{cell:>10}" for cell in cells), flush=True)


def print_heading(title: str, peers: list[str], *more: str) -> None:
    print_line(title, [OURS, *peers, *(f"{OURS}/{peer}" for peer in [*peers, "best"]), *more])


def print_result(result: Result, *more: str) -> None:
    ratios = [result.ratio(peer) for peer in result.samples if peer != OURS]
    print_line(result.label(),
               [*(f"{result.median(stack):.4g}" for stack in result.samples),
                *(f"{ratio:.2f}x" for ratio in [*ratios, result.against_best()]), *more])
