"""The project's targets for the device path: counts on the software device, never times."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from pathlib import Path

from callgrind import Counts, Measurement, parse_counts
from counts import OURS, STACKS, TIMEOUT_SECONDS, launcher_for, measure, require_link_carried
from jobs import Failure, load_environment, run_job
from timing import KIB, MIB

# Ours, then the peers.
COLUMNS = {"map": "efa", "ofi-2": "ofi", "ucx": "ucx"}
INLINE_SIZES = (1, 2, 4, 8, 16, 32, 64, 128)
EAGER_SIZES = (*INLINE_SIZES, KIB, 8 * KIB, 16 * KIB, 32 * KIB, 64 * KIB)
LARGE_SIZES = (128 * KIB, 256 * KIB, 512 * KIB, MIB, 4 * MIB)
ROUND_TRIP_KIB = 320  # what the modelled hpc6a wire carries in one

Messages = dict[tuple[str, int], Counts]  # by kind, "reused", "new" or "stream", and size


def print_row(label: str, figures: list[float], target: str, met: bool) -> None:
    cells = "".join(f"{figure:>10.4g}" for figure in figures)
    print(f"{label:<52}{cells}{target:>16}  {'met' if met else 'MISSED'}", flush=True)


def both_ranks(measurement: Measurement) -> float:
    return measurement.instructions(0) + measurement.instructions(1)


def print_instructions(build: Path, rounds: int) -> None:
    runs = [measure(STACKS[name], "device", ["window:8", "ping-pong:8"], rounds, build).measurements
            for name in COLUMNS]
    for traffic, limit in (("window", 0.19), ("ping-pong", 0.4)):
        ours, ofi, ucx = totals = [both_ranks(run[f"{traffic}:8"]) for run in runs]
        print_row(f"8 B {traffic}: instructions", totals, "below ucx", ours < ucx)
        print_row("  as a share of ofi's", [total / ofi for total in totals], f"<= {limit}",
                  ours / ofi <= limit)
    requests = [run["window:8"].work_requests() for run in runs]
    print_row("8 B window: work requests", requests, "<= 0.25", requests[0] <= 0.25)


def move_messages(name: str, build: Path) -> Messages:
    environment = load_environment(build)
    sizes = [*EAGER_SIZES, *LARGE_SIZES]
    output = run_job([*launcher_for(STACKS[name], "device", build, environment["MPIRUN"]),
                      str(build / "perf/one_message"), *map(str, sizes)],
                     environment, TIMEOUT_SECONDS)
    messages = {(kind, int(size)): parse_counts(counts) for kind, size, counts
                in re.findall(r"^measured (\w+):(\d+) (.*)", output, re.MULTILINE)}
    if STACKS[name].library == OURS:
        require_link_carried(output, "device", len(messages))
    if len(messages) != 2 * len(sizes) + len(LARGE_SIZES) or any(
            counts["bytes"] < size for (_, size), counts in messages.items()):
        raise Failure(f"the device did not carry {name}'s messages. "
                      f"Fix: unset the OMPI_MCA_, FI_ and UCX_ variables.\n{output}")
    return messages


def worst(count: str, sizes: tuple[int, ...], kinds: tuple[str, ...] = ("reused", "new"),
          choose: Callable[[list[int]], int] = max) -> Callable[[Messages], int]:
    return lambda messages: choose([messages[kind, size][count]
                                    for kind in kinds for size in sizes])


def kib_copied(kind: str) -> Callable[[Messages], int]:
    return lambda messages: math.ceil(worst("copied", LARGE_SIZES, (kind,))(messages) / KIB)


def largest_inline(messages: Messages) -> int:
    return max((size for size in INLINE_SIZES
                if messages["new", size]["inline_sends"] == messages["new", size]["sends"]),
               default=0)


# Each is a label, what to count, and the target as a comparison and a figure.
MESSAGE_TARGETS = (
    ("lone send: work requests posted in the call",
     worst("posted_in_call", EAGER_SIZES, choose=min), ">=", 1),
    ("lone send: bytes inline", largest_inline, ">=", 16),
    ("up to 64 KiB, any buffer: trips", worst("trips", EAGER_SIZES), "<=", 1),
    ("up to 64 KiB, any buffer: firmware commands", worst("firmware_commands", EAGER_SIZES),
     "<=", 0),
    ("from 128 KiB, reused: KiB that a CPU copies",
     kib_copied("reused"), "<=", ROUND_TRIP_KIB),
    ("from 128 KiB, in a stream: KiB that a CPU copies",
     kib_copied("stream"), "<=", 0),
    ("from 128 KiB, reused: firmware commands",
     worst("firmware_commands", LARGE_SIZES, ("reused",)), "<=", 0),
)


def print_new_buffers(stacks: list[Messages]) -> None:
    for size in LARGE_SIZES:
        commands: list[float] = [messages["new", size]["firmware_commands"] for messages in stacks]
        print_row(f"{size // KIB} KiB, new buffer: firmware commands", commands,
                  f"<= {commands[1]}", commands[0] <= commands[1])


def measure_device(build: Path, rounds: int) -> None:
    print("\n" + "# The device path, counted per message".ljust(52)
          + "".join(f"{title:>10}" for title in COLUMNS.values()) + f"{'target':>16}")
    print_instructions(build, rounds)
    stacks = [move_messages(name, build) for name in COLUMNS]
    for label, count, comparison, target in MESSAGE_TARGETS:
        figures: list[float] = [count(messages) for messages in stacks]
        print_row(label, figures, f"{comparison} {target}",
                  figures[0] >= target if comparison == ">=" else figures[0] <= target)
    print_new_buffers(stacks)
