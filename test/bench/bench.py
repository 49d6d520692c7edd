#!/usr/bin/env python3
"""Measures Dapple beside UCX and libfabric. doc/performance.md gives the method.

examples:
  ./dev bench                       every section, in about ten minutes
  ./dev bench --write shm shm-sweep two sections, written into doc/performance.md
  ./dev bench --one shm send 65536  one measure against its peers, in a few seconds
"""

import argparse
import os
import platform
import re
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path

import scale
import speed
import verbs
from programs import BenchError, Dapple, Libfabric, Peer, Ucx, output_of, private_network
from report import Table, fill

TOP = Path(__file__).resolve().parents[2]
Section = Callable[[speed.Setup], Table]
SECTIONS: dict[str, Section] = {
    "tcp": lambda setup: speed.headline(setup, "tcp"),
    "shm": lambda setup: speed.headline(setup, "shm"),
    "waiting": speed.waiting,
    "shm-sweep": lambda setup: speed.sweep(setup, "shm"),
    "tcp-sweep": lambda setup: speed.sweep(setup, "tcp"),
    "scale": scale.scale,
    "churn": lambda setup: scale.churn(setup, 4),
    "verbs": verbs.verbs,
    "soak": lambda setup: scale.churn(setup, 600),
}
BY_DEFAULT = [name for name in SECTIONS if name != "soak"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("sections", nargs="*", help=f"{' '.join(BY_DEFAULT)}; on request: soak")
    add("--one", nargs=3, metavar=("tcp|shm", "|".join(speed.TITLES), "BYTES"))
    add("--write", action="store_true", help="fill the tables of doc/performance.md")
    add("--strict", action="store_true", help="fail if a target is missed")
    add("--ucx", type=Path, metavar="PREFIX", help="measure the UCX installed there as well")
    add("--repeats", type=int, default=5, help="runs of each program (5)")
    add("--seconds", type=float, default=0.2, help="length of a run (0.2)")
    add("--build", type=Path, default=TOP / "build", help="the build folder")
    args = parser.parse_args()
    for name in set(args.sections) - set(SECTIONS):
        parser.error(f"there is no section {name}")
    if args.one:
        adapter, benchmark, size = args.one
        if adapter not in speed.TARGETS or benchmark not in speed.TITLES or not size.isdigit():
            parser.error(f"cannot measure {' '.join(args.one)}")
        if args.write or args.sections:
            parser.error("--one goes with neither sections nor --write")
    if args.repeats < 1 or args.seconds <= 0:
        parser.error("--repeats and --seconds must be positive")
    if args.ucx and not (args.ucx / "bin" / "ucx_perftest").exists():
        parser.error(f"there is no bin/ucx_perftest in {args.ucx}")
    return args


def version(command: list[str]) -> str:
    found = re.search(r"(\d+\.\d+)\.\d+", output_of(command))
    return found[1] if found else ""


def find_peers(other_ucx: Path | None) -> list[Peer]:
    peers: list[Peer] = []
    other = [f"{other_ucx}/bin/ucx_perftest"] if other_ucx else []
    for path in ("ucx_perftest", *other, "fi_pingpong"):
        program = shutil.which(path)
        if not program:
            print(f"{path} is not installed, so it is left out", file=sys.stderr)
        elif path == "fi_pingpong":
            info = Path(program).with_name("fi_info")
            peers.append(Libfabric(f"libfabric {version([str(info), '--version'])}", program))
        else:
            info = Path(program).with_name("ucx_info")
            peers.append(Ucx(f"UCX {version([str(info), '-v'])}", program))
    return peers


def machine() -> str:
    cpus = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", cpus)
    kind = "a virtual machine" if " hypervisor" in cpus else "a machine"
    kernel = ".".join(platform.release().split(".")[:2])
    return (
        f"Measured on {kind} with {os.cpu_count()} cores "
        f"({model[1] if model else platform.machine()}) and Linux {kernel}.\n"
    )


def main() -> int:
    args = parse_arguments()
    # The peers listen on every address, so keep them off the real network where we can.
    if "DAPPLE_BENCH_ISOLATED" not in os.environ and (prefix := private_network()):
        environment = os.environ | {"DAPPLE_BENCH_ISOLATED": "1"}
        os.execvpe(prefix[0], [*prefix, sys.executable, *sys.argv], environment)

    doc = TOP / "doc"
    dapple = Dapple(args.build.resolve())
    setup = speed.Setup(dapple, find_peers(args.ucx), doc, args.repeats, args.seconds)
    chosen = {name: SECTIONS[name] for name in args.sections or BY_DEFAULT}
    if args.one:
        adapter, benchmark, size = args.one
        chosen = {adapter: lambda setup: speed.compare(setup, adapter, [(benchmark, int(size))])}

    met = missed = broken = 0
    print(machine())
    for name, section in chosen.items():
        print(f"## {name}", flush=True)
        start = time.monotonic()
        try:
            table = section(setup)
            print(f"{table.markdown()}({time.monotonic() - start:.0f} s)\n", flush=True)
            met, missed = met + table.met, missed + table.missed
            if args.write:
                fill(doc / "performance.md", name, table.markdown())
                fill(doc / "performance.md", "machine", machine())
        except BenchError as error:
            print(f"{name} was not measured: {error}\n", file=sys.stderr, flush=True)
            broken += 1
    print(f"{met} targets met, {missed} missed, {broken} sections not measured")
    return 1 if broken or (args.strict and missed) else 0


if __name__ == "__main__":
    sys.exit(main())
