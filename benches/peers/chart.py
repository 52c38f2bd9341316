"""Draws the speed-ups as an SVG of bars."""

from html import escape
from math import log2
from pathlib import Path

COLOURS = ("#2563eb", "#f59e0b", "#10b981", "#a855f7")
TICKS = (0.5, 1, 2, 4, 8, 16)
LEFT, TOP, OCTAVE, BAR, GAP = 120, 56, 110, 11, 7


def x_of(speed_up: float) -> float:
    return LEFT + OCTAVE * log2(min(max(speed_up, TICKS[0]), 1.5 * TICKS[-1]) / TICKS[0])


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def draw(speed_ups: dict[str, dict[int, float]], path: Path) -> None:
    """`speed_ups` has a figure for each workload and number of threads."""
    counts = list(next(iter(speed_ups.values())))
    row, one = len(counts) * BAR + GAP, x_of(1)
    bottom, width = TOP + row * len(speed_ups), x_of(1.5 * TICKS[-1]) + 50
    parts = [
        (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:.0f} {bottom + 28}" '
            f'width="{width:.0f}" font-family="sans-serif" font-size="12">'
        ),
        '<rect width="100%" height="100%" fill="white"/>',
        text(LEFT, 20, "Speed-up of shapewise over the fastest peer", 'font-weight="bold"'),
    ]
    for tick in TICKS:
        colour = "#333" if tick == 1 else "#ddd"
        parts.append(f'<path d="M{x_of(tick):.0f} {TOP - 6}V{bottom}" stroke="{colour}"/>')
        parts.append(text(x_of(tick), bottom + 16, f"{tick}x", 'text-anchor="middle"'))
    for index, name in enumerate(speed_ups):
        y = TOP + index * row
        parts.append(text(LEFT - 8, y + (row - GAP) / 2 + 4, name, 'text-anchor="end"'))
    for place, threads in enumerate(counts):
        fill = f'fill="{COLOURS[place % len(COLOURS)]}"'
        parts.append(text(LEFT + 90 * place, 40, f"■ {threads} thread{'s' * (threads > 1)}", fill))
        for index, by_threads in enumerate(speed_ups.values()):
            end, y = x_of(by_threads[threads]), TOP + index * row + place * BAR
            parts.append(f'<path d="M{one:.0f} {y}H{end:.1f}v{BAR - 1}H{one:.0f}z" {fill}/>')
            label = f"{by_threads[threads]:.2f}"
            parts.append(text(max(end, one) + 4, y + BAR - 2, label, 'font-size="10"'))
    path.write_text("\n".join([*parts, "</svg>\n"]), encoding="utf-8")
