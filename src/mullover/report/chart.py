"""A figure as numbers, and the one way that figures are drawn."""

import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from mullover.stats.intervals import Estimate

COLOURS = ["#3b6ea8", "#d9822b", "#8a5fb0", "#c8453f", "#8c6d46", "#2b9fb3", "#c45b9a", "#8d9420", "#4b5563"]
FIXED_COLOURS = {"auto": "#12805c", "majority": "#8b939e", "best-of-n": "#222933"}  # the same in every figure
MARKERS = "osD^v<>P"
STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # a strategy's name is a user's text
    "font.family": "sans-serif",
    "font.size": 9.5,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa1ab",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eceef1",
    "legend.frameon": False,
}


class Point(NamedTuple):
    series: str
    x: float | str  # text for a bar
    y: Estimate
    panel: str = ""
    star: bool = False  # it stands alone, and is not joined to the others of its series


@dataclass
class Chart:
    name: str  # of its files
    title: str
    caption: str
    points: list[Point]
    x: str
    y: str = "Accuracy"
    kind: Literal["log", "steps", "calibration", "bars", "amounts"] = "log"

    def rows(self) -> Iterator[dict[str, Any]]:
        for point in self.points:
            estimate = dict(zip((self.y, "low", "high"), point.y, strict=True))
            yield {"panel": point.panel, "series": point.series, self.x: point.x, **estimate}


def draw(chart: Chart) -> str:
    panels = list(dict.fromkeys(point.panel for point in chart.points))
    names = list(dict.fromkeys(point.series for point in chart.points))
    columns, across = min(len(panels), 3), max(1, min(len(names), 110 // (8 + max(map(len, names)))))
    rows, legend_rows = math.ceil(len(panels) / columns), math.ceil(len(names) / across)
    height = 3.6 if columns == 1 else 2.6 * rows
    if chart.kind == "amounts":
        height = 0.8 + 0.5 * len({point.x for point in chart.points})
    with matplotlib.rc_context(STYLE | {"svg.hashsalt": chart.name}):  # type: ignore[arg-type]
        figure: Any = Figure((8.4, height + 0.3 + 0.22 * legend_rows), layout="constrained")
        grid = figure.subplots(rows, columns, sharex=chart.kind != "bars", sharey=True, squeeze=False).ravel()
        handles: dict[str, Any] = {}
        for axes, panel in zip(grid, panels, strict=False):
            points = [point for point in chart.points if point.panel == panel]
            handles |= (_bars if chart.kind in ("bars", "amounts") else _lines)(axes, chart, points, names)
            axes.set_title(panel)
            axes.tick_params(labelbottom=True)
        for axes in grid[len(panels) :]:
            axes.remove()
        for axes in grid[::columns]:
            axes.set_ylabel("" if chart.kind == "amounts" else chart.y)
        for axes in grid[max(0, len(panels) - columns) : len(panels)]:
            axes.set_xlabel({"amounts": chart.y, "bars": ""}.get(chart.kind, chart.x))
        figure.legend([handles[name] for name in names], names, loc="outside upper center", ncols=across)
        figure.savefig(
            svg := io.StringIO(), format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
    return svg.getvalue()


def _colour(name: str, names: list[str]) -> str:
    others = [other for other in names if other not in FIXED_COLOURS]
    return FIXED_COLOURS.get(name) or COLOURS[others.index(name) % len(COLOURS)]


def _lines(axes: Any, chart: Chart, points: list[Point], names: list[str]) -> dict[str, Any]:
    handles = {}
    for name in dict.fromkeys(point.series for point in points):
        own, colour = sorted((p for p in points if p.series == name), key=lambda p: p.x), _colour(name, names)
        x, (mean, low, high) = [point.x for point in own], np.array([point.y for point in own]).T
        if own[0].star or len(own) == 1:
            style = {"fmt": "*", "markersize": 12} if own[0].star else {"fmt": "o", "markersize": 5}
            handles[name] = axes.errorbar(x, mean, [mean - low, high - mean], color=colour, elinewidth=0.8, **style)
            continue
        if len({point.series for point in points if not point.star}) <= 2:
            axes.fill_between(x, low, high, color=colour, alpha=0.1, linewidth=0)
        else:  # many bands would hide one another
            axes.vlines(x, low, high, color=colour, alpha=0.35, linewidth=1.2)
        marker = MARKERS[names.index(name) % len(MARKERS)] if len(x) <= 16 else None
        (handles[name],) = axes.plot(x, mean, color=colour, marker=marker, markersize=4, linewidth=1.6)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    if chart.kind == "calibration":
        axes.plot([0, 1], [0, 1], color="#9aa1ab", linestyle=":", linewidth=1)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    elif chart.kind == "steps":
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        _log_scale(axes, [float(point.x) for point in chart.points], chart.x)
    return handles


def _log_scale(axes: Any, places: list[float], label: str) -> None:
    if "FLOP" in label:
        axes.set_xscale("log")
        span = max(places) / min(places)
        axes.xaxis.set_major_locator(MaxNLocator(4) if span < 5 else LogLocator(subs=(1, 3) if span < 100 else (1,)))
        axes.xaxis.set_major_formatter(EngFormatter())
    else:
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_locator(LogLocator(base=2 if max(places) <= 64 * min(places) else 4))
        axes.xaxis.set_major_formatter(lambda x, _: f"{x:,.0f}" if x >= 1 else f"1/{1 / x:.0f}")
    axes.xaxis.set_minor_formatter(NullFormatter())


def _bars(axes: Any, chart: Chart, points: list[Point], names: list[str]) -> dict[str, Any]:
    handles, groups, width = {}, list(dict.fromkeys(point.x for point in points)), 0.8 / len(names)
    flat = chart.kind == "amounts"
    for name in dict.fromkeys(point.series for point in points):
        own = [point for point in points if point.series == name]
        places = [groups.index(point.x) + (names.index(name) + 0.5) * width - 0.4 for point in own]
        mean, low, high = np.array([point.y for point in own]).T
        errors = {
            "xerr" if flat else "yerr": np.clip([mean - low, high - mean], 0, None),
            "error_kw": {"linewidth": 0.8},
        }
        handles[name] = (axes.barh if flat else axes.bar)(places, mean, width, color=_colour(name, names), **errors)
    (axes.set_yticks if flat else axes.set_xticks)(range(len(groups)), groups)
    axes.grid(False, axis="y" if flat else "x")
    if flat:
        axes.invert_yaxis()
    else:
        axes.axhline(0, color="#4b5563", linewidth=0.8)
        axes.yaxis.set_major_formatter(lambda y, _: f"{100 * y:+.0f}" if round(y, 9) else "0")
    return handles
