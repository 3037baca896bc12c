"""Draws the head-to-head figures as an SVG of bar charts."""

from collections.abc import Sequence
from html import escape

from .results import Line
from .subjects import IDLEGATE
from .tables import number

PANEL_WIDTH, PANEL_HEIGHT, PANELS_ACROSS = 330, 125, 3
MARGIN, LABEL_WIDTH, BAR_WIDTH, BAR_PITCH = 16, 70, 165, 21
OURS, THEIRS = "#1668c7", "#a9b2bd"


def _panel(line: Line) -> str:
    parts = [f'<text y="12" font-weight="bold">{escape(line["title"])}</text>']
    longest = max(line["values"].values())
    for i, (subject, value) in enumerate(line["values"].items()):
        top = 22 + i * BAR_PITCH
        width = max(BAR_WIDTH * value / longest, 1)
        parts += [
            f'<text y="{top + 12}">{escape(subject)}</text>',
            f'<rect x="{LABEL_WIDTH}" y="{top}" width="{width:.1f}" height="16"'
            f' fill="{OURS if subject == IDLEGATE else THEIRS}"/>',
            f'<text x="{LABEL_WIDTH + width + 5:.1f}" y="{top + 12}">'
            f'{number(value)} {escape(line["unit"])}</text>',
        ]
    return "\n".join(parts)


def chart(lines: Sequence[Line]) -> str:
    width = PANELS_ACROSS * PANEL_WIDTH + MARGIN
    height = -(-len(lines) // PANELS_ACROSS) * PANEL_HEIGHT + 2 * MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}"'
        ' font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#1f2328">',
        "<title>The costs of idlegate and its peers</title>",
        f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>',
    ]
    for i, line in enumerate(lines):
        down, across = divmod(i, PANELS_ACROSS)
        corner = f"{MARGIN + across * PANEL_WIDTH} {MARGIN + down * PANEL_HEIGHT}"
        parts += [f'<g transform="translate({corner})">', _panel(line), "</g>"]
    parts += [
        f'<text x="{MARGIN}" y="{height - 12}" fill="#59636e">'
        "Shorter is better. Each server runs on one core.</text>",
        "</svg>\n",
    ]
    return "\n".join(parts)
