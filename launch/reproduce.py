"""Runs a paper's experiments, and writes its figures and its values beside jswarm's.

python launch/reproduce.py mrad --quick
"""

from jswarm import cli

if __name__ == "__main__":
    cli.main("reproduce")
