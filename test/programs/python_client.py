"""Uses MPI as a Python program does, through mpi4py. Every rank checks what it receives."""

import random
from array import array
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from mpi4py import MPI

WORLD = MPI.COMM_WORLD
RANK, SIZE = WORLD.Get_rank(), WORLD.Get_size()
LEFT, RIGHT = (RANK - 1) % SIZE, (RANK + 1) % SIZE
LENGTHS = (0, 1, 33, 4096, 9000, 70_000, 1_200_000)


def expect(what: str, got: object, wanted: object) -> None:
    if got != wanted:
        raise AssertionError(f"rank {RANK}, {what}: got {got!r:.80}, expected {wanted!r:.80}")


def payload(sender: int, length: int) -> bytes:
    return random.Random(length * SIZE + sender).randbytes(length)


def record(sender: int, length: int) -> dict[str, object]:
    return {"sender": sender, "data": payload(sender, length)}


def send_records(tag: int) -> list[MPI.Request]:
    return [WORLD.isend(record(RANK, length), RIGHT, tag) for length in LENGTHS]


def pickled_messages(tag: int = 1) -> None:
    sends = send_records(tag)
    for length in LENGTHS:
        expect(f"record of {length}", WORLD.recv(source=LEFT, tag=tag), record(LEFT, length))
    MPI.Request.Waitall(sends)


def buffer_messages() -> None:
    status = MPI.Status()
    for send in (WORLD.Isend, WORLD.Issend):
        for length in LENGTHS:
            sent, received = payload(RANK, length), bytearray(length + 8)
            receive = WORLD.Irecv(received, MPI.ANY_SOURCE, MPI.ANY_TAG)
            send(sent, RIGHT, length).Wait()
            receive.Wait(status)
            envelope = status.Get_source(), status.Get_tag(), status.Get_count()
            expect("envelope", envelope, (LEFT, length, length))
            expect(f"buffer of {length}", received, payload(LEFT, length) + bytes(8))


def matched_probes() -> None:
    """Claims every message, then receives them last to first."""
    sends = send_records(tag=2)
    claimed: list[MPI.Message] = []
    while len(claimed) < len(LENGTHS):
        probe = WORLD.mprobe if len(claimed) % 2 else WORLD.improbe
        if (message := probe(MPI.ANY_SOURCE, 2)) is not None:
            claimed.append(message)
    expect("probe for claimed messages", WORLD.iprobe(LEFT, 2), False)
    for length in reversed(LENGTHS):
        expect(f"claimed record of {length}", claimed.pop().recv(), record(LEFT, length))
    MPI.Request.Waitall(sends)


def cancelled_receive() -> None:
    status, untouched = MPI.Status(), bytearray(64)
    receive = WORLD.Irecv(untouched, LEFT, 3)
    receive.Cancel()
    receive.Wait(status)
    expect("cancelled", status.Is_cancelled(), True)
    WORLD.Barrier()
    expect("the next message", WORLD.sendrecv(RANK, RIGHT, 3, source=LEFT, recvtag=3), LEFT)
    expect("the cancelled buffer", untouched, bytes(64))


def threads() -> None:
    expect("thread level", MPI.Query_thread(), MPI.THREAD_MULTIPLE)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(pickled_messages, (10, 11, 12)))


def collectives() -> None:
    ranks = range(SIZE)
    for root in ranks:
        expect("bcast", WORLD.bcast(record(RANK, 70_000), root), record(root, 70_000))
    expect("allgather", WORLD.allgather(record(RANK, 9000)), [record(r, 9000) for r in ranks])
    received = WORLD.alltoall([payload(RANK, 20_000 * r) for r in ranks])
    expect("alltoall", received, [payload(r, 20_000 * RANK) for r in ranks])
    values = array("q", range(RANK, RANK + 50_000))
    sums = array("q", values)
    WORLD.Allreduce(MPI.IN_PLACE, sums, MPI.SUM)
    WORLD.Iallreduce(MPI.IN_PLACE, values, MPI.SUM).Wait()
    expect("Iallreduce", values, array("q", (SIZE * i + sum(ranks) for i in range(len(values)))))
    expect("Allreduce", sums, values)


def window() -> None:
    length, counter_at = 70_000, 70_000
    exposed = bytearray(length + 8)
    memory = MPI.Win.Create(exposed, comm=WORLD)
    fetched, ticket = bytearray(length), array("q", [-1])
    sent, one = payload(RANK, length), array("q", [1])
    memory.Fence()
    memory.Put(sent, RIGHT)
    memory.Fence()
    memory.Get(fetched, LEFT)
    memory.Fence(MPI.MODE_NOSUCCEED)
    expect("put", exposed[:length], payload(LEFT, length))
    expect("get", fetched, payload((RANK - 2) % SIZE, length))
    memory.Lock(0, MPI.LOCK_SHARED)
    memory.Fetch_and_op(one, ticket, 0, counter_at, MPI.SUM)
    memory.Unlock(0)
    expect("tickets", sorted(WORLD.allgather(ticket[0])), list(range(SIZE)))
    memory.Free()


def main() -> None:
    checks: list[Callable[[], None]] = [pickled_messages, buffer_messages, matched_probes,
                                        cancelled_receive, threads, collectives, window]
    for check in checks:
        check()
        WORLD.Barrier()
    print(f"rank {RANK}: {len(checks)} checks passed\n", end="")


if __name__ == "__main__":
    main()
