"""Dapple against UCX, libfabric and the machine's floors, in interleaved runs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import plot
from programs import Dapple, Libfabric, Peer, Ucx
from report import Table, amount, bandwidth, duration, rate

MIB = 2**20
CACHE_LINE = 64
# Its receiver is handed a pointer into UCX's buffer, and never reads what is there.
UNREAD = "ucp_am_lat"
Run = Callable[[], float]  # gives seconds for one operation


@dataclass
class Setup:
    dapple: Dapple
    peers: list[Peer]
    doc: Path
    repeats: int
    seconds: float


@dataclass
class Rival:
    name: str
    test: str
    run: Run
    is_floor: bool = False


@dataclass
class Outcome:
    rival: Rival
    ours: float
    theirs: float
    speed_up: float  # the median of the repeats' ratios, each from neighbouring runs


def race(ours: Run, rivals: list[Rival], repeats: int) -> list[Outcome]:
    """Gives one outcome for each rival's name: that of its best test."""
    runs = [ours, *(rival.run for rival in rivals)]
    times: list[list[float]] = [[] for _ in runs]
    for repeat in range(repeats):
        # Forwards, then backwards, so that a drift in the machine favours nobody.
        for index in sorted(range(len(runs)), reverse=repeat % 2 == 1):
            times[index].append(runs[index]())
    best: dict[str, Outcome] = {}
    for rival, theirs in zip(rivals, times[1:], strict=True):
        speed_up = median(their / our for their, our in zip(theirs, times[0], strict=True))
        if rival.name not in best or speed_up < best[rival.name].speed_up:
            best[rival.name] = Outcome(rival, median(times[0]), median(theirs), speed_up)
    return list(best.values())


def own_run(setup: Setup, benchmark: str, adapter: str, size: int, seconds: float) -> Run:
    return lambda: setup.dapple.figures(benchmark, adapter, size=size, seconds=seconds)["seconds"]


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


def contest(
    setup: Setup, benchmark: str, adapter: str, size: int, seconds: float, repeats: int
) -> list[Outcome]:
    def name_of(peer: Peer, test: str) -> str:
        return UNREAD if test == UNREAD and adapter == "shm" and size > CACHE_LINE else peer.name

    rivals = [
        Rival(name_of(peer, test), test, partial(peer.seconds_each, adapter, test, size, seconds))
        for peer in setup.peers
        for test in peer_tests(peer, benchmark, adapter)
    ]
    name, floor = FLOORS[adapter, "latency" if benchmark == "latency" else "send"]
    rivals.append(Rival(name, "", own_run(setup, floor, adapter, size, seconds / 2), True))
    return race(own_run(setup, benchmark, adapter, size, seconds), rivals, repeats)


def figure(benchmark: str, size: int, seconds: float) -> str:
    if benchmark == "latency":
        return duration(seconds)
    return rate(seconds) if size <= 64 else bandwidth(size, seconds)


TITLES = {"latency": "send latency", "send": "send", "write": "RDMA write", "read": "RDMA read"}
TARGETS = {
    "tcp": {
        ("latency", 8): 1.05,
        ("send", 8): 10,
        ("send", MIB): 0.95,
        ("write", MIB): 1,
        ("read", MIB): 1,
    },
    "shm": {
        ("latency", 8): 1.15,
        ("send", 8): 1.3,
        ("send", MIB): 1.4,
        ("write", MIB): 1.4,
        ("read", MIB): 1.4,
    },
}
SWEEP_TARGET = 0.95


def compare(setup: Setup, adapter: str, measures: list[tuple[str, int]]) -> Table:
    table = Table(("Measure", "Dapple", "Against", "Its figure", "Speed-up", "Target"))
    for benchmark, size in measures:
        outcomes = contest(setup, benchmark, adapter, size, setup.seconds, setup.repeats)
        target = TARGETS[adapter].get((benchmark, size))
        lead = f"{amount(size)} {TITLES[benchmark]}", figure(benchmark, size, outcomes[0].ours)
        for outcome in outcomes:
            rival = outcome.rival
            if rival.is_floor and (adapter, benchmark, size) == ("shm", "send", 8):
                continue  # copying 8 bytes within one core is no floor for a message
            verdict = ""
            if target and not rival.is_floor:
                verdict = table.target(f"{target}x", outcome.speed_up >= target)
            table.add(
                *lead,
                f"{rival.name} {rival.test}".strip().removeprefix(f"{UNREAD} "),
                figure(benchmark, size, outcome.theirs),
                f"{outcome.speed_up:.2f}x",
                verdict,
            )
            lead = "", ""
    return table


def headline(setup: Setup, adapter: str) -> Table:
    return compare(setup, adapter, list(TARGETS[adapter]))


def draw(path: Path, adapter: str, benchmark: str, results: dict[int, list[Outcome]]) -> None:
    series: plot.Series = {}
    for size, outcomes in results.items():
        times = {"Dapple": outcomes[0].ours} | {each.rival.name: each.theirs for each in outcomes}
        times.pop(UNREAD, None)
        for name, seconds in times.items():
            value = seconds * 1e6 if benchmark == "latency" else size / seconds / 1e9
            series.setdefault(name, {})[size] = value
    if benchmark == "latency":
        path.write_text(plot.svg(f"{adapter}: send latency (lower is better)", "µs", series))
    else:
        path.write_text(plot.svg(f"{adapter}: send bandwidth (higher is better)", "GB/s", series))


def sweep(setup: Setup, adapter: str) -> Table:
    """Every power of two on shm, which has a target for each; every power of eight on tcp."""
    sizes = [2**power for power in range(3, 23, 1 if adapter == "shm" else 3)]
    repeats = (setup.repeats + 1) // 2
    table = Table(("Size",))
    cells: dict[int, list[str]] = {size: [] for size in sizes}

    def verdict(outcomes: list[Outcome], name: str) -> str:
        for each in outcomes:
            if each.rival.name == name:
                has_target = adapter == "shm" and name != UNREAD
                missed = has_target and not table.count(each.speed_up >= SWEEP_TARGET)
                return f"**{each.speed_up:.2f}x**" if missed else f"{each.speed_up:.2f}x"
        return ""

    for benchmark, title in (("latency", "Latency"), ("send", "Bandwidth")):
        results = {
            size: contest(setup, benchmark, adapter, size, setup.seconds / 4, repeats)
            for size in sizes
        }
        draw(setup.doc / f"{adapter}-{title.lower()}.svg", adapter, benchmark, results)
        names = sorted(each.rival.name for each in results[sizes[-1]] if not each.rival.is_floor)
        table.columns += (title, *names)
        for size, outcomes in results.items():
            ours = outcomes[0].ours
            shown = duration(ours) if benchmark == "latency" else bandwidth(size, ours)
            cells[size] += [shown, *(verdict(outcomes, name) for name in names)]
    for size in sizes:
        table.add(amount(size), *cells[size])
    return table


def waiting(setup: Setup) -> Table:
    """The other ways for a consumer to learn that a message has come."""
    table = Table(("Measure", "tcp", "shm", "Target"))

    def run(benchmark: str, adapter: str, size: int = 8) -> Run:
        return own_run(setup, benchmark, adapter, size, setup.seconds)

    for benchmark, title in (
        ("write-dequeue", "8 B RDMA write seen in memory, dequeues between looks"),
        ("write-spin", "8 B RDMA write seen in memory, no call between looks"),
    ):
        runs = (run(benchmark, adapter) for adapter in TARGETS)
        times = (median(each() for _ in range(setup.repeats)) for each in runs)
        table.add(title, *map(duration, times), "")

    tcp, shm = (
        race(
            run("upcall-latency", adapter),
            [Rival("wait", "", run("wait-latency", adapter))],
            setup.repeats,
        )[0]
        for adapter in TARGETS
    )
    table.add("8 B send, dat_evd_wait", duration(tcp.theirs), duration(shm.theirs), "")
    table.add(
        "8 B send, kDAPL upcall",
        *(f"{duration(each.ours)} ({1 / each.speed_up:.2f}x wait)" for each in (tcp, shm)),
        table.target("1.25x at most on tcp", 1 / tcp.speed_up <= 1.25),
    )

    on_tcp = Rival("tcp", "", run("all-to-all", "tcp", 1024))
    (crowd,) = race(run("all-to-all", "shm", 1024), [on_tcp], setup.repeats)
    table.add(
        "1 KiB all-to-all, 16 ranks on 2 cores",
        duration(crowd.theirs),
        duration(crowd.ours),
        table.target("shm no slower", crowd.speed_up >= 1),
    )
    return table
