#!/usr/bin/env python3
"""Measures Dapple beside UCX and libfabric. doc/performance.md gives the method.

examples:
  ./dev bench                       every section, in about eight minutes
  ./dev bench --write shm shm-sweep two sections, written into doc/performance.md
  ./dev bench --one shm send 65536  one measure against its peers, in a few seconds
"""

import argparse
import os
import platform
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import auto
import instructions
import scale
import servers
import speed
import verbs
import waiting
from programs import BenchError, Dapple, Libfabric, Peer, Ucx, output_of, private_network
from report import Table, fill

TOP = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "dapple"
UCX_PACKAGE = "ucx=1.22"
Section = Callable[[speed.Setup], Table]
SECTIONS: dict[str, Section] = {
    "tcp": lambda setup: speed.headline(setup, "tcp"),
    "shm": lambda setup: speed.headline(setup, "shm"),
    "crc": speed.crc,
    "instructions": instructions.instructions,
    "waiting": waiting.waiting,
    "shm-sweep": lambda setup: speed.sweep(setup, "shm"),
    "shm-touch": speed.touching_sweep,
    "tcp-sweep": lambda setup: speed.sweep(setup, "tcp"),
    "servers": servers.servers,
    "auto": auto.auto,
    "scale": scale.scale,
    "churn": lambda setup: scale.churn(setup, 20 * setup.seconds),
    "verbs": lambda setup: verbs.verbs(replace(setup, repeats=(setup.repeats + 2) // 3)),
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
    add("--write", action="store_true", help="fill doc/performance.md, its plots and the README")
    add("--strict", action="store_true", help="fail if a target is missed")
    add("--ucx", type=Path, metavar="PREFIX", help="measure the UCX installed there, not 1.22")
    add("--repeats", type=int, default=5, help="runs of each program (5)")
    add("--seconds", type=float, default=0.1, help="length of a run (0.1)")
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


def fetch_ucx() -> Path:
    """Debian 12's UCX is years behind, so it is taken from conda-forge."""
    prefix = CACHE / "ucx"
    if not (prefix / "bin" / "ucx_perftest").exists() and shutil.which("micromamba"):
        print(f"installing {UCX_PACKAGE} in {prefix}", flush=True)
        command = ["micromamba", "create", "-qy", "-p", str(prefix), "-c", "conda-forge"]
        subprocess.run([*command, UCX_PACKAGE], check=False)
    return prefix


def find_peers(ucx: Path) -> list[Peer]:
    peers: list[Peer] = []
    if program := shutil.which(ucx / "bin" / "ucx_perftest"):
        peers.append(Ucx(f"UCX {version([f'{ucx}/bin/ucx_info', '-v'])}", str(program)))
    else:
        print("UCX is left out: install micromamba, or give --ucx", file=sys.stderr)
    if shutil.which("fi_pingpong"):
        peers.append(Libfabric(f"libfabric {version(['fi_info', '--version'])}", "fi_pingpong"))
    else:
        print("libfabric is left out: fi_pingpong is not installed", file=sys.stderr)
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
    isolated = "DAPPLE_BENCH_ISOLATED" in os.environ
    has_peers = args.sections != ["soak"]
    ucx = args.ucx or (fetch_ucx() if has_peers and not isolated else CACHE / "ucx")
    # The peers listen on every address, so keep them off the real network where we can.
    if not isolated and (prefix := private_network()):
        environment = os.environ | {"DAPPLE_BENCH_ISOLATED": "1"}
        os.execvpe(prefix[0], [*prefix, sys.executable, *sys.argv], environment)

    doc = TOP / "doc"
    dapple = Dapple(args.build.resolve())
    peers = find_peers(ucx.resolve()) if has_peers else []
    setup = speed.Setup(dapple, peers, doc if args.write else None, args.repeats, args.seconds)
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
                fill(doc / "performance.md", name, table.for_the_manual().markdown())
                fill(doc / "performance.md", "machine", machine())
        except BenchError as error:
            print(f"{name} was not measured: {error}\n", file=sys.stderr, flush=True)
            broken += 1
    if args.write and (summary := speed.summary(setup)):
        fill(TOP / "README.md", "summary", summary.markdown())
    print(f"{met} targets met, {missed} missed, {broken} sections not measured")
    return 1 if broken or (args.strict and missed) else 0


if __name__ == "__main__":
    sys.exit(main())
