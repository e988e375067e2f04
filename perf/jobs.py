"""What the benchmark drivers share: finding a build, running a job, and failing clearly."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

SECONDS_TO_END_RANKS = 10


class Failure(Exception):
    """A cause and its fix, for the user."""


class Timeout(Failure):
    """A job that was ended for taking too long."""


def load_environment(build: Path) -> dict[str, str]:
    """The environment in which Open MPI finds the components of a build."""
    script = build / "build-env.sh"
    if not script.is_file():
        raise Failure(f"there is no build in {build}. "
                      "Fix: run scripts/quickstart, or give --build.")
    listing = subprocess.run(["sh", "-ac", '. "$0" && env -0', script], check=True,
                             stdout=subprocess.PIPE).stdout
    entries = (os.fsdecode(entry).partition("=") for entry in listing.split(b"\0") if entry)
    return {name: value for name, _, value in entries}


def stop(job: subprocess.Popen[str]) -> None:
    job.terminate()  # unlike a kill, this lets mpirun end its ranks
    try:
        job.wait(SECONDS_TO_END_RANKS)
    except subprocess.TimeoutExpired:
        job.kill()


def run_job(command: list[str], environment: dict[str, str], seconds: int) -> str:
    with subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as job:
        try:
            output, _ = job.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            stop(job)
            raise Timeout(f"no result in {seconds} s from: {shlex.join(command)}") from None
    if job.returncode != 0:
        raise Failure(f"this failed: {shlex.join(command)}\n{output}")
    return output


def positive(text: str) -> int:
    if not re.fullmatch(r"[1-9]\d*", text):
        raise argparse.ArgumentTypeError(f"got '{text}'. Fix: give a number from 1 up.")
    return int(text)


def add_build_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--build", type=Path, metavar="DIR", help="the build to measure (build/)",
                        default=os.environ.get("BUILD_DIR", Path(__file__).parent.parent / "build"))


def run_main(main: Callable[[], None]) -> None:
    try:
        main()
    except Failure as failure:
        sys.exit(f"{Path(sys.argv[0]).name}: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
