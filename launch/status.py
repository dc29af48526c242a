"""Shows which points of a sweep are done, running, failed and pending.

python launch/status.py runs/shang-sweep
"""

from jswarm import cli

if __name__ == "__main__":
    cli.main("status")
