"""Work at full size and at a tenth of it, to show that cost grows no faster than the work."""

from collections.abc import Callable
from statistics import median

from programs import Figures
from report import Table, amount, digits, duration, rate, times
from speed import ADAPTERS, MIB, Setup

KIB = 2**10
# Above what the allocator's own caches swing by, and below one leaked block in each cycle.
FLAT_BYTES = 256 * KIB
COLUMNS = ("Work", "Measure", "At a tenth", "In full", "Target")


class Rows:
    """The rows of one piece of work, from runs at a tenth and at full size."""

    def __init__(self, table: Table, work: str, tenth: list[Figures], full: list[Figures]):
        self.table, self.work, self.runs = table, work, (tenth, full)

    def add(
        self,
        measure: str,
        key: str | tuple[str, str],
        show: Callable[[float], str],
        at_most: float | None = None,
    ) -> None:
        """A key names a figure, and two name a ratio."""

        def value(run: Figures) -> float:
            return run[key] if isinstance(key, str) else run[key[0]] / run[key[1]]

        tenth, full = (median(map(value, runs)) for runs in self.runs)
        verdict = ""
        if at_most is not None:
            verdict = self.table.target(f"at most {show(at_most)}", full <= at_most)
        self.table.add(self.work, measure, show(tenth), show(full), verdict)
        self.work = ""

    def add_growth(self) -> None:
        self.add("growth in memory", "bytes", amount, FLAT_BYTES)
        self.add("growth in descriptors", "descriptors", digits, 0)
        self.add("growth in threads", "threads", digits, 0)


def counted(
    setup: Setup, benchmark: str, adapter: str, count: int, repeats: int
) -> tuple[list[Figures], list[Figures]]:
    def runs(each: int) -> list[Figures]:
        figures, seconds = setup.dapple.figures, setup.seconds
        return [figures(benchmark, adapter, count=each, seconds=seconds) for _ in range(repeats)]

    return runs(count // 10), runs(count)


def endpoints(setup: Setup, table: Table, adapter: str) -> None:
    runs = counted(setup, "endpoints", adapter, 10_000, setup.few_repeats)
    rows = Rows(table, f"{adapter}: 10,000 endpoints", *runs)
    rows.add("to connect one and carry data", "set_up", duration)
    rows.add("private memory of an idle one", "private_bytes", amount, 16 * KIB)
    rows.add("growth in threads", "threads", digits, 0)
    rows.add("latency beside them, over latency alone", ("beside", "alone"), times, 1.1)


def connection_cost(setup: Setup, table: Table) -> None:
    tenth, full = (
        [setup.dapple.figures("endpoints", "shm", count=count, rounds=10_000, seconds=0.01)]
        for count in (10, 100)
    )
    rows = Rows(table, "shm: 100 busy connections", tenth, full)
    rows.add("memory of one, both ends together", "both_ends_bytes", amount, 256 * KIB)
    rows.add("descriptors of one, in each process", "descriptors", digits, 1)


def connection_rate(setup: Setup, table: Table) -> None:
    def pair(count: int) -> Figures:
        names = ("connect", "socket-connect")
        return {name: setup.dapple.figures(name, count=count)["seconds"] for name in names}

    tenth, full = ([pair(count) for _ in range(setup.few_repeats)] for count in (500, 5000))
    rows = Rows(table, "tcp: 5,000 connections in turn", tenth, full)
    rows.add("connect, accept and disconnect", "connect", rate)
    rows.add("the same on bare sockets", "socket-connect", rate)
    rows.add("time, over that of bare sockets", ("connect", "socket-connect"), times, 2)


def regions(setup: Setup, table: Table, adapter: str) -> None:
    runs = counted(setup, "regions", adapter, 100_000, setup.few_repeats)
    rows = Rows(table, f"{adapter}: 100,000 regions", *runs)
    rows.add("to register one", "registration", duration)
    rows.add("an RDMA write, over one among 64 regions", ("many", "few"), times, 1.1)


def huge_message(setup: Setup, table: Table, adapter: str) -> None:
    sizes = (2**30 // 80 * 8, 2**30)
    tenth, full = ([setup.dapple.figures("huge", adapter, size=size)] for size in sizes)
    rows = Rows(table, f"{adapter}: one 1 GiB send", tenth, full)
    rows.add("to arrive whole", "seconds", duration)
    rows.add("extra memory at the peak", "bytes", amount, 16 * MIB)


def open_cycles(setup: Setup, table: Table, adapter: str) -> None:
    runs = counted(setup, "cycles", adapter, 10_000, 1)
    rows = Rows(table, f"{adapter}: 10,000 opens and closes", *runs)
    rows.add("one cycle", "seconds", duration)
    rows.add_growth()


def scale(setup: Setup) -> Table:
    table = Table(COLUMNS)
    for work in (endpoints, regions, huge_message, open_cycles):
        for adapter in ADAPTERS:
            work(setup, table, adapter)
    connection_cost(setup, table)
    connection_rate(setup, table)
    return table


def churn(setup: Setup, seconds: float) -> Table:
    table = Table(COLUMNS)
    for adapter in ADAPTERS:
        tenth, full = (
            [setup.dapple.figures("churn", adapter, seconds=each)]
            for each in (seconds / 10, seconds)
        )
        rows = Rows(table, f"{adapter}: {seconds:g} s of traffic and churn", tenth, full)
        rows.add("connections made", "cycles", digits)
        rows.add_growth()
    return table
