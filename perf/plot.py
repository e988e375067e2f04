"""Curves over the message size, as SVG with both axes logarithmic."""

from __future__ import annotations

import math

from timing import KIB, MIB, Result

PANEL_WIDTH, PANEL_HEIGHT, COLUMNS = 440, 300, 2
LEFT, RIGHT, TOP, BOTTOM = 55, 20, 35, 35
STYLES = {"efa": ("ompi-efa", "#d55e00", 2.5), "ob1": ("ob1", "#0072b2", 1.5),
          "ucx": ("UCX", "#009e73", 1.5), "ofi": ("mtl/ofi", "#0072b2", 1.5),
          "limit": ("the wire's limit", "#888", 1)}


def size_name(size: int) -> str:
    unit, name = next(pair for pair in ((MIB, "MiB"), (KIB, "KiB"), (1, "B")) if size >= pair[0])
    return f"{size // unit} {name}"


def text(x: float, y: float, words: str, anchor: str = "middle", colour: str = "#222") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def line(points: list[tuple[float, float]], colour: str = "#ddd", width: float = 1) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="{width}"/>'


class Panel:
    def __init__(self, curve: list[Result]) -> None:
        self.curve = curve
        self.left, self.right = LEFT, PANEL_WIDTH - RIGHT
        values = [math.log10(result.median(stack)) for result in curve for stack in result.samples]
        self.decades = range(math.floor(min(values)), math.floor(max(values)) + 2)

    def x(self, size: int) -> float:
        share = math.log(size / self.curve[0].size, self.curve[-1].size / self.curve[0].size)
        return self.left + share * (self.right - self.left)

    def y(self, value: float) -> float:
        share = (math.log10(value) - self.decades[0]) / (len(self.decades) - 1)
        return PANEL_HEIGHT - BOTTOM - share * (PANEL_HEIGHT - TOP - BOTTOM)

    def grid(self, prefix: str) -> list[str]:
        benchmark = self.curve[0].benchmark
        better = "lower" if benchmark.lower_is_better else "higher"
        title = (prefix + benchmark.name).capitalize()
        parts = [text((self.left + self.right) / 2, TOP - 14,
                      f"{title}, {benchmark.unit.replace('us', '&#181;s')} ({better} is better)")]
        for decade in self.decades:
            y = self.y(10 ** decade)
            parts += [line([(self.left, y), (self.right, y)]),
                      text(self.left - 6, y + 4, f"{10 ** decade:g}", "end")]
        for result in self.curve[::4]:
            x = self.x(result.size)
            parts += [line([(x, TOP), (x, PANEL_HEIGHT - BOTTOM)]),
                      text(x, PANEL_HEIGHT - BOTTOM + 18, size_name(result.size))]
        return parts

    def lines(self) -> list[str]:
        parts = []
        for place, stack in reversed(list(enumerate(self.curve[0].samples))):
            name, colour, width = STYLES[stack]
            parts += [line([(self.x(result.size), self.y(result.median(stack)))
                            for result in self.curve], colour, width),
                      text(self.left + 8, TOP + 16 * (place + 1), name, "start", colour)]
        return parts


def draw_panel(curve: list[Result], place: int, prefix: str) -> str:
    panel = Panel(curve)
    row, column = divmod(place, COLUMNS)
    return "\n".join([f'<g transform="translate({column * PANEL_WIDTH} {row * PANEL_HEIGHT})">',
                      *panel.grid(prefix), *panel.lines(), "</g>"])


def draw_curves(curves: list[list[Result]], prefix: str = "") -> str:
    """`prefix` goes before each title."""
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{COLUMNS * PANEL_WIDTH}" '
        f'height="{math.ceil(len(curves) / COLUMNS) * PANEL_HEIGHT}" font-family="sans-serif" '
        'font-size="12">', '<rect width="100%" height="100%" fill="#fff"/>',
        *(draw_panel(curve, place, prefix) for place, curve in enumerate(curves)), "</svg>\n"])
