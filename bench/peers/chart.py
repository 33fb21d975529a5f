"""Charts, as SVG."""

import math
from dataclasses import dataclass
from html import escape

WIDTH, LEFT, RIGHT, TOP, ROW = 820, 250, 30, 72, 24
COLOURS = ["#0072b2", "#d55e00", "#009e73"]
# A shape for each series too, so that colour is not needed to tell them apart.
SHAPES = ["m-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0", "m-4.5-4.5h9v9h-9z", "m0-6l6 10.5h-12z"]


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def line(x1: float, y1: float, x2: float, y2: float, colour: str) -> str:
    return f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="{colour}"/>'


def mark(series: int, x: float, y: float) -> str:
    return f'<path d="M{x:.1f} {y:.1f}{SHAPES[series]}" fill="{COLOURS[series]}" fill-opacity="0.85"/>'


def ratio_chart(title: str, series: list[str], rows: dict[str, list[float | None]]) -> str:
    """One row for each label and one mark for each series, on a scale of doublings."""
    powers = [math.log2(value) for values in rows.values() for value in values if value]
    low, high = math.floor(min(*powers, -0.5)), math.ceil(max(*powers, 1))
    bottom = TOP + ROW * len(rows)

    def place(power: float) -> float:
        return LEFT + (power - low) / (high - low) * (WIDTH - LEFT - RIGHT)

    parts = [text(16, 26, title, 'font-size="15" font-weight="bold"')]
    for index, name in enumerate(series):
        parts += [mark(index, LEFT + 6 + 170 * index, 50), text(LEFT + 18 + 170 * index, 54, name)]
    for power in range(low, high + 1):
        parts.append(line(place(power), TOP, place(power), bottom, "#ddd" if power else "#222"))
        parts.append(text(place(power), bottom + 18, f"{2.0**power:g}×", 'text-anchor="middle"'))
    for row, (label, values) in enumerate(rows.items()):
        y = TOP + ROW * (row + 0.5)
        parts += [line(LEFT, y, WIDTH - RIGHT, y, "#eee"), text(LEFT - 12, y + 4, label, 'text-anchor="end"')]
        parts += [mark(index, place(math.log2(value)), y) for index, value in enumerate(values) if value]
    return page(bottom + 32, parts)


@dataclass
class Bar:
    start: float  # in seconds
    end: float
    label: str


def timeline(title: str, tracks: dict[str, list[Bar]]) -> str:
    """Bars that have one label and all but touch are drawn as one."""
    left, height, shades = 70, 34, ["#9ecae9", "#f6c28b", "#a8dcc0", "#e3b8dc"]
    last = max(bars[-1].end for bars in tracks.values())
    scale = (WIDTH - left - RIGHT) / last
    parts = [text(16, 26, title, 'font-size="15" font-weight="bold"')]
    for row, (name, bars) in enumerate(tracks.items()):
        joined = bars[:1]
        for bar in bars[1:]:
            if bar.label == joined[-1].label and (bar.start - joined[-1].end) * scale < 1:
                joined[-1].end = bar.end
            else:
                joined.append(bar)
        y = 44 + row * (height + 6)
        parts.append(text(16, y + 22, name))
        for bar in joined:
            x, width = left + bar.start * scale, (bar.end - bar.start) * scale
            shade = shades[int(bar.label) % len(shades)] if bar.label.isdigit() else "#bbb"
            parts.append(f'<path d="M{x:.1f} {y}h{width:.1f}v{height}H{x:.1f}z" fill="{shade}"/>')
            if width > 9 * len(bar.label):
                parts.append(text(x + width / 2, y + 22, bar.label, 'text-anchor="middle"'))
    bottom = 44 + len(tracks) * (height + 6)
    for second in range(0, math.ceil(last), math.ceil(last / 12)):
        parts.append(text(left + second * scale, bottom + 14, f"{second} s", 'text-anchor="middle"'))
    return page(bottom + 26, parts)


def page(height: int, parts: list[str]) -> str:
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
            ' font-family="sans-serif" font-size="13" fill="#222">',
            '<rect width="100%" height="100%" fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )
