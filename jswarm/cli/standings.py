"""Where a sweep's points stand, as lines of text."""

import pandas as pd

from jswarm.report.wording import describe
from jswarm.sweeps.manifest import STATES

_MAX_LISTED = 10


def counts(points: pd.DataFrame) -> str:
    tally = ", ".join(f"{(points.state == state).sum():,} {state}" for state in STATES)
    return f"{len(points):,} point{'s' * (len(points) != 1)}: {tally}."


def listed(points: pd.DataFrame) -> list[str]:
    """A line for each point."""
    lines = []
    for row in points.to_dict("records"):
        rounds = f"{row['rounds_done']}/{row['rounds']}"
        parts = [row["run"], f"{row['state']:<8}", f"{rounds:>7}"]
        parts += [f"program {row['program']}"] if "program" in row else []
        parts += [f"job {row['job']}"] if pd.notna(row["job"]) else []
        parts += [describe(row["values"]), *([row["error"]] if pd.notna(row["error"]) else [])]
        lines.append("  ".join(parts))
    return lines


def overview(points: pd.DataFrame) -> list[str]:
    """The first points in each state but done, and then the counts."""
    lines = []
    for state in STATES[1:]:
        rows = points[points.state == state].drop(columns="program", errors="ignore")
        lines += listed(rows[:_MAX_LISTED])
        if len(rows) > _MAX_LISTED:
            lines.append(f"... and {len(rows) - _MAX_LISTED:,} more {state}")
    return [*lines, counts(points)]
