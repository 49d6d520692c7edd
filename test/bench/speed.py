"""Dapple against UCX, libfabric and the machine's floors, in interleaved runs."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median

import plot
from programs import BenchError, Dapple, Libfabric, Peer, Ucx
from report import Table, amount, bandwidth, duration, rate, times

MIB = 2**20
ADAPTERS = ("tcp", "shm")
Run = Callable[[], float]  # gives seconds for one operation


@dataclass
class Setup:
    dapple: Dapple
    peers: list[Peer]
    plots: Path | None
    repeats: int
    seconds: float
    # By adapter, benchmark and size, for the README.
    headlines: dict[tuple[str, str, int], list["Outcome"]] = field(default_factory=dict)

    @property
    def few_repeats(self) -> int:
        """For what takes long."""
        return (self.repeats + 1) // 2

    @property
    def many_repeats(self) -> int:
        """For shm, whose speed jumps whenever a virtual machine's host moves its cores."""
        return 3 * self.repeats


@dataclass
class Rival:
    name: str
    test: str
    run: Run
    is_floor: bool = False
    # One that is slow to start is run three times at most, and only once if it then takes this
    # many times our time.
    settled_at: float = math.inf


@dataclass
class Outcome:
    rival: Rival
    ours: float
    theirs: float
    speed_up: float  # the median of the repeats' ratios, each from neighbouring runs


def race(ours: Run, rivals: list[Rival], repeats: int) -> list[Outcome]:
    """Gives one outcome for each rival's name: that of its best test."""
    runs = [ours, *(rival.run for rival in rivals)]
    results: list[list[float]] = [[] for _ in runs]

    def is_settled(index: int) -> bool:
        limit = rivals[index - 1].settled_at
        if limit < math.inf and len(results[index]) == 3:
            return True
        return results[index][0] > limit * results[0][0]

    for repeat in range(repeats):
        # Forwards, then backwards, so that a drift in the machine favours nobody.
        for index in sorted(range(len(runs)), reverse=repeat % 2 == 1):
            if repeat == 0 or index == 0 or not is_settled(index):
                results[index].append(runs[index]())
    best: dict[str, Outcome] = {}
    for rival, theirs in zip(rivals, results[1:], strict=True):
        speed_up = median(their / our for their, our in zip(theirs, results[0], strict=False))
        if rival.name not in best or speed_up < best[rival.name].speed_up:
            best[rival.name] = Outcome(rival, median(results[0]), median(theirs), speed_up)
    return list(best.values())


def versus(ours: Run, other: Run, repeats: int) -> Outcome:
    return race(ours, [Rival("", "", other)], repeats)[0]


def own_run(
    setup: Setup,
    benchmark: str,
    adapter: str,
    *options: str,
    size: int = 8,
    share: float = 1,
    env: dict[str, str] | None = None,
) -> Run:
    """`share` is the run's length, as a part of the usual one."""
    figures, seconds = setup.dapple.figures, share * setup.seconds
    return lambda: figures(benchmark, adapter, *options, size=size, seconds=seconds, env=env)[
        "seconds"
    ]


def peer_tests(peer: Peer, benchmark: str, adapter: str) -> list[str]:
    if isinstance(peer, Libfabric) and benchmark == "latency":
        return ["shm"] if adapter == "shm" else ["tcp", "net"]
    if not isinstance(peer, Ucx):
        return []
    if benchmark == "latency":
        return ["tag_lat", "ucp_am_lat"]
    # On shm, UCX's put and get use memory that it allocated and mapped into both processes, so
    # they are a memcpy. Only tag_bw moves bytes between two private heaps.
    on_tcp = {"write": "ucp_put_bw", "read": "ucp_get"} if adapter == "tcp" else {}
    return [on_tcp.get(benchmark, "tag_bw")]


FLOORS = {
    ("tcp", "latency"): ("bare socket", "socket-latency"),
    ("tcp", "send"): ("bare socket", "socket-send"),
    ("shm", "latency"): ("bare cache line", "cache-line"),
    ("shm", "send"): ("one core's memcpy", "memcpy"),
}


def contest(setup: Setup, benchmark: str, adapter: str, size: int, in_sweep: bool) -> list[Outcome]:
    share, repeats = (SWEEP_SHARE, setup.few_repeats) if in_sweep else (1, setup.repeats)
    if adapter == "shm":
        share, repeats = SHM_SHARE, setup.many_repeats
    settled_at = SETTLED_AT[adapter] if in_sweep or adapter == "shm" else math.inf
    rivals = [
        Rival(
            peer.name,
            test,
            partial(peer.seconds_each, adapter, test, size, share * setup.seconds),
            settled_at=settled_at if isinstance(peer, Libfabric) else math.inf,
        )
        for peer in setup.peers
        for test in peer_tests(peer, benchmark, adapter)
    ]
    name, floor = FLOORS[adapter, "latency" if benchmark == "latency" else "send"]
    rivals.append(Rival(name, "", own_run(setup, floor, adapter, size=size, share=share / 2), True))
    return race(own_run(setup, benchmark, adapter, size=size, share=share), rivals, repeats)


def figure(benchmark: str, size: int, seconds: float) -> str:
    if benchmark == "latency":
        return duration(seconds)
    return rate(seconds) if size <= 64 else bandwidth(size, seconds)


TITLES = {"latency": "send latency", "send": "send", "write": "RDMA write", "read": "RDMA read"}
TARGETS = {
    "tcp": {
        ("latency", 8): 1.05,
        ("send", 8): 10,
        ("send", MIB): 1,
        ("write", MIB): 1,
        ("read", MIB): 1,
    },
    "shm": {
        ("latency", 8): 1.15,
        ("send", 8): 1.3,
        ("send", MIB): 1.6,
        ("write", MIB): 1.6,
        ("read", MIB): 1.6,
    },
}
SHM_SIZES = [2**power for power in range(3, 23)]
SWEEP_SHARE = 0.25
SHM_SHARE = 0.15
# For libfabric, which takes 0.7 s to start. The sweep on tcp has no target to decide.
SETTLED_AT = {"shm": 2, "tcp": 0}


def compare(setup: Setup, adapter: str, measures: list[tuple[str, int]]) -> Table:
    table = Table(("Measure", "Dapple", "Against", "Its figure", "Speed-up", "Target"))
    for benchmark, size in measures:
        outcomes = contest(setup, benchmark, adapter, size, in_sweep=False)
        setup.headlines[adapter, benchmark, size] = outcomes
        target = TARGETS[adapter].get((benchmark, size))
        lead = f"{amount(size)} {TITLES[benchmark]}", figure(benchmark, size, outcomes[0].ours)
        for outcome in outcomes:
            rival = outcome.rival
            if rival.is_floor and (adapter, benchmark, size) == ("shm", "send", 8):
                continue  # copying 8 bytes within one core is no floor for a message
            verdict = ""
            if target and not rival.is_floor:
                verdict = table.at_least(target, outcome.speed_up)
            table.add(
                *lead,
                f"{rival.name} {rival.test}".strip(),
                figure(benchmark, size, outcome.theirs),
                times(outcome.speed_up),
                verdict,
            )
            lead = "", ""
    return table


def headline(setup: Setup, adapter: str) -> Table:
    return compare(setup, adapter, list(TARGETS[adapter]))


def summary(setup: Setup) -> Table | None:
    """The README's table, if its sections have been measured."""
    measures = [("latency", 8), ("send", 8), ("send", MIB)]
    keys = [(adapter, *measure) for adapter in ("shm", "tcp") for measure in measures]
    if not all(key in setup.headlines for key in keys):
        return None
    table = Table(("", "Dapple", *(f"Over {peer.name}" for peer in setup.peers)))
    for adapter, benchmark, size in keys:
        outcomes = setup.headlines[adapter, benchmark, size]
        speed_ups = {each.rival.name: times(each.speed_up) for each in outcomes}
        kind = "" if benchmark == "latency" else " rate" if size == 8 else " bandwidth"
        table.add(
            f"{adapter}, {amount(size)} {TITLES[benchmark]}{kind}",
            figure(benchmark, size, outcomes[0].ours),
            *(speed_ups.get(peer.name, "") for peer in setup.peers),
        )
    return table


def crc(setup: Setup) -> Table:
    with_crc, without = (
        own_run(setup, "send", "tcp", size=MIB, env={"DAPL_TCP_CRC": value}) for value in "10"
    )
    outcome = versus(with_crc, without, setup.repeats)
    table = Table(("Measure", "With CRC", "Without", "Of the bandwidth without", "Target"))
    table.terminal_only += ("Without",)
    table.add(
        "1 MiB send",
        bandwidth(MIB, outcome.ours),
        bandwidth(MIB, outcome.theirs),
        times(outcome.speed_up),
        table.at_least(0.75, outcome.speed_up),
    )
    return table


def draw(path: Path, adapter: str, benchmark: str, results: dict[int, list[Outcome]]) -> None:
    series: plot.Series = {}
    for size, outcomes in results.items():
        each_time = {"Dapple": outcomes[0].ours} | {
            each.rival.name: each.theirs for each in outcomes
        }
        for name, seconds in each_time.items():
            value = seconds * 1e6 if benchmark == "latency" else size / seconds / 1e9
            series.setdefault(name, {})[size] = value
    if benchmark == "latency":
        path.write_text(plot.svg(f"{adapter}: send latency (lower is better)", "µs", series))
    else:
        path.write_text(plot.svg(f"{adapter}: send bandwidth (higher is better)", "GB/s", series))


Sweep = dict[int, list[Outcome]]  # by size


def sweep_table(latencies: Sweep, bandwidths: Sweep, target: float | None) -> Table:
    def of_peers(outcomes: list[Outcome]) -> list[Outcome]:
        return [each for each in outcomes if not each.rival.is_floor]

    def heads(title: str, results: Sweep) -> list[str]:
        return [title, *(f"{title} over {each.rival.name}" for each in of_peers(results[8]))]

    table = Table(
        ("Size", *heads("Latency", latencies), *heads("Bandwidth", bandwidths), "Target"),
        terminal_only=("Latency", "Bandwidth", "Target"),
    )
    for size in latencies:
        latency, stream = (
            [each.speed_up for each in of_peers(results[size])]
            for results in (latencies, bandwidths)
        )
        table.add(
            amount(size),
            duration(latencies[size][0].ours),
            *map(times, latency),
            bandwidth(size, bandwidths[size][0].ours),
            *map(times, stream),
            table.at_least(target, min(latency + stream)) if target and latency + stream else "",
        )
    return table


def sweep(setup: Setup, adapter: str) -> Table:
    """Every power of two on shm, which has a target for each; every power of eight on tcp."""
    sizes = SHM_SIZES if adapter == "shm" else SHM_SIZES[::3]

    def results(benchmark: str, title: str) -> Sweep:
        found = {size: contest(setup, benchmark, adapter, size, in_sweep=True) for size in sizes}
        if setup.plots:
            draw(setup.plots / f"{adapter}-{title}.svg", adapter, benchmark, found)
        return found

    target = 1 if adapter == "shm" else None
    return sweep_table(results("latency", "latency"), results("send", "bandwidth"), target)


def touching_sweep(setup: Setup) -> Table:
    """On shm, with the sender writing each message and the receiver reading it."""
    ucx = next((peer for peer in setup.peers if isinstance(peer, Ucx)), None)
    if not ucx:
        raise BenchError("it needs UCX")
    name, program = ucx.name, ucx.start_touching(setup.dapple)

    def theirs(benchmark: str, size: int) -> float:
        program.tell(f"{benchmark} {size} {SHM_SHARE * setup.seconds}")
        return float(json.loads(program.answer("{"))["seconds"])

    def results(benchmark: str) -> Sweep:
        return {
            size: race(
                own_run(setup, benchmark, "shm", size=size, share=SHM_SHARE),
                [Rival(name, "", partial(theirs, benchmark, size))],
                setup.many_repeats,
            )
            for size in SHM_SIZES
        }

    return sweep_table(results("latency-touch"), results("send-touch"), 1)
