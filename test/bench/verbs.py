"""The verbs provider against OpenFabrics uDAPL, on Soft-RoCE in the guest."""

import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median

from programs import BenchError
from report import Table, digits, rate
from speed import Setup

HERE = Path(__file__).resolve().parent
ROUND_TRIPS = 200
CONNECTIONS = 100
# Single runs of dtestcm differ by half, far more than those of any other program.
RUNS_PER_REPEAT = 5
DRIVER = re.compile(r"/lib(rxe|ibverbs)[-.]")
# Valgrind runs one thread at a time, so a lock's holder can stand still while another spins.
WAITING = re.compile(r"Lock::(lock_contended|try_lock_until|wake_sleeper)|^syscall$")
SIDES = ("dapple", "openfabrics")


def library_instructions(profile: str) -> Counter[str]:
    """Instructions by function in a callgrind profile, less all that the device's driver does."""
    counts: Counter[str] = Counter()
    place = {"ob": "", "fn": "", "cob": ""}
    is_call = False
    for line in profile.splitlines():
        key, _, value = line.partition("=")
        if key in place:
            place[key] = value
        elif key == "calls":
            is_call = True
        elif line[:1].isdigit():
            cost = int([*line.split(), "0"][1])
            in_driver = bool(DRIVER.search(place["ob"]))
            if not is_call:
                counts["(driver)" if in_driver else place["fn"]] += cost
            elif DRIVER.search(place["cob"]) and not in_driver:
                counts["(driver)"] -= cost  # all of the call, with the driver's use of libc
            if is_call:
                place["cob"] = ""
            is_call = False
    return counts


def instructions(results: Path, side: str) -> float:
    profiles = sorted(results.glob(f"{side}.callgrind.*"))
    counts: Counter[str] = Counter()
    for profile in profiles:
        counts.update(library_instructions(profile.read_text()))
    if counts.total() <= 0:
        raise BenchError(f"callgrind counted nothing for {side}")
    working = sum(cost for function, cost in counts.items() if not WAITING.search(function))
    return working / (2 * ROUND_TRIPS)


def connect_seconds(results: Path, side: str) -> list[float]:
    times = []
    for log in sorted(results.glob(f"{side}.dtestcm.*")):
        text = log.read_text()
        found = re.search(r"Connections:\s+([\d.]+) usec", text)
        if not found or "Test Complete" not in text or "Error" in text:
            raise BenchError(f"dtestcm failed on {side}:\n{text[-600:]}")
        times.append(float(found[1]) / 1e6)
    return times


def verbs(setup: Setup) -> Table:
    build = setup.dapple.build
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder)
        command = [HERE.parent / "guest" / "run", "--output", results, HERE / "in-guest"]
        command += [setup.dapple.program("latency"), build / "dat"]
        command += [build / "test" / "verbs" / "libverbs-as-card.so"]
        counts = (ROUND_TRIPS, CONNECTIONS, RUNS_PER_REPEAT * setup.repeats)
        status = subprocess.run([*map(str, (*command, *counts))], check=False).returncode
        if status != 0:
            raise BenchError(f"the guest ended with status {status}")
        our_count, their_count = (instructions(results, side) for side in SIDES)
        ours, theirs = (connect_seconds(results, side) for side in SIDES)

    table = Table(("Measure", "Dapple", "OpenFabrics", "Ratio", "Target"))
    ratio = our_count / their_count
    table.add(
        "instructions for a send and a receive, as on a card",
        digits(our_count),
        digits(their_count),
        f"{ratio:.2f}x",
        table.target("at most 0.9x", ratio <= 0.9),
    )
    ratio = median(their / our for our, their in zip(ours, theirs, strict=True))
    table.add(
        "dtestcm connections",
        rate(median(ours)),
        rate(median(theirs)),
        f"{ratio:.2f}x",
        table.target("at least 1x", ratio >= 1),
    )
    return table
