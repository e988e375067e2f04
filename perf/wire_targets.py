"""The speed targets between nodes: modelled times beside mtl/ofi's and the wire's limit."""

from __future__ import annotations

from modelled import EFA, STOCK, Wire, best_of
from stacks import OURS
from timing import BENCHMARKS, KIB, MIB, Benchmark, Result, Run, Runner, print_line

LATENCY, BANDWIDTH = BENCHMARKS["latency"], BENCHMARKS["bandwidth"]
WIRES = [Wire("hpc6a"), Wire("c5n"), Wire("p5en")]
ROUNDS_MAX = 3
MOST_BEHIND = 0.03
HPC6A_LATENCIES = {128 * KIB: 32, 256 * KIB: 45, 512 * KIB: 71, MIB: 124}
# Sizes, and a slowdown that is enough to hide the emulation's own time at those sizes.
RANGES = {
    LATENCY: ((1, MIB, 1000), (2 * MIB, 4 * MIB, 200)),
    BANDWIDTH: ((1, 8 * KIB, 1000), (16 * KIB, 256 * KIB, 100), (512 * KIB, 4 * MIB, 20)),
}


def limit_of(benchmark: Benchmark, size: int, constants: dict[str, float]) -> float:
    """One request and its bytes each way; for bandwidth, a window's bytes and a reply."""
    trip = constants["gap"] + constants["latency"]
    total = size * benchmark.window
    sending = total / constants["bandwidth"] / 1000 if constants["bandwidth"] else 0
    return trip + sending if benchmark.lower_is_better else total / (2 * trip + sending) / 1000


def print_row(result: Result, wire: Wire) -> None:
    ratio = result.ratio("ofi")
    if not result.benchmark.lower_is_better:
        target, met = f">={1 - MOST_BEHIND:.2f}x", ratio >= 1 - MOST_BEHIND
    elif wire == WIRES[0] and result.size in HPC6A_LATENCIES:
        most = HPC6A_LATENCIES[result.size]
        target, met = f"<={most}us", result.median(OURS) <= most and ratio <= 1 + MOST_BEHIND
    else:
        target, met = f"<={1 + MOST_BEHIND:.2f}x", ratio <= 1 + MOST_BEHIND
    print_line(result.label(), [*(f"{result.median(stack):.4g}" for stack in result.samples),
                                f"{ratio:.2f}x", target, "met" if met else "MISSED"])


def measure_curve(runner: Runner, wire: Wire, benchmark: Benchmark) -> list[Result]:
    constants = wire.constants(runner.build)
    results = []
    for smallest, largest, slow in RANGES[benchmark]:
        run = Run(benchmark, smallest, largest)
        ours, stock = (best_of(min(runner.rounds, ROUNDS_MAX), stack, run, wire,
                               max(1, slow // runner.divisor), runner.build)
                       for stack in (EFA, STOCK))
        for size in run.sizes():
            results.append(Result(benchmark, size, {
                OURS: [ours[size]], "ofi": [stock[size]],
                "limit": [limit_of(benchmark, size, constants)]}))
            print_row(results[-1], wire)
    return results


def measure_wire(runner: Runner, wire: Wire) -> list[list[Result]]:
    """The latency curve and the bandwidth curve."""
    print(f"\n# Modelled, not measured on EFA: softefa-run {' '.join(wire.options())}")
    print_line("", [OURS, "ofi", "limit", f"{OURS}/ofi", "target"])
    return [measure_curve(runner, wire, benchmark) for benchmark in RANGES]
