"""Tables of results, for the terminal and for the manual."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from programs import BenchError


def digits(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"


def times(ratio: float) -> str:
    return f"{ratio:.2f}x"


def duration(seconds: float) -> str:
    for unit, scale in (("ns", 1e9), ("µs", 1e6), ("ms", 1e3)):
        if seconds * scale < 999.5:
            return f"{digits(seconds * scale)} {unit}"
    return f"{digits(seconds)} s"


def rate(seconds: float) -> str:
    return f"{digits(1e-6 / seconds)} M/s" if seconds < 1e-5 else f"{digits(1 / seconds)}/s"


def bandwidth(size: int, seconds: float) -> str:
    return f"{digits(size / seconds / 1e9)} GB/s"


def amount(size: float) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if abs(size) >= scale:
            return f"{digits(size / scale)} {unit}"
    return f"{size:.0f} B"


@dataclass
class Table:
    columns: tuple[str, ...]
    rows: list[tuple[str, ...]] = field(default_factory=list)
    # The manual gives each figure once, and says nothing of targets.
    terminal_only: tuple[str, ...] = ("Target",)
    met: int = 0
    missed: int = 0

    def add(self, *cells: str) -> None:
        self.rows.append(cells)

    def target(self, text: str, met: bool) -> str:
        """Counts a target, and gives its cell."""
        self.met += met
        self.missed += not met
        return f"{text}: {'met' if met else 'MISSED'}"

    def at_least(self, target: float, value: float) -> str:
        return self.target(f"at least {target:g}x", value >= target)

    def at_most(self, target: float, value: float) -> str:
        return self.target(f"at most {target:g}x", value <= target)

    def for_the_manual(self) -> "Table":
        kept = [index for index, name in enumerate(self.columns) if name not in self.terminal_only]
        head, *rows = (tuple(row[index] for index in kept) for row in (self.columns, *self.rows))
        return Table(head, rows)

    def markdown(self) -> str:
        rows = [self.columns, *self.rows]
        widths = [max(len(row[index]) for row in rows) for index in range(len(self.columns))]
        rows.insert(1, tuple("-" * width for width in widths))
        return "".join(f"| {' | '.join(map(str.ljust, row, widths))} |\n" for row in rows)


def fill(page: Path, name: str, text: str) -> None:
    """Replaces what stands between a section's two markers."""
    pattern = re.compile(rf"(<!-- bench {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    filled, count = pattern.subn(lambda match: match[1] + text + match[2], page.read_text())
    if count != 1:
        raise BenchError(f"{page} needs exactly one <!-- bench {name} --> marker")
    page.write_text(filled)
