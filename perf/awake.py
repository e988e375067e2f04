"""Keeping a guest's CPUs busy between runs, since a hypervisor places an idle one anew."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
from collections.abc import Iterator


def spin(cpu: int, parent: int) -> None:
    os.sched_setaffinity(0, {cpu})
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    while os.getppid() == parent:
        pass


@contextlib.contextmanager
def cpus_kept_awake() -> Iterator[None]:
    context = multiprocessing.get_context("fork")
    spinners = [context.Process(target=spin, args=(cpu, os.getpid()), daemon=True)
                for cpu in os.sched_getaffinity(0)]
    for spinner in spinners:
        spinner.start()
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.terminate()
