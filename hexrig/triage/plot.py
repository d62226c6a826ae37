"""Draws SQNR node by node, as an SVG that stands alone or inside a page."""

from collections.abc import Iterator
from html import escape
from math import ceil, floor

from hexrig.findings import Location, NodeAccuracy

WIDTH, HEIGHT = 900, 340
LEFT, RIGHT, TOP, BOTTOM = 56, 884, 40, 296
# An exact match is 200 dB, which would flatten everything else.
HIGHEST_DB, LOWEST_DB = 80, -40
GRID_DB = 20
MAX_LABEL_CHARS = 60
BAD = "#d62839"
# Each figure's label, colour and dashes. They can be told apart without colour.
SERIES = {
    "sqnr_db": ("HTP against the reference", "#2a7de1", "none"),
    "own_sqnr_db": ("the node's own error", "#d97706", "2 3"),
    "quantizer_sqnr_db": ("quantized against float", "#1a9c76", "7 4"),
}


def sqnr_svg(location: Location) -> str:
    """Draws each node's figures, with the limit and a marker on each bad node."""
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" role="img" '
            'font-family="sans-serif" font-size="12" fill="currentColor">',
            f"<title>{_text(location.summary)}</title>",
            *_Plot(location).parts(),
            "</svg>\n",
        ]
    )


def _text(text: str) -> str:
    # XML has no way to write a control character.
    return escape("".join(char if char.isprintable() else " " for char in text))


class _Plot:
    def __init__(self, location: Location) -> None:
        self._location = location
        figures = [db for node in location.nodes for name in SERIES if (db := getattr(node, name)) is not None]
        self._low = max(LOWEST_DB, floor(min([0, *figures]) / GRID_DB) * GRID_DB)
        self._high = max(HIGHEST_DB, ceil(location.threshold_db / GRID_DB) * GRID_DB)
        self._grid_db = GRID_DB * ceil((self._high - self._low) / (8 * GRID_DB))

    def _x(self, position: int) -> float:
        return round(LEFT + (RIGHT - LEFT) * (position + 0.5) / len(self._location.nodes), 1)

    def _y(self, db: float) -> float:
        share = (min(max(db, self._low), self._high) - self._low) / (self._high - self._low)
        return round(BOTTOM - (BOTTOM - TOP) * share, 1)

    def parts(self) -> Iterator[str]:
        yield from self._axes()
        shown = [name for name in SERIES if any(getattr(node, name) is not None for node in self._location.nodes)]
        for position, name in enumerate(shown):
            yield from self._series(name, LEFT + 220 * position)
        for position, node in enumerate(self._location.nodes):
            if node.name == self._location.first_bad:
                yield from self._marker(node, self._x(position))
            elif node.is_bad:
                line = f'd="M{self._x(position)} {TOP}V{BOTTOM + 6}" stroke="{BAD}" stroke-dasharray="4 3"'
                yield f"<path {line}><title>{_text(f'also bad: {node.name}')}</title></path>"

    def _axes(self) -> Iterator[str]:
        for db in range(self._low, self._high + 1, self._grid_db):
            yield f'<path d="M{LEFT} {self._y(db)}H{RIGHT}" stroke="currentColor" opacity="0.15"/>'
            label = f"≥{db}" if db == self._high else db
            yield f'<text x="{LEFT - 6}" y="{self._y(db) + 4}" text-anchor="end">{label} dB</text>'
        limit_db = self._location.threshold_db
        yield f'<path d="M{LEFT} {self._y(limit_db)}H{RIGHT}" stroke="{BAD}" opacity="0.6"/>'
        yield f'<text x="{RIGHT}" y="{self._y(limit_db) - 4}" text-anchor="end">limit {limit_db:g} dB</text>'
        partition = None
        for position, node in enumerate(self._location.nodes):
            if node.partition is not None and partition not in (None, node.partition):
                yield f'<path d="M{self._x(position) - 2} {TOP}V{BOTTOM}" stroke="currentColor" opacity="0.3"/>'
            partition = partition if node.partition is None else node.partition
        caption = (
            f"{len(self._location.nodes)} nodes in the graph's order; a grey upright line starts another partition"
        )
        yield f'<text x="{(LEFT + RIGHT) / 2}" y="{HEIGHT - 6}" text-anchor="middle">{escape(caption)}</text>'

    def _series(self, name: str, legend_x: int) -> Iterator[str]:
        label, colour, dashes = SERIES[name]
        line = f'fill="none" stroke="{colour}" stroke-width="1.5" stroke-dasharray="{dashes}"'
        yield f'<path d="M{legend_x} 16h28" {line}/><text x="{legend_x + 34}" y="20">{escape(label)}</text>'
        known = [
            (at, node, db) for at, node in enumerate(self._location.nodes) if (db := getattr(node, name)) is not None
        ]
        yield f'<polyline points="{" ".join(f"{self._x(at)},{self._y(db)}" for at, _, db in known)}" {line}/>'
        for at, node, db in known:
            tip = _text(f"{node.name} ({node.op}): {db:g} dB")
            yield f'<circle cx="{self._x(at)}" cy="{self._y(db)}" r="2.5" fill="{colour}"><title>{tip}</title></circle>'

    def _marker(self, node: NodeAccuracy, x: float) -> Iterator[str]:
        anchor = "start" if x < WIDTH / 2 else "end"
        yield f'<path d="M{x} {TOP}V{BOTTOM + 6}" stroke="{BAD}" stroke-width="1.5"/>'
        label = _text(f"first bad: {node.name}"[:MAX_LABEL_CHARS])
        yield f'<text x="{x}" y="{BOTTOM + 19}" text-anchor="{anchor}" font-weight="bold">{label}</text>'
