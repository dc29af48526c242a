"""Runs an experiment, or resumes it.

python launch/train.py --config=shang --config.election.name=minimax --workdir=runs/minimax
"""

from jswarm import cli

if __name__ == "__main__":
    cli.main("train")
