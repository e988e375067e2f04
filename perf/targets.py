"""The project's speed targets on one node, each a ratio to the better of the other stacks."""

from __future__ import annotations

from stacks import OURS
from timing import (BENCHMARKS, KIB, MIB, Benchmark, Result, Run, Runner,
                    print_heading, print_result)

LATENCY, RATE, BANDWIDTH = (BENCHMARKS[name] for name in ("latency", "message_rate", "bandwidth"))
BIDIRECTIONAL, EXCHANGE = BENCHMARKS["bidirectional"], BENCHMARKS["exchange"]

HEADLINES = (
    (Run(RATE, 8, 8), 1.3),
    (Run(BANDWIDTH, 1, 16), 1.3),
    (Run(LATENCY, 8, 8), 1.0),
    (Run(LATENCY, 4 * KIB, 4 * KIB), 1.0),
    (Run(BANDWIDTH, 64 * KIB, 64 * KIB), 1.25),
    (Run(BANDWIDTH, MIB, MIB), 1.6),
    *((Run(EXCHANGE, size, size), 1.0) for size in EXCHANGE.default_sizes),
)
CURVE_RANGES = ((1, KIB), (2 * KIB, 64 * KIB), (128 * KIB, 512 * KIB), (MIB, 4 * MIB))
VARIANTS = ("rewritten", "any-source", "threads")
VARIANT_RANGES = ((8, 4 * KIB), (8 * KIB, MIB))
STRIDED_RANGES = ((8, 4 * KIB), (8 * KIB, 256 * KIB), (512 * KIB, 4 * MIB))
MOST_BEHIND = 0.1


def print_against(result: Result, target: float | None = None) -> bool:
    """Returns whether the target is met."""
    lower_is_better = result.benchmark.lower_is_better
    if target is None:
        target = 1 + MOST_BEHIND if lower_is_better else 1 - MOST_BEHIND
    ratio = result.against_best()
    met = ratio <= target if lower_is_better else ratio >= target
    print_result(result, f"{'<=' if lower_is_better else '>='}{target:.2f}x",
                 "met" if met else "MISSED")
    return met


def measure_headlines(runner: Runner, peers: list[str]) -> None:
    print_heading("\n# Headlines".ljust(33), peers, "target")
    for run, target in HEADLINES:
        for result in runner.measure(run, [OURS, *peers]):
            print_against(result, target)


def sweep(runner: Runner, peers: list[str], benchmarks: tuple[Benchmark, ...],
          ranges: tuple[tuple[int, int], ...], variant: str = "") -> list[list[Result]]:
    """A curve for each benchmark."""
    curves: list[list[Result]] = []
    for benchmark in benchmarks:
        curves.append([])
        for smallest, largest in ranges:
            for result in runner.measure(Run(benchmark, smallest, largest, variant),
                                         [OURS, *peers]):
                print_against(result)
                curves[-1].append(result)
    return curves


def measure_curves(runner: Runner, peers: list[str]) -> list[list[Result]]:
    print_heading("\n# Every size".ljust(33), peers, "target")
    return sweep(runner, peers, (LATENCY, BANDWIDTH, EXCHANGE, BIDIRECTIONAL), CURVE_RANGES)


def measure_variants(runner: Runner) -> None:
    for variant in VARIANTS:
        print_heading(f"\n# Our benchmarks, {variant}".ljust(33), ["ob1"], "target")
        sweep(runner, ["ob1"], (LATENCY, BANDWIDTH), VARIANT_RANGES, variant)


def measure_strided(runner: Runner, peers: list[str]) -> None:
    print_heading("\n# Our benchmarks, strided".ljust(33), peers, "target")
    sweep(runner, peers, (LATENCY, BANDWIDTH, EXCHANGE), STRIDED_RANGES, "strided")
