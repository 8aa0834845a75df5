"""Draws ping-pong time against message length, as SVG."""

import math
from html import escape

COLOURS = ["#c2410c", "#2563eb", "#059669", "#7c3aed", "#64748b"]
WIDTH, HEIGHT, LEFT, TOP, BOTTOM = 440, 340, 56, 34, 46
LENGTHS = {0: "1 B", 5: "32 B", 10: "1 KiB", 15: "32 KiB", 20: "1 MiB", 25: "32 MiB"}
TIMES = {-1: "0.1 µs", 0: "1 µs", 1: "10 µs", 2: "100 µs", 3: "1 ms", 4: "10 ms", 5: "100 ms"}

Curves = dict[str, dict[int, float]]


def text(x: float, y: float, words: str, anchor: str = "middle", colour: str = "#334155") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'


def panel(title: str, curves: Curves) -> list[str]:
    times = [math.log10(time) for curve in curves.values() for time in curve.values()]
    low, high = min(times) - 0.1, max(times) + 0.1

    def x_of(power: float) -> float:
        return LEFT + power / 26 * (WIDTH - LEFT - 14)

    def y_of(power: float) -> float:
        return TOP + (high - power) / (high - low) * (HEIGHT - TOP - BOTTOM)

    parts = [text(x_of(13), 20, f"{title}: half a round trip (lower is better)"), text(x_of(13), HEIGHT - 8, "message length")]
    for power, label in LENGTHS.items():
        parts.append(f'<path d="M{x_of(power):.0f} {TOP}V{HEIGHT - BOTTOM}" stroke="#e2e8f0"/>')
        parts.append(text(x_of(power), HEIGHT - BOTTOM + 16, label))
    for power, label in TIMES.items():
        if low <= power <= high:
            parts.append(f'<path d="M{LEFT} {y_of(power):.0f}H{x_of(26):.0f}" stroke="#e2e8f0"/>')
            parts.append(text(LEFT - 6, y_of(power) + 4, label, "end"))
    for index, (who, curve) in reversed(list(enumerate(curves.items()))):
        colour = COLOURS[index % len(COLOURS)]
        points = (f"{x_of(math.log2(length)):.1f},{y_of(math.log10(time)):.1f}" for length, time in curve.items() if length)
        width = 2.5 if index == 0 else 1.3
        parts.append(f'<polyline points="{" ".join(points)}" fill="none" stroke="{colour}" stroke-width="{width}"/>')
        parts.append(text(LEFT + 10, TOP + 16 * (index + 1), who, "start", colour))
    return parts


def draw(panels: dict[str, Curves]) -> str:
    """One panel for each title, side by side."""
    size = f'width="{WIDTH * len(panels)}" height="{HEIGHT}"'
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">']
    parts.append(f'<rect {size} fill="white"/>')
    for index, (title, curves) in enumerate(panels.items()):
        parts += [f'<g transform="translate({index * WIDTH})">', *panel(title, curves), "</g>"]
    return "\n".join([*parts, "</svg>\n"])
