"""The other ways for a consumer to learn that data has come."""

from functools import partial

from report import Table, duration, times
from speed import ADAPTERS, Run, Setup, own_run, versus

WRITES = {
    "write-dequeue": "dequeues between looks",
    "write-spin": "no call between looks",
    "write-burst": "no call, after 32 dequeues",
}
# The yardstick of each write's latency, and the most that it may take over that.
YARDSTICKS = {
    ("shm", "write-dequeue"): ("latency", 1.3),
    ("shm", "write-spin"): ("vm-write", 3),
    ("shm", "write-burst"): ("vm-write", 6),
    ("tcp", "write-dequeue"): ("latency", None),
    ("tcp", "write-spin"): ("latency", None),
    ("tcp", "write-burst"): ("latency", 6),
}
NAMES = {"latency": "a send", "vm-write": "bare process_vm_writev"}


def waiting(setup: Setup) -> Table:
    table = Table(("Measure", "Time", "Against", "Its time", "Ratio", "Target"))
    table.terminal_only += ("Its time",)
    run = partial(own_run, setup)

    def add(title: str, ours: Run, name: str, other: Run, at_most: float | None) -> None:
        outcome = versus(ours, other, setup.repeats + 4)
        ratio = 1 / outcome.speed_up
        verdict = table.at_most(at_most, ratio) if at_most else ""
        table.add(
            title, duration(outcome.ours), name, duration(outcome.theirs), times(ratio), verdict
        )

    for (adapter, write), (yardstick, at_most) in YARDSTICKS.items():
        title = f"{adapter}: 8 B write, {WRITES[write]}"
        add(title, run(write, adapter), NAMES[yardstick], run(yardstick, adapter), at_most)
    for adapter in ADAPTERS:
        wait = run("wait-latency", adapter)
        add(f"{adapter}: 8 B send, dat_evd_wait", wait, "polling", run("latency", adapter), None)
        upcall, at_most = run("upcall-latency", adapter), 1.25 if adapter == "tcp" else None
        add(f"{adapter}: 8 B send, kDAPL upcall", upcall, "dat_evd_wait", wait, at_most)
    on_tcp, on_shm = (run("all-to-all", adapter, size=1024) for adapter in ADAPTERS)
    add("shm: 1 KiB all-to-all, 16 ranks on 2 cores", on_shm, "tcp", on_tcp, 1)
    return table
