"""A study's findings as files: a Markdown page, and each plot as a picture and a table."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jswarm.core.files import write_text
from jswarm.papers.study import Claim, Plot, over_seeds
from jswarm.report import paper_style


def claims_table(claims: Sequence[Claim]) -> str:
    rows = [("", "The paper", "jswarm"), ("---",) * 3, *claims]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def write_page(
    path: Path, title: str, facts: Mapping[str, str], findings: Sequence[Claim | Plot]
) -> None:
    """Writes the page, and its plots beside it. The `facts` say how they were made."""
    parts = [f"# {title}", "\n".join(f"- {name}: {text}" for name, text in facts.items())]
    parts.append(claims_table([item for item in findings if isinstance(item, Claim)]))
    parts.append("± is the deviation over seeds. Bands and bars are 95% intervals of the mean.")
    for plot in (item for item in findings if isinstance(item, Plot)):
        table = {label: over_seeds(line) for label, line in plot.lines.items()}
        rows = pd.concat(table, names=["method", plot.x]).rename(columns={"mean": plot.y})
        text = rows.reset_index().to_csv(index=False, float_format="%.6g", lineterminator="\n")
        write_text(path.with_name(f"{plot.name}.csv"), text)
        paper_style.save(path.with_name(f"{plot.name}.png"), functools.partial(_draw, plot, table))
        parts.append(
            f"{plot.caption} ([table]({plot.name}.csv))\n\n![{plot.caption}]({plot.name}.png)"
        )
    write_text(path, "\n\n".join(parts) + "\n")


def _draw(plot: Plot, table: Mapping[str, pd.DataFrame], axes: Axes) -> None:
    for i, (label, rows) in enumerate(table.items()):
        if plot.bars:
            width, places = 0.8 / len(table), np.arange(len(rows))
            centres = places - 0.4 + (i + 0.5) * width
            axes.bar(centres, rows["mean"], width, yerr=rows["ci95"], label=label, zorder=2)
            axes.set_xticks(places, map(str, rows.index))
        else:
            paper_style.band(axes, i, label, rows.index, rows["mean"], rows["ci95"])
    paper_style.label_axes(axes, plot.x, plot.y)
    paper_style.legend(axes)
