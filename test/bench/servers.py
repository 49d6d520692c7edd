"""What a server meets: threads, bulk beside small messages, quiet times and many connections."""

from functools import partial
from statistics import median

from programs import Figures
from report import Table, duration, times
from speed import ADAPTERS, MIB, Setup

FEW, MANY = 200, 2000
IN_TURN_TARGET = 5e-6


def add_adapter(setup: Setup, table: Table, adapter: str) -> None:
    figures = partial(setup.dapple.figures, adapter=adapter)

    def runs(benchmark: str, share: float, size: int = 8) -> list[Figures]:
        seconds = share * setup.seconds
        return [figures(benchmark, size=size, seconds=seconds) for _ in range(setup.few_repeats)]

    def add(work: str, against: str, results: list[Figures], *keys: str, at_most: float) -> None:
        ours, theirs = (median(run[key] for run in results) for key in keys)
        ratio = median(run[keys[0]] / run[keys[1]] for run in results)
        verdict = table.target(f"at most {times(at_most)}", ratio <= at_most)
        title = f"{adapter}: {work}"
        table.add(title, duration(ours), against, duration(theirs), times(ratio), verdict)

    work = "a message, with two threads in one IA"
    add(work, "an IA each", runs("two-threads", 1.5), "together", "apart", at_most=1 / 0.85)
    work = "a round trip beside 8 MiB writes in its IA"
    add(work, "in another IA", runs("beside-bulk", 2, 8 * MIB), "together", "apart", at_most=4)
    work = "CPU for one message each millisecond"
    add(work, "a blocking socket", runs("idle-cost", 2), "dat", "socket", at_most=4)
    work = "a round trip on a core that also computes"
    add(work, "a blocking socket", runs("hogged-core", 2), "dat", "socket", at_most=3)

    def crowds() -> Figures:
        few, many = (figures("busy", count=count, seconds=setup.seconds) for count in (FEW, MANY))
        return {"few": few["all_busy"], "many": many["all_busy"], "in_turn": few["in_turn"]}

    results = [crowds() for _ in range(setup.few_repeats)]
    work = f"CPU for a round trip, {MANY:,} connections busy"
    add(work, f"{FEW} busy", results, "many", "few", at_most=3)
    in_turn = median(run["in_turn"] for run in results)
    verdict = ""
    if adapter == "shm":
        verdict = table.target(f"at most {duration(IN_TURN_TARGET)}", in_turn <= IN_TURN_TARGET)
    work = f"{adapter}: CPU for a round trip, {FEW} connections in turn"
    table.add(work, duration(in_turn), "", "", "", verdict)


def servers(setup: Setup) -> Table:
    table = Table(("Work", "Time", "Against", "Its time", "Ratio", "Target"))
    for adapter in ADAPTERS:
        add_adapter(setup, table, adapter)
    return table
