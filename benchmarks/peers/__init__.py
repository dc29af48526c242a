"""The workloads in other libraries. Nothing here imports jswarm."""
