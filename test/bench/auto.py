"""The adapter auto against the transport that it chooses, on one host and between two."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from programs import BenchError, output_of
from report import Table, duration, times
from speed import Run, Setup, own_run, versus

INTERFACE = "bench0"
IDLE_CONNECTIONS = 100


@contextmanager
def second_host() -> Iterator[str]:
    """Gives the file of a network namespace that a veth pair joins to this one."""
    if "DAPPLE_BENCH_ISOLATED" not in os.environ:
        raise BenchError("it needs network namespaces of its own")
    holder = ["unshare", "-n", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        if not (process.stdout and process.stdout.readline()):
            raise BenchError("cannot make a network namespace")
        namespace = f"/proc/{process.pid}/ns/net"
        script = f"""
            PATH=$PATH:/sbin
            ip link add {INTERFACE} type veth peer name {INTERFACE} netns {process.pid}
            up='ip link set lo up; ip address add $0/24 dev {INTERFACE}; ip link set {INTERFACE} up'
            sh -ec "$up" 192.0.2.1
            nsenter --net={namespace} sh -ec "$up" 192.0.2.2
            until ip link show {INTERFACE} | grep -q 'state UP'; do sleep 0.01; done
        """
        output_of(["sh", "-ec", script])
        yield namespace


def auto(setup: Setup) -> Table:
    table = Table(("8 B send latency on auto", "Time", "Against", "Its time", "Ratio", "Target"))
    table.terminal_only += ("Its time",)
    latency = partial(own_run, setup, "latency")
    tcp = f"tcp-{INTERFACE}"

    def add(title: str, ours: Run, name: str, other: Run, at_most: float) -> None:
        # The targets are close to 1, so these rows need more runs than the others.
        outcome = versus(ours, other, 2 * setup.repeats - 1)
        ratio = 1 / outcome.speed_up
        figures = duration(outcome.ours), name, duration(outcome.theirs), times(ratio)
        table.add(title, *figures, table.at_most(at_most, ratio))

    with second_host() as namespace:
        add("to this host", latency("auto", "-T", "shm"), "shm", latency("shm"), 1.1)
        idle = "-T", "shm", "-I", tcp, "-n", str(IDLE_CONNECTIONS)
        title = f"the same beside {IDLE_CONNECTIONS} idle tcp connections"
        add(title, own_run(setup, "latency-idle", "auto", *idle), "shm", latency("shm"), 1.1)
        remote = latency("auto", "-T", "tcp", "-N", namespace)
        add("to another network namespace", remote, "tcp", latency(tcp, "-N", namespace), 1.05)
    return table
