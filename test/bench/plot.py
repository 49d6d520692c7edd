"""Draws a measure against message size, both on logarithmic axes, as SVG."""

import math
from html import escape

from report import amount

Series = dict[str, dict[int, float]]

WIDTH, HEIGHT = 760, 400
LEFT, RIGHT, TOP, BOTTOM = 70, 590, 40, 350
# Okabe and Ito's colours, which stay distinct to colour-blind readers.
COLOURS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00")


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def line(points: list[tuple[float, float]], attributes: str) -> str:
    joined = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{joined}" fill="none" {attributes}/>'


def style(index: int, is_floor: bool) -> str:
    if is_floor:
        return 'stroke="#666" stroke-width="1.5" stroke-dasharray="5 4"'
    return f'stroke="{COLOURS[index % len(COLOURS)]}" stroke-width="{1.5 if index else 3}"'


def svg(title: str, unit: str, series: Series) -> str:
    """The first series is drawn bold, and the last, the floor, dashed."""
    sizes = sorted({size for points in series.values() for size in points})
    values = [value for points in series.values() for value in points.values()]
    low, high = math.floor(math.log10(min(values))), math.floor(math.log10(max(values))) + 1

    def x_of(size: int) -> float:
        return LEFT + (RIGHT - LEFT) * math.log(size / sizes[0], sizes[-1] / sizes[0])

    def y_of(value: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * (math.log10(value) - low) / (high - low)

    middle = 'text-anchor="middle"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" '
        'font-family="sans-serif" font-size="12">',
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>',
        text(LEFT, 24, title, 'font-size="15" font-weight="bold"'),
        text((LEFT + RIGHT) / 2, HEIGHT - 10, "message size", middle),
        text(-(TOP + BOTTOM) / 2, 18, unit, f'{middle} transform="rotate(-90)"'),
    ]
    for value in (10.0**power for power in range(low, high + 1)):
        parts.append(line([(LEFT, y_of(value)), (RIGHT, y_of(value))], 'stroke="#ddd"'))
        parts.append(text(LEFT - 8, y_of(value) + 4, f"{value:g}", 'text-anchor="end"'))
    for size in (8**power for power in range(12) if sizes[0] <= 8**power <= sizes[-1]):
        parts.append(line([(x_of(size), TOP), (x_of(size), BOTTOM)], 'stroke="#ddd"'))
        parts.append(text(x_of(size), BOTTOM + 18, amount(size), middle))
    for index, (name, points) in enumerate(series.items()):
        look = style(index, index == len(series) - 1)
        parts.append(line([(x_of(size), y_of(value)) for size, value in points.items()], look))
        legend = TOP + 10 + 22 * index
        parts.append(line([(RIGHT + 14, legend), (RIGHT + 38, legend)], look))
        parts.append(text(RIGHT + 44, legend + 4, name))
    return "\n".join([*parts, "</svg>\n"])
