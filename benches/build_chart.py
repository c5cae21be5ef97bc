"""Draws docs/performance.svg from the rows that the benchmark prints, as docs/performance.md has them."""

import argparse
import math
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import NamedTuple

DOCS = Path(__file__).resolve().parent.parent / "docs"
CHART = DOCS / "performance.svg"
ROW_HEIGHT, TOP, WIDTH = 22, 56, 860
# The scale is logarithmic: where 1 is, and the width of a doubling.
EVEN, DOUBLING = 470, 56
TICKS = (1, 2, 4, 8, 16, 32, 64)
SHIPPED, BEST = "#c9d3dd", "#1f6feb"


class Row(NamedTuple):
    work: str
    times_shipped: float
    times_best: float


def rows(output: str) -> Iterator[Row]:
    """Those with a rate or a time for the peer both as shipped and tuned."""
    for line in output.splitlines():
        cells = [cell.strip() for cell in line.strip("| ").split("|")]
        if len(cells) == 6 and "(" in cells[3] and cells[2] and not cells[0].startswith("The same"):
            ratios = [float(cell.replace(",", "")) for cell in cells[4:]]
            yield Row(cells[0].replace("`", ""), *ratios)


def place(ratio: float) -> float:
    return round(EVEN + DOUBLING * math.log2(min(ratio, TICKS[-1])), 1)


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{escape(words)}</text>'


def box(left: float, right: float, y: float, height: float, colour: str) -> str:
    x, width = min(left, right), max(abs(right - left), 1)
    return f'<rect x="{x:g}" y="{y:g}" width="{width:g}" height="{height:g}" fill="{colour}"/>'


def elements(chosen: list[Row]) -> Iterator[str]:
    height = TOP + ROW_HEIGHT * len(chosen) + 8
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}"'
        ' font-family="sans-serif" font-size="12">'
    )
    yield box(0, WIDTH, 0, height, "white")
    for x, colour, whom in ((270, BEST, "tuned"), (500, SHIPPED, "as shipped")):
        yield box(x, x + 12, 10, 12, colour) + text(x + 18, 20, f"Speedup over libkvikio {whom}")
    for tick in TICKS:
        yield box(place(tick), place(tick), TOP - 4, height - TOP, "#e4e4e4")
        yield text(place(tick), TOP - 10, str(tick), "middle")
    for index, row in enumerate(chosen):
        y = TOP + ROW_HEIGHT * index
        yield text(EVEN - 50, y + 13, row.work, "end")
        yield text(EVEN - 8, y + 13, f"{row.times_best:.3g}", "end")
        yield box(EVEN, place(row.times_best), y + 1, 8, BEST)
        yield box(EVEN, place(row.times_shipped), y + 9, 8, SHIPPED)
        yield text(place(row.times_shipped) + 4, y + 17, f"{row.times_shipped:.3g}")
    yield "</svg>\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, nargs="?", default=DOCS / "performance.md")
    parser.add_argument("--check", action="store_true", help="fail if the chart is out of date")
    arguments = parser.parse_args()
    chart = "\n".join(elements(list(rows(arguments.output.read_text()))))
    if not arguments.check:
        CHART.write_text(chart)
    elif CHART.read_text() != chart:
        sys.exit(f"{CHART} is out of date: run `make chart`")


if __name__ == "__main__":
    main()
