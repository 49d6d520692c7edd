"""Runs one benchmark program, ours or a peer's, and reads its result."""

import atexit
import json
import os
import select
import socket
import subprocess
import time
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

Figures = dict[str, float]
WINDOW = 64  # operations in flight, as in team.hpp
DEADLINE = 60
CACHE_LINE = 64
DEFAULT_ADAPTERS = {"DAT_OVERRIDE": os.devnull}


class BenchError(Exception):
    """A program failed, so there is no figure."""


def output_of(
    command: list[str], env: dict[str, str] | None = None, seconds: float = DEADLINE
) -> str:
    try:
        done = subprocess.run(
            command,
            env=os.environ | (env or {}),
            capture_output=True,
            text=True,
            timeout=seconds,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BenchError(str(error)) from error
    if done.returncode != 0:
        raise BenchError(f"{' '.join(command)}:\n{done.stdout[-600:]}{done.stderr[-600:]}")
    return done.stdout


@cache
def private_network() -> list[str]:
    """A prefix that gives a command a loopback of its own; empty where that is not allowed."""
    unshare = ["unshare", "-n" if os.geteuid() == 0 else "-rn"]
    prefix = [*unshare, "sh", "-c", 'PATH=$PATH:/sbin ip link set lo up && exec "$@"', "sh"]
    try:
        output_of([*prefix, "true"])
    except BenchError:
        return []
    return prefix


@dataclass
class Dapple:
    build: Path

    @property
    def folder(self) -> Path:
        return self.build / "test" / "bench"

    def program(self, benchmark: str) -> Path:
        name = "dapple-bench-upcall" if benchmark.startswith("upcall") else "dapple-bench"
        return self.folder / name

    def figures(
        self,
        benchmark: str,
        adapter: str = "tcp",
        *options: str,
        size: int = 8,
        count: int = 0,
        rounds: int = 1,
        seconds: float = 0.2,
        env: dict[str, str] | None = None,
    ) -> Figures:
        command = [str(self.program(benchmark)), benchmark, "-a", adapter, *options]
        command += ["-s", str(size), "-r", str(rounds), "-t", str(seconds)]
        if count:
            # Thousands of connections leave ports in TIME_WAIT, which would slow the next run.
            command = [*private_network(), *command, "-n", str(count)]
        text = output_of(command, DEFAULT_ADAPTERS | (env or {}), 150 + 2 * seconds)
        result: Figures = json.loads(text)
        return result


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines())
    return any(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in rows)


def on_core(index: int, command: list[str]) -> list[str]:
    """Puts a peer's process on the core that one of ours uses: 0 for the client, -1 the server."""
    return ["taskset", "-c", str(sorted(os.sched_getaffinity(0))[:2][index]), *command]


class Resident:
    """A program that takes its work a line at a time, and ends with us at the latest."""

    def __init__(self, command: list[str], env: dict[str, str], *, answers: bool = True):
        self.name = " ".join(command)
        self.process = subprocess.Popen(
            command,
            env=os.environ | env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE if answers else subprocess.DEVNULL,
            bufsize=0,
        )
        atexit.register(self.stop)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def await_port(self, port: int) -> None:
        deadline = time.monotonic() + DEADLINE
        while not is_listening(port):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise BenchError(f"{self.name}: did not start")
            time.sleep(0.005)

    def tell(self, line: str) -> None:
        assert self.process.stdin
        try:
            self.process.stdin.write(f"{line}\n".encode())
        except OSError as error:
            raise BenchError(f"{self.name}: {error}") from error

    def answer(self, start: str) -> str:
        """The next line of its output that starts so."""
        output = self.process.stdout
        assert output
        while select.select([output], [], [], DEADLINE)[0] and (line := output.readline().decode()):
            if line.startswith(start):
                return line
        self.stop()
        raise BenchError(f"{self.name}: gave no result")


@dataclass
class Peer:
    """A program that takes a number of iterations where ours takes a time."""

    name: str
    program: str
    pace: dict[tuple[str, str], tuple[int, float]] = field(default_factory=dict)

    def run(self, adapter: str, test: str, size: int, iterations: int) -> float:
        raise NotImplementedError

    def seconds_each(self, adapter: str, test: str, size: int, seconds: float) -> float:
        """Runs for about `seconds`, judged by the last run of the test or else by a pilot."""
        if (adapter, test) not in self.pace or not size / 8 <= self.pace[adapter, test][0] <= size:
            pilot = self.run(adapter, test, size, max(20, 4_000_000 // (size + 2000)))
            self.pace[adapter, test] = size, pilot
        last_size, last = self.pace[adapter, test]
        guess = last * (size / last_size if size > 4096 else 1)
        each = self.run(adapter, test, size, max(WINDOW, int(seconds / guess)))
        self.pace[adapter, test] = size, each
        return each


@dataclass
class Ucx(Peer):
    """UCX spends 0.4 s on starting, so each adapter's two processes serve all its runs."""

    windows: dict[str, int] = field(default_factory=dict)
    pairs: dict[str, tuple[Resident, Resident]] = field(default_factory=dict)

    @property
    def prefix(self) -> Path:
        return Path(self.program).parents[1]

    @staticmethod
    def settings(adapter: str) -> dict[str, str]:
        env = {"UCX_TLS": "tcp", "UCX_NET_DEVICES": "lo"} if adapter == "tcp" else {"UCX_TLS": "sm"}
        return env | {"UCX_LOG_LEVEL": "error"}

    def start_touching(self, dapple: Dapple) -> Resident:
        """Builds and starts ucx.cpp, which runs the benchmarks that ucx_perftest cannot."""
        source = Path(__file__).resolve().with_name("ucx.cpp")
        program, libraries = dapple.folder / "ucx-bench", self.prefix / "lib"
        command = ["c++", "-std=c++20", "-O2", source, "-o", program, f"-I{source.parents[2]}"]
        command += ["-isystem", self.prefix / "include", dapple.folder / "libbench-common.a"]
        command += [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lucp", "-lucs"]
        output_of([str(word) for word in command], seconds=300)
        return Resident([str(program)], self.settings("shm"))

    def run(self, adapter: str, test: str, size: int, iterations: int) -> float:
        # Over TCP, put and get can be 20 times slower with a full window, so they get their best.
        if test in ("ucp_put_bw", "ucp_get") and test not in self.windows:
            self.windows[test] = min(
                (1, 16, WINDOW), key=lambda window: self.perftest(adapter, test, size, 32, window)
            )
        return self.perftest(adapter, test, size, iterations, self.windows.get(test, WINDOW))

    def pair(self, adapter: str) -> tuple[Resident, Resident]:
        if adapter not in self.pairs:
            port, env = free_port(), self.settings(adapter)
            command = [self.program, "-p", str(port), "-f", "-v", "-b", "/dev/stdin"]
            server = Resident(on_core(-1, command), env, answers=False)
            server.await_port(port)
            self.pairs[adapter] = server, Resident(on_core(0, [*command, "127.0.0.1"]), env)
        return self.pairs[adapter]

    def perftest(self, adapter: str, test: str, size: int, iterations: int, window: int) -> float:
        latency = test.endswith("_lat")
        iterations = max(iterations // 2, 10) if latency else iterations
        line = f"result -t {test}"
        # Otherwise the receiver is handed a pointer into UCX's buffer, and no byte is delivered.
        # Larger messages go by rendezvous, which delivers them, and with which -y can crash.
        # As the last word of a line, it can derail the parsing of the next.
        line += " -y" if test == "ucp_am_lat" and CACHE_LINE < size <= 8192 else ""
        line += f" -s {size} -n {iterations} -w {iterations // 8 + 2}"
        line += "" if latency else f" -O {window}"
        server, client = self.pair(adapter)
        server.tell(line)
        client.tell(line)
        cells = client.answer("result,").split(",")[1:]
        # The columns end: average and overall MiB/s, average and overall messages a second.
        *_, mebibytes, _, messages = map(float, cells)
        return 1 / messages if messages > 100 * mebibytes else size / (mebibytes * 2**20)


class Libfabric(Peer):
    def run(self, adapter: str, test: str, size: int, iterations: int) -> float:
        port = free_port()
        common = [self.program, "-p", test, "-e", "rdm" if adapter == "shm" else "msg"]
        common += ["-S", str(size), "-I", str(max(iterations // 2, 10))]
        server = Resident(on_core(-1, [*common, "-B", str(port)]), {}, answers=False)
        try:
            server.await_port(port)
            text = output_of(on_core(0, [*common, "-P", str(port), "127.0.0.1"]))
            server.process.wait(DEADLINE)  # lets it remove its shared memory
        finally:
            server.stop()
        megabytes = float(text.splitlines()[-1].split()[-3])
        return size / (megabytes * 1e6)
