"""Runs many experiments, or those of them that are not yet done.

python launch/sweep.py --config=shang --over=seed=0..4 --over=election.name=bayes,minimax
"""

from jswarm import cli

if __name__ == "__main__":
    cli.main("sweep")
