"""Instructions for one 8-byte operation on shm, which do not depend on the machine's noise."""

import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

from programs import DEFAULT_ADAPTERS, BenchError, output_of
from report import Table, digits, times
from speed import Setup

OPERATIONS = 16_000
PATHS = {
    "send": ("send and receive", 520),
    "srq": ("the same through an SRQ", 600),
    "cno": ("the same with a CNO attached", 600),
    "write": ("RDMA write", 520),
    "read": ("RDMA read", 900),
}
OLD_FRONT_TARGET = 1.15


def count(setup: Setup, version: str) -> dict[str, float]:
    dumps: dict[str, list[float]] = {path: [] for path in PATHS}
    with tempfile.TemporaryDirectory() as folder:
        command = ["valgrind", "--tool=callgrind", "--fair-sched=yes"]
        command += [f"--callgrind-out-file={folder}/dump"]
        command += [str(setup.dapple.folder / f"dapple-cost-{version}"), "shm", str(OPERATIONS)]
        output_of(command, DEFAULT_ADAPTERS, 300)
        for dump in Path(folder).glob("dump.*"):
            text = dump.read_text()
            path = re.search(r"^desc: Trigger: Client Request: (\w+)", text, re.MULTILINE)
            total = re.search(r"^totals: (\d+)", text, re.MULTILINE)
            if path and total:
                dumps[path[1]].append(int(total[1]) / OPERATIONS)
    if not all(dumps.values()):
        raise BenchError(f"callgrind left out a path of DAT {version}")
    return {path: median(counts) for path, counts in dumps.items()}


def instructions(setup: Setup) -> Table:
    with ThreadPoolExecutor() as pool:
        new, old = pool.map(partial(count, setup), ("2.0", "1.2"))
    table = Table(("Path", "DAT 2.0", "Target", "DAT 1.2", "1.2 over 2.0", "Target"))
    for path, (title, target) in PATHS.items():
        ratio = old[path] / new[path]
        table.add(
            title,
            digits(new[path]),
            table.target(f"at most {target}", new[path] <= target),
            digits(old[path]),
            times(ratio),
            table.at_most(OLD_FRONT_TARGET, ratio),
        )
    return table
