"""Figures the width of a paper's column, which stay readable in grey print."""

import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from jswarm.core.files import atomic_write
from jswarm.report.figures import COLOURS, STYLE, svg

DASHES: list[Any] = ["-", "--", "-.", ":", (0, (5, 1)), (0, (3, 1, 1, 1, 1, 1)), (0, (1, 3))]
# Publishers refuse matplotlib's default Type 3 fonts.
_PAPER: Any = STYLE | {"font.size": 8, "lines.linewidth": 1.2, "pdf.fonttype": 42}
_COLUMN_INCHES = 3.5, 2.3
_UNDATED: Any = {"pdf": {"CreationDate": None}, "png": {"Software": None}}
_LABELS = {
    "round": "Round",
    "test_accuracy": "Test accuracy",
    "personal_accuracy": "Accuracy on clients' own data",
    "time_s": "Simulated time (s)",
    "energy_j": "Energy drawn by the swarm (J)",
}


def save(path: Path, draw: Callable[[Axes], None]) -> str:
    """Writes a figure as a PDF or a PNG, and returns it as SVG."""
    with matplotlib.rc_context(_PAPER | {"svg.hashsalt": path.stem}):
        figure, kind = Figure(figsize=_COLUMN_INCHES, layout="constrained"), path.suffix[1:]
        draw(figure.subplots())
        with atomic_write(path) as file:
            figure.savefig(file, format=kind, dpi=150, metadata=_UNDATED[kind])
        figure.set_layout_engine("none")  # It is laid out already.
        return svg(figure)


def band(axes: Axes, index: int, label: str, x: Any, mean: Any, half_width: Any) -> None:
    """One of several lines, and its interval."""
    style: Any = {"linestyle": DASHES[index], "marker": "o" * (len(x) == 1)}
    axes.plot(x, mean, color=COLOURS[index], label=label, **style)
    low, high = mean - half_width, mean + half_width
    axes.fill_between(x, low, high, color=COLOURS[index], alpha=0.15, linewidth=0)


def label_axes(axes: Axes, x: str, y: str) -> None:
    axes.set(xlabel=_LABELS.get(x, x), ylabel=_LABELS.get(y, y))
    axes.grid(alpha=0.25)
    for axis, name in ((axes.xaxis, x), (axes.yaxis, y)):
        if name == "round":
            axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        elif name == "energy_j":
            axis.set_major_formatter(EngFormatter(sep=""))
    if y.endswith("accuracy"):
        low, high = axes.get_ylim()
        axes.set_ylim(max(low, 0), min(high, 1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))


def legend(axes: Axes, title: str | None = None) -> None:
    """Below the axes, and the figure grows to hold it."""
    figure: Any = axes.figure
    handles, names = axes.get_legend_handles_labels()
    names = [textwrap.fill(name, 52) for name in names]
    columns = 2 if max(map(len, names), default=0) <= 22 else 1
    lines = -(-sum(name.count("\n") + 1 for name in names) // columns) + bool(title)
    if lines:
        figure.set_figheight(figure.get_figheight() + 0.15 * lines)
        sizes = {"fontsize": 7, "title_fontsize": 7, "handlelength": 2.8, "ncols": columns}
        figure.legend(handles, names, loc="outside lower center", title=title, **sizes)
