"""Runs a program that uses perf/counting.h under callgrind, and reads what was counted."""

from __future__ import annotations

import re
import shutil
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from jobs import Failure, run_job

DEVICE_LIBRARY = "libsoftefa.so"

Counts = dict[str, int]


@dataclass(frozen=True)
class Measurement:
    counts: Counts  # of messages, and from the device
    ranks: list[Counter[str]]  # each one's instructions, by the path of the library

    def instructions(self, rank: int) -> float:
        return sum(self.ranks[rank].values()) / self.counts["counted"]

    def work_requests(self) -> float:
        return self.counts["work_requests"] / self.counts["messages"]

    def require_link(self, link: str, size: int) -> None:
        expected = self.counts["messages"] * size
        moved = self.counts["bytes"]
        if moved < expected if link == "device" else moved > 0:
            raise Failure(f"the device moved {moved} bytes in a run of {expected} that is meant "
                          f"for the link '{link}'. Fix: unset the OMPI_MCA_ and FI_ variables.")
        if self.counts["firmware_commands"]:
            raise Failure("the stack was still making queues or registrations. Fix: lengthen the "
                          "program's warm-up.")


def parse_counts(text: str) -> Counts:
    return {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)(?!\S)", text)}


def own_costs(dump: str) -> Counter[str]:
    """The line after 'calls=' is the cost of a call, which the callee has listed as its own."""
    costs: Counter[str] = Counter()
    library = previous = ""
    for line in dump.splitlines():
        if line.startswith("ob="):
            library = line.removeprefix("ob=")
        elif line[:1].isdigit() and not previous.startswith("calls="):
            costs[library] += sum(map(int, line.split()[1:2]))
        previous = line
    return costs


def read_dumps(directory: Path, rank: int, program: Path) -> dict[str, Counter[str]]:
    """The device stands still during counted calls, so all that it costs is in its own library."""
    by_label = {}
    for path in directory.glob(f"{rank}.*"):
        dump = path.read_text()
        if label := re.search(r"^desc: Trigger: Client Request: (\S+)", dump, re.MULTILINE):
            by_label[label[1]] = +Counter({
                library: cost for library, cost in own_costs(dump).items()
                if Path(library).name not in (program.name, DEVICE_LIBRARY)})
    return by_label


def device_launcher(build: Path) -> list[str]:
    """valgrind has no userfaultfd, which the check of pinning needs."""
    return [str(build / "test/softefa/softefa-run"), "--no-pinning"]


def count(launcher: list[str], program: Path, arguments: list[str], ranks: int,
          environment: dict[str, str], seconds: int) -> tuple[dict[str, Measurement], str]:
    """Returns the measurements by label, and the job's output."""
    if not shutil.which("valgrind"):
        raise Failure("valgrind is not installed. Fix: install it, and build afresh.")
    if environment["SANITIZERS"]:
        raise Failure("valgrind cannot run sanitized code. Fix: give --build a plain build.")
    if not program.is_file():
        raise Failure(f"{program} does not exist. Fix: run make in its build.")
    with tempfile.TemporaryDirectory() as directory:
        name = "%q{OMPI_COMM_WORLD_RANK}" if ranks > 1 else "0"
        output = run_job([*launcher, "valgrind", "--quiet", "--tool=callgrind", "--vgdb=no",
                          "--instr-atstart=no", "--collect-atstart=no", "--fair-sched=try",
                          "--compress-strings=no", "--compress-pos=no",
                          f"--callgrind-out-file={directory}/{name}", str(program), *arguments],
                         environment, seconds)
        dumps = [read_dumps(Path(directory), rank, program) for rank in range(ranks)]
    measurements = {}
    for label, counts in re.findall(r"^measured (\S+) (.*)", output, re.MULTILINE):
        # The target of a put makes no call.
        if not dumps[0].get(label) or not all(label in dump for dump in dumps):
            raise Failure(f"callgrind counted nothing for {label}:\n{output}")
        measurements[label] = Measurement(parse_counts(counts), [dump[label] for dump in dumps])
    return measurements, output
