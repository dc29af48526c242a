"""Shows the presets, and every component with its settings.

python launch/list.py [KEY]
"""

from jswarm import cli

if __name__ == "__main__":
    cli.main("list")
