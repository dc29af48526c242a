"""`python -m jswarm`."""

from jswarm.cli import main

if __name__ == "__main__":
    main()
