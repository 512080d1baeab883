"""Draws an SVG bar chart of nxlock and all its peers, with one panel per main figure."""

from html import escape
from itertools import batched, zip_longest

from .model import Metric, Network
from .report import NETWORK_LABELS, format_number
from .results import SUBJECT_LABEL, Summaries, select_summaries
from .rows import ROWS

PANELS: tuple[tuple[str, Network, Metric], ...] = (
    ("single", "loopback", Metric.RATE),
    ("nowait", "rtt1ms", Metric.RATE),
    ("threads", "loopback", Metric.RATE),
    ("async", "loopback", Metric.RATE),
    ("contended", "loopback", Metric.RATE),
    ("contended", "rtt1ms", Metric.RATE),
    ("queue", "loopback", Metric.WAIT_P99),
    ("queue", "rtt1ms", Metric.WAIT_P99),
)
COLUMN_COUNT = 2
PANEL_WIDTH, LABEL_WIDTH, BAR_WIDTH, LINE_HEIGHT, MARGIN = 450, 160, 210, 18, 16
SUBJECT_COLOR, PEER_COLOR, TEXT_COLOR = "#c2372e", "#a7b1bb", "#24292f"


def _draw_text(x: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="0" {attributes}>{escape(text)}</text>'


def _draw_panel(summaries: Summaries, row_key: str, network: Network, metric: Metric) -> list[str]:
    """Returns the SVG of each line of the panel, positioned at the origin."""
    by_label = select_summaries(summaries, row_key, network, metric)
    if not by_label:
        return []
    scale = BAR_WIDTH / max(summary.maximum for summary in by_label.values())
    title = next(row.title for row in ROWS if row.key == row_key)
    direction = "higher" if metric.higher_is_better else "lower"
    subtitle = f"{metric.label}, {NETWORK_LABELS[network]}; {direction} is better"
    lines = [
        _draw_text(0, title, 'font-weight="bold" font-size="13"'),
        _draw_text(0, subtitle, 'opacity="0.7"'),
    ]
    for label, summary in by_label.items():
        bar_width = summary.median * scale
        min_x, max_x = LABEL_WIDTH + summary.minimum * scale, LABEL_WIDTH + summary.maximum * scale
        color = SUBJECT_COLOR if label == SUBJECT_LABEL else PEER_COLOR
        lines.append(
            _draw_text(LABEL_WIDTH - 6, label, 'text-anchor="end"')
            + f'<path d="M{LABEL_WIDTH} -4h{bar_width:.1f}" stroke="{color}" stroke-width="13"/>'
            + f'<path d="M{min_x:.1f} -4H{max_x:.1f}" stroke="{TEXT_COLOR}"/>'
            + _draw_text(max_x + 5, format_number(summary.median) + metric.unit)
        )
    return lines


def draw_chart(summaries: Summaries) -> str:
    """A bar shows the median, and the line across it the range."""
    panels = [_draw_panel(summaries, *panel) for panel in PANELS]
    body = []
    y = MARGIN
    for panel_row in batched(panels, COLUMN_COUNT, strict=True):
        for line in zip_longest(*panel_row, fillvalue=""):
            y += LINE_HEIGHT
            body += [
                f'<g transform="translate({MARGIN + column * PANEL_WIDTH} {y})">{element}</g>'
                for column, element in enumerate(line)
            ]
        y += LINE_HEIGHT
    width = COLUMN_COUNT * PANEL_WIDTH + 2 * MARGIN
    header = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" '
        f'height="{y}" font-family="sans-serif" font-size="12" fill="{TEXT_COLOR}">'
        "<title>nxlock compared with other Redis locks</title>"
        '<rect width="100%" height="100%" fill="white"/>'
    )
    return "\n".join([header, *body, "</svg>\n"])
