"""Writes a run's report.html from its tables.

python launch/report.py runs/minimax
"""

from jswarm import cli

if __name__ == "__main__":
    cli.main("report")
