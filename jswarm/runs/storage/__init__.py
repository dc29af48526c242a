"""A run's folder: what it is known by, and the files that it holds."""
