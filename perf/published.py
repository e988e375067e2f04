"""Latencies that others measured on EFA hardware: osu_latency under Open MPI, in microseconds."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Published:
    source: str
    latency: dict[int, float]  # by bytes


def from_8_bytes(*figures: float) -> dict[int, float]:
    return {8 << doublings: figure for doublings, figure in enumerate(figures)}


PUBLISHED = {
    "hpc6a": Published(
        "converged-computing/performance-study (LLNS and others, MIT licence), the medians of the "
        "28 runs in experiments/aws/eks/cpu/size32/results/osu",
        from_8_bytes(16.18, 16.20, 16.20, 16.28, 16.30, 16.32, 16.40, 16.59, 16.88, 17.84, 20.15,
                     20.95, 22.79, 25.96, 67.68, 81.46, 142.30, 264.35)),
    "c5n": Published(
        "aws/aws-parallelcluster, the baseline of its tests for c5n.18xlarge on alinux2023",
        from_8_bytes(21.72, 21.56, 21.57, 21.61, 21.64, 21.70, 21.89, 22.32, 23.31, 25.58, 30.32,
                     32.42, 37.67, 45.05, 107.72, 128.31, 226.90, 425.26)),
    "p5en": Published(
        "aws/aws-parallelcluster, the baseline of its tests for p5en.48xlarge on alinux2023",
        from_8_bytes(12.46, 12.18, 12.24, 12.24, 12.41, 12.39, 12.42, 12.57, 13.13, 13.99, 16.57,
                     16.14, 17.70, 20.16, 52.17, 60.27, 104.64, 91.79)),
}
