"""Writes a run's model as a NIR graph.

python launch/export.py runs/mine --output=mine.nir
"""

from jswarm import cli

if __name__ == "__main__":
    cli.main("export")
